"""The process that `--agent MODULE:FUNCTION` starts: it calls the function with the request."""

import asyncio
import inspect
import pkgutil
import sys
from pathlib import Path
from typing import Any


async def _awaited(result: Any) -> None:
    await result


def main(reference: str) -> None:
    module, _, name = reference.rpartition(":")
    is_a_file = module.endswith(".py")
    sys.path.insert(0, str(Path(module).parent if is_a_file else Path.cwd()))
    function = pkgutil.resolve_name(f"{Path(module).stem if is_a_file else module}:{name}")
    sys.argv = [module]
    if inspect.isawaitable(result := function(sys.stdin.buffer.read().decode())):
        asyncio.run(_awaited(result))


if __name__ == "__main__":
    main(sys.argv[1])
