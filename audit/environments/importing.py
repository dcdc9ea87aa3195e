"""Import the toolkit that a suite names."""

import hashlib
import importlib
import re
import sys
import traceback
from pathlib import Path
from types import ModuleType

from audit.core.errors import InputError
from audit.core.text import shorten, user_path
from audit.environments.text_files import text_or_file
from audit.environments.toolkit import Toolkit, ToolkitEnvironment


def import_toolkit(reference: str, folder: Path) -> ToolkitEnvironment:
    """`tools.py` or `package.module`, with `:name` if it holds several."""
    source, name = _split(reference)
    path = folder / user_path(source)
    if source.endswith(".py") and not path.is_file():
        raise InputError(f"toolkit: {path} does not exist. Give a path from the suite's folder.")
    beside = str((path.parent if source.endswith(".py") else folder).resolve())
    if beside not in sys.path:  # as for a script, so that it can import its neighbours
        sys.path.append(beside)
    try:
        module = _run_file(path) if source.endswith(".py") else importlib.import_module(source)
    except (Exception, SystemExit) as error:  # noqa: BLE001 (the user's code)
        raise InputError(f"{_place(error, path, source)}: {_words(error)}") from None
    kits = {key: value for key, value in vars(module).items() if isinstance(value, Toolkit)}
    if name not in kits and (name or len(kits) != 1):
        found = (
            f"Name one, as in {source}:{next(iter(kits))}."
            if kits
            else "Add `kit = audit.Toolkit()`."
        )
        raise InputError(
            f"toolkit: {source} has no single Toolkit{(f' named {name}' if name else '')}. {found}"
        )
    environment = ToolkitEnvironment(kits[name or next(iter(kits))], f"toolkit/{Path(source).name}")
    try:
        environment.policy = text_or_file(
            environment.policy, Path(module.__file__ or path).parent, folder
        )
    except InputError as error:
        raise InputError(f"the policy in {source}: {error}") from None
    text = Path(module.__file__).read_bytes() if module.__file__ else b""
    digest = hashlib.sha256(text.replace(b"\r\n", b"\n")).hexdigest()
    environment.identity = {**environment.identity, "source_sha256": digest}
    return environment


def _split(reference: str) -> tuple[str, str | None]:
    found = re.fullmatch(r"(.+):(\w+)", reference)
    return (found[1], found[2]) if found else (reference, None)


def _run_file(path: Path) -> ModuleType:
    """Afresh each time and with no cached bytecode, so that an edit always takes effect."""
    module = ModuleType(f"_toolkit_{hashlib.sha256(bytes(path.resolve())).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # dataclasses and type hints look it up there
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module


def _place(error: BaseException, path: Path, source: str) -> str:
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
    line = error.lineno if isinstance(error, SyntaxError) else lines[-1] if lines else None
    return f"{path}, line {line}" if line else f"toolkit: {source}"


def _words(error: BaseException) -> str:
    if isinstance(error, InputError):
        return str(error)
    return f"importing it raised {type(error).__name__}: {shorten(str(error))}. Fix that."
