"""The proxy's state in a file, so that a restart does not renew the steps that are spent."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from audit.core.errors import InputError
from audit.core.files import (
    explaining_disk_errors,
    locked,
    read_bytes,
    replace_file,
    require_regular,
)
from audit.core.json_text import fingerprint, parse_json
from audit.oversight.events import STORED_DEPTH

MAX_STATE_BYTES = 100_000_000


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

    require_regular(path)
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
    content = read_bytes(path, MAX_STATE_BYTES)
    try:
        saved = parse_json(content.decode(), STORED_DEPTH)
        saved_plan, keeper = saved["plan"], saved["keeper"]
    except (ValueError, KeyError, TypeError) as error:
        cause = f" ({error})" if type(error) is ValueError else ""
        raise InputError(f"{path} is not a guard's state{cause}. Choose another --state.") from None
    if saved_plan != plan:
        raise InputError(f"{path} is the state of another --plan. Choose another --state.")
    return {"keeper": keeper}
