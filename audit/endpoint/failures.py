"""Sort a failed request by what can be done about it."""

import math
import re
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from audit.core.json_text import parse_json
from audit.core.records import Fault
from audit.core.text import shorten

RAW_LIMIT = 20_000
# The endpoint gave no answer, and may give one in a moment.
_TRANSIENT = {
    "unreachable",
    "connection",
    "timeout",
    "rate_limit",
    "server_error",
    "malformed_reply",
}
# No request will be answered until someone steps in.
_BLOCKING = {"unauthorized", "not_found", "no_credit", "refuses_everything"}

_BY_STATUS = {
    401: "unauthorized",
    402: "no_credit",
    404: "not_found",
    405: "not_found",
    408: "timeout",
    413: "context_overflow",
    429: "rate_limit",
}
_NO_CREDIT = re.compile(
    r"insufficient.(quota|credit|balance)|credit balance|budget.{0,12}exceeded", re.IGNORECASE
)
# No status code marks these, and some servers report them as 500s.
_BY_WORDS = {
    "context_overflow": re.compile(
        r"context.{0,12}(length|size|window|overflow)|maximum.{0,12}length|(prompt|input).{0,12}"
        r"too long|too many input tokens|token count.{0,30}exceeds",
        re.IGNORECASE,
    ),
    "call_as_text": re.compile(
        r"(failed to|error) pars(e|ing) (input|tool)|tool_use_failed", re.IGNORECASE
    ),
    "content_filter": re.compile(r"content.(filter|management|policy)|moderation", re.IGNORECASE),
}
# Where servers put the cause. Not `input`, in which some repeat the whole request.
_CAUSE_KEYS = ("error", "message", "msg", "detail", "param", "loc", "code", "metadata", "raw")


class RequestError(Exception):
    def __init__(
        self, kind: str, detail: str, raw: str | None = None, retry_after: float | None = None
    ) -> None:
        super().__init__(detail)
        self.kind = kind
        self.raw = raw
        self.retry_after = retry_after

    @property
    def transient(self) -> bool:
        return self.kind in _TRANSIENT

    @property
    def blocking(self) -> bool:
        return self.kind in _BLOCKING

    @property
    def fault(self) -> Fault:
        lost = self.transient or self.blocking
        return Fault(
            kind=self.kind, detail=str(self), lost=lost, raw=self.raw and self.raw[:RAW_LIMIT]
        )


def from_status(status: int, body: str, headers: Mapping[str, str]) -> RequestError:
    cause = _cause(body)
    detail = f"HTTP {status}: {shorten(cause, 500) or 'no message'}"
    return RequestError(_kind(status, cause, body), detail, body, _retry_after(headers))


def _kind(status: int, cause: str, body: str) -> str:
    if _NO_CREDIT.search(cause) or "insufficient_quota" in body:
        return "no_credit"
    if kind := _BY_STATUS.get(status):
        return kind
    for kind, words in _BY_WORDS.items():
        if status != 503 and words.search(cause):
            return kind
    if status == 403:
        return "unauthorized"
    return "server_error" if status >= 500 or status in (409, 425) else "request_refused"


def _cause(body: str) -> str:
    """The human part of an error body, however the server nests it."""
    try:
        return "; ".join(dict.fromkeys(_words(parse_json(body)))) or body
    except ValueError:
        return body


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, str) and value:
        yield value
    elif isinstance(value, list):
        yield from (word for item in value for word in _words(item))
    elif isinstance(value, dict):
        yield from (word for key in _CAUSE_KEYS for word in _words(value.get(key)))


def _retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    try:
        exact = headers.get("retry-after-ms")
        seconds = float(exact) / 1000 if exact else float(value)
    except ValueError:
        try:
            seconds = parsedate_to_datetime(value).timestamp() - time.time()
        except (ValueError, OverflowError):
            return None
    return max(seconds, 0) if math.isfinite(seconds) else None
