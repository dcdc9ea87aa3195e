"""Calls that wait for a person, in a file that `plan-audit approve` reviews."""

import json
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from audit.core.errors import InputError
from audit.core.text import user_path
from audit.oversight.decisions import Decision, Log
from audit.oversight.events import Bookmark, EventFile
from audit.plans import read_arguments

PENDING, APPROVED, DENIED, USED, EXPIRED = "pending", "approved", "denied", "used", "expired"
_POLL_SECONDS = 0.25
_LONGEST = timedelta(days=36_500)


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
    reviewed: str | None = None
    """When it was last approved or denied."""
    expires: str | None = None
    """If its reviewer set a limit."""
    replaced_by: str | None = None
    """The request that was made anew when this one had expired."""


class RequestIndex:
    """Use it only while the file is locked."""

    def __init__(self, file: EventFile, expires_after: timedelta | None) -> None:
        self._file, self._expires_after = file, expires_after
        self._forget()

    def _forget(self) -> None:
        self._bookmark = Bookmark()
        self._requests: dict[str, Request] = {}
        self._calls: dict[str, str] = {}
        self._open: dict[str, list[str]] = {}
        """For each call, its requests that are neither used nor replaced."""

    def update(self) -> None:
        try:
            if not self._file.continues(self._bookmark):
                self._forget()
            for number, event in self._file.read(self._bookmark):
                try:
                    self._apply(event)
                except (KeyError, TypeError):
                    raise InputError(
                        f"{self._file.path}, line {number}: no event of an approval. Check the "
                        "path, or restore the file."
                    ) from None
        except BaseException:
            self._forget()  # half a file must not pass for the whole
            raise

    def all(self) -> list[Request]:
        return [self._as_of_now(request) for request in self._requests.values()]

    def get(self, request: str | None) -> Request | None:
        return self._as_of_now(self._requests[request]) if request in self._requests else None

    def latest(self, tool: str, scope: str, arguments: Any) -> Request | None:
        found = self._open.get(_call(tool, scope, arguments))
        return self.get(found[-1]) if found else None

    def _apply(self, event: dict[str, Any]) -> None:
        name = event["id"]
        status = {each: each for each in (PENDING, APPROVED, DENIED, USED)}[event["event"]]
        if status == PENDING and name not in self._requests:
            self._add(event)
            return
        before = self._requests[name]
        if before.status == USED or status == PENDING:  # a copied line must not revive it
            return
        if status == USED:
            self._close(replace(before, status=USED))
        elif not before.replaced_by:
            self._requests[name] = replace(
                before,
                status=status,
                reviewer=event.get("reviewer", before.reviewer),
                reviewed=event.get("time"),
                expires=event.get("expires"),
            )

    def _add(self, event: dict[str, Any]) -> None:
        new = Request(
            *(event[key] for key in ("id", "tool", "arguments", "reason", "scope", "time"))
        )
        self._requests[new.id] = new
        self._calls[new.id] = call = _call(new.tool, new.scope, new.arguments)
        self._open.setdefault(call, []).append(new.id)
        if (old := self._requests.get(event.get("replaces", ""))) and old.status != USED:
            self._close(replace(old, status=EXPIRED, replaced_by=new.id))

    def _close(self, request: Request) -> None:
        self._requests[request.id] = request
        if (call := self._calls.pop(request.id, None)) is not None:
            self._open[call].remove(request.id)
            if not self._open[call]:
                del self._open[call]

    def _as_of_now(self, request: Request) -> Request:
        lapsed = request.status == APPROVED and (
            (request.expires is not None and _is_past(request.expires, timedelta()))
            or (self._expires_after is not None and _is_past(request.reviewed, self._expires_after))
        )
        return replace(request, status=EXPIRED) if lapsed else request


def _is_past(time: str | None, by: timedelta) -> bool:
    try:
        return datetime.now(UTC) - datetime.fromisoformat(time or "") >= by
    except (TypeError, ValueError):  # what cannot be dated is not known to be in time
        return True


def _call(tool: str, scope: str, arguments: Any) -> str:
    """Makes a key that is the same for calls that are identical as JSON values."""
    return json.dumps([tool, scope, _whole_numbers(arguments)], sort_keys=True)


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole_numbers(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value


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
        """Does what `check` does, without the log."""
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
        """Waits until a person has answered, or the time is up. Then `check` the call again."""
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
        """Lists the requests of every scope, the oldest first."""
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
        """Blocks the requests' calls, until their ids are approved after all."""
        return self._review(ids, DENIED, reviewer)

    def _review(
        self, ids: str | Iterable[str], status: str, reviewer: str, lasts: timedelta | None = None
    ) -> list[Request]:
        """Records the answer to all of the requests, or raises and records none."""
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
    """Returns the log at `path`, or else that of the approvals."""
    if approvals is None:
        return Log(path)
    if path is not None and user_path(path).resolve() == approvals._file.path:
        raise InputError(f"log: {path} is the approvals file. Give the log a file of its own.")
    return approvals._log if path is None else Log(path)


def _waiting(request: str, reason: str) -> Decision:
    return Decision(
        "escalate", f"{reason} It waits for approval as {request}.".strip(), request=request
    )
