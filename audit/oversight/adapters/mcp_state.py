"""The proxy's state in a file, so that a restart does not renew the steps that are spent."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from audit.core.errors import InputError
from audit.core.files import explaining_disk_errors, locked, replace_file
from audit.core.json_text import fingerprint


@contextmanager
def kept_in(
    path: Path | None, plan: str | None
) -> Iterator[tuple[dict[str, Any], Callable[[], None]]]:
    """Gives the state, and the function that saves it. `plan` is the one approved beforehand."""
    state: dict[str, Any] = {"plan": fingerprint(plan)}
    if path is None:
        yield state, lambda: None
        return

    def save() -> None:
        with explaining_disk_errors(path):
            replace_file(path, json.dumps(state))

    with ExitStack() as stack:
        try:
            stack.enter_context(locked(path.with_name(f"{path.name}.lock"), path))
        except InputError:
            raise InputError(
                f"{path} is in use, or cannot be written. Choose another --state."
            ) from None
        if path.exists():
            state |= _read(path, state["plan"])
        yield state, save


def _read(path: Path, plan: str) -> dict[str, Any]:
    try:
        saved = json.loads(path.read_bytes())
        saved_plan, keeper = saved["plan"], saved["keeper"]
    except (OSError, ValueError, KeyError, TypeError):
        raise InputError(f"{path} is not a guard's state. Choose another --state.") from None
    if saved_plan != plan:
        raise InputError(f"{path} is the state of another --plan. Choose another --state.")
    return {"keeper": keeper}
