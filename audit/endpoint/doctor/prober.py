"""Send the doctor's requests to one replica, and find the form in which it takes them."""

import asyncio
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from audit.endpoint.client import Endpoint
from audit.endpoint.conversation import backoff
from audit.endpoint.doctor.findings import Diagnosis, Finding, Status
from audit.endpoint.failures import RequestError
from audit.endpoint.prompt import Prompt
from audit.endpoint.replica import Replica
from audit.endpoint.replies import Reply

_PATIENCE = 10  # seconds of silence before the user is told
_REFUSED = r"(?=.*(unsupported|not supported|unknown|unrecogni|extra|not permitted|instead))"


class Remedy(NamedTuple):
    field: str
    value: str
    hint: str
    """A pattern that a refusal matches if this may be its cure."""
    harmless: bool = True
    """It leaves the experiment as it is, so it may be tried without a hint."""


SAMPLING = (
    Remedy("token_field", "max_completion_tokens", _REFUSED + r".*\bmax_tokens"),
    Remedy("omit", "temperature", "temperature", harmless=False),
    Remedy("omit", "seed", r"\bseed", harmless=False),
    Remedy(
        "system_role",
        "user",
        r"system.{0,20}(role|message|instruction)|role.{0,30}system|alternate",
        harmless=False,
    ),
)
HISTORY = (
    Remedy(
        "reasoning", "blank", r"(?=.*reasoning_content)(?=.*(missing|required|must|passed back))"
    ),
    Remedy("reasoning", "drop", _REFUSED + r".*(reasoning|messages)"),
    Remedy("call_ids", "nine", r"call.{0,3}id"),
)
CHOICE = (Remedy("omit", "logprobs", "log.?prob"), Remedy("omit", "tool_choice", "tool.?choice"))
SCHEMA = (Remedy("schema_mode", "json_object", "."), Remedy("schema_mode", "prompt", "."))


class Prober:
    def __init__(self, endpoint: Endpoint, replica: Replica, may_adapt: bool) -> None:
        self.endpoint = endpoint
        self.replica = replica
        self.diagnosis = Diagnosis(replica.address.shown, endpoint.wire)
        self._may_adapt = may_adapt
        self._has_waited = False

    def note(self, check: str, status: Status, detail: str, advice: str = "") -> None:
        self.diagnosis.findings.append(Finding(check, status, detail, advice))

    def settle(self, field: str, value: Any) -> None:
        self.endpoint.wire = self.diagnosis.wire = self.endpoint.wire.model_copy(
            update={field: value}
        )

    def may_change(self, field: str) -> bool:
        return self._may_adapt and field not in self.endpoint.connection.wire.model_fields_set

    async def ask(self, prompt: Prompt, remedies: Sequence[Remedy] = ()) -> Reply | RequestError:
        """If the request is refused, the remedies are tried, and those that help are kept."""
        before, result = self.endpoint.wire, await self._send(prompt)
        untried = [remedy for remedy in remedies if self.may_change(remedy.field)]
        while _is_refusal(result) and untried:
            hinted = [r for r in untried if re.search(r.hint, str(result), re.IGNORECASE)]
            if (remedy := next(iter(hinted or [r for r in untried if r.harmless]), None)) is None:
                break
            untried.remove(remedy)
            earlier = self.endpoint.wire
            self.settle(
                remedy.field,
                (*earlier.omit, remedy.value) if remedy.field == "omit" else remedy.value,
            )
            tried = await self._send(prompt)
            if _is_refusal(tried) and (not hinted or str(tried) == str(result)):
                self.endpoint.wire = self.diagnosis.wire = earlier
            else:
                result = tried
        if isinstance(result, RequestError):
            self.endpoint.wire = self.diagnosis.wire = before
        return result

    def _say_once(self, line: str) -> None:
        if not self._has_waited:
            self.endpoint.say(line)
        self._has_waited = True

    async def _send(self, prompt: Prompt) -> Reply | RequestError:
        requests, attempt = self.endpoint.connection.requests, 0
        waiting = f"Waiting for {self.diagnosis.url} to answer a test request..."
        while True:
            notice = asyncio.get_running_loop().call_later(_PATIENCE, self._say_once, waiting)
            try:
                self.diagnosis.requests += 1
                return await self.endpoint.attempt(self.replica, prompt)
            except RequestError as error:
                # A dead address, or a page that is no API, should be reported within seconds.
                brief = error.kind in ("unreachable", "timeout") or (error.raw or "")[:1] == "<"
                allowed = min(requests.retries, 1) if brief else requests.retries
                if (
                    not error.transient
                    or attempt >= allowed
                    or (error.retry_after or 0) > requests.pause
                ):
                    return error
                await asyncio.sleep(max(backoff(requests, attempt), error.retry_after or 0))
                attempt += 1
            finally:
                notice.cancel()


def _is_refusal(result: Reply | RequestError) -> bool:
    # Some servers report a template's own exception as a 500.
    return isinstance(result, RequestError) and result.kind in ("request_refused", "server_error")
