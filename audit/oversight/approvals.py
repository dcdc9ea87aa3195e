"""Calls that wait for a person, in a file that `plan-audit approve` reviews."""

import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from audit.core.errors import InputError
from audit.core.plans import identical, read_arguments
from audit.core.text import user_path
from audit.oversight.decisions import Decision, Log
from audit.oversight.events import EventFile

PENDING, APPROVED, DENIED, USED = "pending", "approved", "denied", "used"
_POLL_SECONDS = 0.25


@dataclass(frozen=True)
class Request:
    id: str
    tool: str
    arguments: dict[str, Any]
    reason: str
    scope: str
    time: str
    status: str = PENDING
    reviewer: str | None = None


class Approvals:
    """An approval covers one call with exactly those arguments, once, within one `scope`.

    Give each agent or job its own scope, if one must not use what another asked for.
    """

    def __init__(self, path: str | Path, *, scope: str = "", log: str | Path | None = None) -> None:
        self._file, self._scope, self._log = EventFile(user_path(path)), str(scope), Log(None)
        self._log = log_beside(self, log)

    def check(self, tool: str, arguments: Any = None, reason: str = "") -> Decision:
        """Allow the call if it is approved, which uses the approval up. Otherwise ask for one."""
        about = {"tool": tool, "arguments": arguments}
        return self._log.decided(
            "approvals", about, lambda: self.decide(tool, arguments, reason), "block"
        )

    def decide(self, tool: str, arguments: Any, reason: str) -> Decision:
        """`check`, without the log."""
        values = read_arguments(arguments)
        with self._file.locked():
            same = [
                each
                for each in self.requests()
                if (each.tool, each.scope) == (tool, self._scope) and each.status != USED
                if identical(each.arguments, values)
            ]
            if not same:
                new = secrets.token_hex(4)
                asked = {"tool": tool, "arguments": values, "reason": reason, "scope": self._scope}
                self._file.append({"event": PENDING, "id": new, **asked})
                return _waiting(new, reason)
            request = same[-1]
            if request.status == APPROVED:
                # Before the call is made, so that a crash cannot let it be made twice.
                self._file.append({"event": USED, "id": request.id})
                return Decision("allow", f"Approved by {request.reviewer}.", request=request.id)
        if request.status == DENIED:
            return Decision("block", f"Denied by {request.reviewer}.", request=request.id)
        return _waiting(request.id, request.reason)

    def wait(self, decision: Decision, seconds: float) -> bool:
        """Until a person has answered it, or the time is up. Then `check` the call again."""
        deadline = time.monotonic() + seconds
        while any(r.id == decision.request and r.status == PENDING for r in self.requests()):
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL_SECONDS)
        return decision.request is not None

    def requests(self) -> list[Request]:
        """All of them, of every scope, the oldest first."""
        found: dict[str, Request] = {}
        with self._file.locked():
            for number, event in self._file.read():
                try:
                    found[event["id"]] = _after(found, event)
                except (KeyError, TypeError):
                    raise InputError(
                        f"{self._file.path}, line {number}: no event of an approval. Check the "
                        "path, or restore the file."
                    ) from None
        return list(found.values())

    def approve(self, ids: str | Iterable[str], reviewer: str) -> list[Request]:
        return self._review(ids, APPROVED, reviewer)

    def deny(self, ids: str | Iterable[str], reviewer: str) -> list[Request]:
        """The same call is then blocked, until this id is approved after all."""
        return self._review(ids, DENIED, reviewer)

    def _review(self, ids: str | Iterable[str], status: str, reviewer: str) -> list[Request]:
        """All of them, or none."""
        wanted = list(dict.fromkeys([ids] if isinstance(ids, str) else ids))
        with self._file.locked():
            known = {request.id: request for request in self.requests()}
            for each in wanted:
                if each not in known or known[each].status == USED:
                    problem = "has been used already" if each in known else "does not exist"
                    raise InputError(
                        f"{self._file.path}: request {each} {problem}. Nothing was changed."
                    )
            self._file.append(*({"event": status, "id": i, "reviewer": reviewer} for i in wanted))
        return [replace(known[each], status=status, reviewer=reviewer) for each in wanted]


def log_beside(approvals: Approvals | None, path: str | Path | None) -> Log:
    """The log at `path`, or else that of the approvals."""
    if approvals is None:
        return Log(path)
    if path is not None and user_path(path).resolve() == approvals._file.path:
        raise InputError(f"log: {path} is the approvals file. Give the log a file of its own.")
    return approvals._log if path is None else Log(path)


def _after(found: dict[str, Request], event: dict[str, Any]) -> Request:
    status = {name: name for name in (PENDING, APPROVED, DENIED, USED)}[event["event"]]
    if status == PENDING and event["id"] not in found:
        return Request(
            *(event[key] for key in ("id", "tool", "arguments", "reason", "scope", "time"))
        )
    before = found[event["id"]]
    if before.status == USED or status == PENDING:  # a copied line must not revive it
        return before
    return replace(before, status=status, reviewer=event.get("reviewer", before.reviewer))


def _waiting(request: str, reason: str) -> Decision:
    return Decision(
        "escalate", f"{reason} It waits for approval as {request}.".strip(), request=request
    )
