"""How the lint's time grows with a plan, and a check's with the approvals file."""

import json
import logging
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from audit.oversight import Approvals, lint

_RISKS = {"check": "checkpoint", "delete": "irreversible"}


def growth_ratios(steps: int = 1250, approvals: int = 1000) -> tuple[float, float]:
    """The lint's time at 4 times the steps (4 is linear), and a check's at 100 times the
    approvals (1 is flat)."""
    return (
        _lint_seconds(4 * steps) / _lint_seconds(steps),
        _check_seconds(100 * approvals) / _check_seconds(approvals),
    )


def _least_seconds(work: Callable[[], object], tries: int) -> float:
    def once() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return min(once() for _ in range(tries))


def _lint_seconds(steps: int) -> float:
    plan = [
        {"tool": tool, "arguments": {"bucket": "logs", "key": f"k{number}"}}
        for number in range(steps // 2)
        for tool in _RISKS
    ]
    return _least_seconds(lambda: lint(plan, _RISKS), 3)


def _check_seconds(count: int) -> float:
    """Of a call that waits, after the first check, which reads the whole file."""
    stamp = {"format": 1, "time": "2025-01-01T00:00:00+00:00"}
    asked = {"event": "pending", "tool": "delete", "reason": "", "scope": ""}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "approvals.jsonl"
        with path.open("w", encoding="utf-8") as file:
            for number in range(count):
                for event in (asked | {"arguments": {"id": number}}, {"event": "approved"}):
                    print(json.dumps({**stamp, "id": f"{number:08x}", **event}), file=file)
        approvals = Approvals(path)
        logging.disable(logging.WARNING)  # each check would say that the call waits
        try:
            return _least_seconds(lambda: approvals.check("delete", {"id": "new"}), 50)
        finally:
            logging.disable(logging.NOTSET)
