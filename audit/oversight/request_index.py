"""What an approvals file says of each request, kept up to date by reading only what is new."""

import json
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from audit.core.errors import InputError
from audit.oversight.events import Bookmark, EventFile

PENDING, APPROVED, DENIED, USED, EXPIRED = "pending", "approved", "denied", "used", "expired"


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
    """The same for calls that are identical as JSON values."""
    return json.dumps([tool, scope, _whole_numbers(arguments)], sort_keys=True)


def _whole_numbers(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _whole_numbers(each) for key, each in value.items()}
    if isinstance(value, list):
        return [_whole_numbers(each) for each in value]
    return int(value) if isinstance(value, float) and value.is_integer() else value
