"""Calls that wait for a person, in a file that `plan-audit approve` reviews."""

import secrets
import time
from collections.abc import Iterable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from audit.core.errors import InputError
from audit.core.text import user_path
from audit.oversight.decisions import Decision, Log
from audit.oversight.events import EventFile
from audit.oversight.request_index import (
    APPROVED,
    DENIED,
    EXPIRED,
    PENDING,
    USED,
    Request,
    RequestIndex,
)
from audit.plans import read_arguments

__all__ = ["Approvals", "Request", "log_beside"]

_POLL_SECONDS = 0.25
_LONGEST = timedelta(days=36_500)


class Approvals:
    """An approval covers one call with exactly those arguments, once, within one `scope`.

    Give each agent or job its own scope, if one must not use what another asked for. With
    `expires_after`, in seconds or as a timedelta, an approval that is older than that is not used.
    """

    def __init__(
        self,
        path: str | Path,
        *,
        scope: str = "",
        log: str | Path | None = None,
        expires_after: float | timedelta | None = None,
    ) -> None:
        self._file, self._scope, self._log = EventFile(user_path(path)), str(scope), Log(None)
        self._expires_after = _period(expires_after, "expires_after")
        self._index = RequestIndex(self._file, self._expires_after)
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
            self._index.update()
            request = self._index.latest(tool, self._scope, values)
            if request is None or request.status == EXPIRED:
                asked = {"tool": tool, "arguments": values, "reason": reason, "scope": self._scope}
                return self._ask(asked, request)
            if request.status == APPROVED:
                # Before the call is made, so that a crash cannot let it be made twice.
                self._file.append({"event": USED, "id": request.id})
                return Decision("allow", f"Approved by {request.reviewer}.", request=request.id)
        if request.status == DENIED:
            return Decision("block", f"Denied by {request.reviewer}.", request=request.id)
        return _waiting(request.id, request.reason)

    def _ask(self, asked: dict[str, Any], expired: Request | None) -> Decision:
        new, reason = secrets.token_hex(4), asked["reason"]
        while self._index.get(new):  # among 100,000 ids of this length, two are likely to be alike
            new = secrets.token_hex(4)
        if expired:  # on record, so that a reader with no limit does not use it either
            asked = {**asked, "replaces": expired.id}
            reason = f"{reason} Its approval {expired.id} has expired."
        self._file.append({"event": PENDING, "id": new, **asked})
        return _waiting(new, reason)

    def wait(self, decision: Decision, seconds: float) -> bool:
        """Until a person has answered it, or the time is up. Then `check` the call again."""
        deadline = time.monotonic() + seconds
        while self._is_pending(decision.request):
            if time.monotonic() >= deadline:
                return False
            time.sleep(_POLL_SECONDS)
        return decision.request is not None

    def _is_pending(self, request: str | None) -> bool:
        with self._file.locked():
            self._index.update()
            found = self._index.get(request)
        return found is not None and found.status == PENDING

    def requests(self) -> list[Request]:
        """All of them, of every scope, the oldest first."""
        index = RequestIndex(self._file, self._expires_after)  # its own, for the caller to keep
        with self._file.locked():
            index.update()
        return index.all()

    def approve(
        self,
        ids: str | Iterable[str],
        reviewer: str,
        *,
        expires_in: float | timedelta | None = None,
    ) -> list[Request]:
        return self._review(ids, APPROVED, reviewer, _period(expires_in, "expires_in"))

    def deny(self, ids: str | Iterable[str], reviewer: str) -> list[Request]:
        """The same call is then blocked, until this id is approved after all."""
        return self._review(ids, DENIED, reviewer)

    def _review(
        self, ids: str | Iterable[str], status: str, reviewer: str, lasts: timedelta | None = None
    ) -> list[Request]:
        """All of them, or none."""
        wanted = list(dict.fromkeys([ids] if isinstance(ids, str) else ids))
        with self._file.locked():
            self._index.update()
            found = [self._reviewable(each) for each in wanted]
            now = datetime.now(UTC)
            stamp = now.isoformat(timespec="milliseconds")  # a limit is counted from it
            expires = (now + lasts).isoformat(timespec="milliseconds") if lasts else None
            review = {"reviewer": reviewer, "time": stamp} | ({"expires": expires} if lasts else {})
            self._file.append(*({"event": status, "id": each, **review} for each in wanted))
        return [
            replace(each, status=status, reviewer=reviewer, reviewed=stamp, expires=expires)
            for each in found
        ]

    def _reviewable(self, name: str) -> Request:
        if (request := self._index.get(name)) is None:
            problem = "does not exist"
        elif request.status == USED:
            problem = "has been used already"
        elif request.replaced_by:
            problem = f"has expired, and was asked anew as {request.replaced_by}"
        else:
            return request
        raise InputError(f"{self._file.path}: request {name} {problem}. Nothing was changed.")


def _period(given: float | timedelta | None, what: str) -> timedelta | None:
    if given is None:
        return None
    seconds = given.total_seconds() if isinstance(given, timedelta) else given
    if isinstance(seconds, bool) or not isinstance(seconds, int | float) or not seconds > 0:
        raise InputError(f"{what}: expected seconds above 0, such as 7200, or a timedelta.")
    return timedelta(seconds=min(seconds, _LONGEST.total_seconds()))


def log_beside(approvals: Approvals | None, path: str | Path | None) -> Log:
    """The log at `path`, or else that of the approvals."""
    if approvals is None:
        return Log(path)
    if path is not None and user_path(path).resolve() == approvals._file.path:
        raise InputError(f"log: {path} is the approvals file. Give the log a file of its own.")
    return approvals._log if path is None else Log(path)


def _waiting(request: str, reason: str) -> Decision:
    return Decision(
        "escalate", f"{reason} It waits for approval as {request}.".strip(), request=request
    )
