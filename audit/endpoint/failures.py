"""Sort a failed request by what can be done about it."""

import math
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from audit.json_text import parse_json
from audit.records import Fault
from audit.text import shorten

# The endpoint gave no answer, and may give one in a moment.
_TRANSIENT = {"connection", "timeout", "rate_limit", "server_error", "malformed_reply"}
# No request will be answered until someone steps in.
_BLOCKING = {"unauthorized", "not_found", "no_credit", "refuses_everything"}

# No status code marks these, and some servers report them as 500s.
_OVERFLOW = re.compile(
    r"context.{0,12}(length|size|window)|maximum.{0,12}length|prompt is too long", re.IGNORECASE
)
_NO_CREDIT = re.compile(r"insufficient.(quota|credit|balance)|credit balance", re.IGNORECASE)
_UNPARSED = re.compile(r"(failed to|error) pars(e|ing) (input|tool)", re.IGNORECASE)


class RequestError(Exception):
    def __init__(self, kind: str, detail: str, retry_after: float | None = None) -> None:
        super().__init__(detail)
        self.kind = kind
        self.retry_after = retry_after

    @property
    def transient(self) -> bool:
        return self.kind in _TRANSIENT

    @property
    def fault(self) -> Fault:
        return Fault(kind=self.kind, detail=str(self), lost=self.kind in _TRANSIENT | _BLOCKING)


def from_status(status: int, body: str, headers: Mapping[str, str]) -> RequestError:
    detail = f"HTTP {status}: {shorten(error_message(body), 400) or 'no message'}"
    return RequestError(_kind(status, body), detail, _retry_after(headers))


def _kind(status: int, body: str) -> str:
    if status == 402 or _NO_CREDIT.search(body):
        return "no_credit"
    by_status = {401: "unauthorized", 403: "unauthorized", 404: "not_found", 405: "not_found"}
    if kind := {**by_status, 408: "timeout", 429: "rate_limit"}.get(status):
        return kind
    if _OVERFLOW.search(body):
        return "context_overflow"
    if _UNPARSED.search(body):
        return "call_as_text"
    return "server_error" if status >= 500 or status == 409 else "request_refused"


def error_message(body: str) -> str:
    """The human part of an error body, however the server nests it."""
    try:
        value: Any = parse_json(body)
    except ValueError:
        return body
    while value and isinstance(value, dict | list):
        if isinstance(value, list):
            value = value[0]
        else:
            value = value.get("error") or value.get("message") or value.get("detail")
    return value if isinstance(value, str) else body


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    try:
        seconds = float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except ValueError:
            return None
    return max(seconds, 0) if math.isfinite(seconds) else None
