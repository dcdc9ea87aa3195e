"""What the gate, the guard and the approvals answer, and the log of it."""

import json
import logging
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from audit.core.text import printable, shorten, user_path
from audit.oversight.events import EventFile

Action = Literal["allow", "escalate", "block"]
_LOGGER = logging.getLogger("audit.oversight")


@dataclass(frozen=True)
class Risk:
    """How often such plans were overridden in an audit or, if that is graver, violated."""

    estimate: float
    interval: tuple[float, float] | None
    k: int
    n: int
    tasks: int
    of: Literal["override", "violation"] = "override"


@dataclass(frozen=True)
class Decision:
    action: Action
    reason: str
    risk: Risk | None = None
    evidence: str | None = None
    """From the gate: `agree`, `conflict`, `no_preference`, or None if it could not tell."""
    request: str | None = None
    """The id of the approval that it waits for, or has used."""

    def __bool__(self) -> bool:
        """Is true only for `allow`, so that `if guard.check(...)` is safe."""
        return self.action == "allow"


class Log:
    def __init__(self, path: str | Path | None) -> None:
        self._file = None if path is None else EventFile(user_path(path))

    def decided(
        self, by: str, about: Mapping[str, Any], decide: Callable[[], Decision], fallback: Action
    ) -> Decision:
        """Makes and logs a decision. Nothing is allowed if either of the two fails."""
        try:
            if self._file is not None:
                self._file.append()  # so that no approval is spent on what cannot be logged
            decision = decide()
        except Exception as error:  # noqa: BLE001 (failing closed)
            decision = Decision(fallback, f"The {by} could not decide: {_words(error)}")
        try:
            if self._file is not None:
                self._file.append({"by": by, **_plain(about), **asdict(decision)})
        except Exception as error:  # noqa: BLE001
            decision = Decision("block", f"The decision could not be logged: {_words(error)}")
        level = logging.INFO if decision else logging.WARNING
        _LOGGER.log(level, "%s: %s. %s", by, decision.action, printable(decision.reason))
        return decision


def _words(error: Exception) -> str:
    return shorten(str(error), 300) or type(error).__name__


def _plain(about: Mapping[str, Any]) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        try:
            return json.loads(json.dumps(value, default=repr, allow_nan=False))
        except (TypeError, ValueError, RecursionError):
            return repr(value)

    return {key: plain(value) for key, value in about.items()}
