"""Send the doctor's requests to one replica, and keep the form in which it takes them."""

import asyncio
from collections.abc import Iterable, Sequence
from typing import Any

from audit.endpoint.client import Endpoint
from audit.endpoint.conversation import backoff
from audit.endpoint.doctor.experiment import Aspect, least_change
from audit.endpoint.doctor.findings import Diagnosis, Finding, Status
from audit.endpoint.failures import RequestError
from audit.endpoint.meter import CHECKS
from audit.endpoint.prompt import Prompt
from audit.endpoint.replica import Replica
from audit.endpoint.replies import Reply
from audit.endpoint.settings import Wire

Result = Reply | RequestError
_PATIENCE = 10  # seconds of silence before the user is told
_LEAST_CONCURRENCY_TO_SEND_AHEAD = 16  # a small server would only queue them
_RETRIES_IN_AN_EXPERIMENT = 2


class Prober:
    def __init__(self, endpoint: Endpoint, replica: Replica, may_adapt: bool) -> None:
        self.endpoint = endpoint
        self.replica = replica
        self.diagnosis = Diagnosis(replica.address.shown, endpoint.wire)
        self.replies: list[Reply] = []
        self._may_adapt = may_adapt
        self._has_waited = False
        self._sent: dict[tuple[str, bytes], asyncio.Task[Result]] = {}

    def note(self, check: str, status: Status, detail: str, advice: str = "") -> None:
        self.diagnosis.findings.append(Finding(check, status, detail, advice))

    def settle(self, field: str, value: Any) -> None:
        self._use(self.endpoint.wire.model_copy(update={field: value}))

    def _use(self, wire: Wire) -> None:
        self.endpoint.wire = self.diagnosis.wire = wire

    def may_change(self, field: str) -> bool:
        connection = self.endpoint.connection
        if field in connection.wire.model_fields_set:
            return False
        if field == "stream":  # also once a run has begun, since the model sees no difference
            return connection.stream is None
        if field == "moved_to_responses" and "api" in connection.model_fields_set:
            return False
        return self._may_adapt

    async def ask(self, prompt: Prompt, aspects: Sequence[Aspect] = ()) -> Result:
        """If the request is refused, the least change of these aspects that helps is kept."""
        result = await self.send(prompt)
        if is_a_refusal(result) and (wire := await self.form_for(prompt, self._free(aspects))):
            self._use(wire)
            return await self.send(prompt, wire)
        return result

    async def form_for(self, prompt: Prompt, aspects: Sequence[Aspect]) -> Wire | None:
        async def works(wire: Wire) -> bool:
            return isinstance(await self.send(prompt, wire), Reply)

        return await least_change(self.endpoint.wire, aspects, works)

    def _free(self, aspects: Sequence[Aspect]) -> list[Aspect]:
        """Without those of which the user has set a part."""
        return [a for a in aspects if all(self.may_change(field) for field, _ in a.changes)]

    def send_ahead(self, prompts: Iterable[Prompt]) -> None:
        """Requests that a sound server will be asked anyway need not wait for each other."""
        if self.endpoint.connection.concurrency >= _LEAST_CONCURRENCY_TO_SEND_AHEAD:
            for prompt in prompts:
                self._sending(prompt, None)

    async def send(self, prompt: Prompt, wire: Wire | None = None) -> Result:
        """The very same request is sent only once, so a change that alters nothing is free."""
        return await self._sending(prompt, wire)

    def _sending(self, prompt: Prompt, wire: Wire | None) -> asyncio.Task[Result]:
        endpoint, form = self.endpoint, wire or self.endpoint.wire
        body = endpoint.encode(prompt, form)
        key = endpoint.connection.api_under(form), endpoint.as_sent(body, form)
        if key not in self._sent or (wire and _may_have_passed(self._sent[key])):
            self._sent[key] = asyncio.create_task(self.send_afresh(prompt, form, body, bool(wire)))
        return self._sent[key]

    async def close(self) -> None:
        for sending in self._sent.values():
            sending.cancel()
        await asyncio.gather(*self._sent.values(), return_exceptions=True)

    def _say_once(self, line: str) -> None:
        if not self._has_waited:
            self.endpoint.say(line)
        self._has_waited = True

    async def send_afresh(
        self, prompt: Prompt, wire: Wire, body: bytes, is_an_experiment: bool = False
    ) -> Result:
        requests, attempt = self.endpoint.connection.requests, 0
        waiting = f"Waiting for {self.diagnosis.url} to answer a test request..."
        while True:
            notice = asyncio.get_running_loop().call_later(_PATIENCE, self._say_once, waiting)
            try:
                self.diagnosis.requests += 1
                _, reply, _ = await self.endpoint.exchange(self.replica, prompt, body, CHECKS, wire)
            except RequestError as error:
                allowed = min(requests.retries, self._most_retries(error, is_an_experiment))
                if attempt >= allowed or (error.retry_after or 0) > requests.pause:
                    return error
                await asyncio.sleep(max(backoff(requests, attempt), error.retry_after or 0))
                attempt += 1
            else:
                self.replies.append(reply)
                return reply
            finally:
                notice.cancel()

    def _most_retries(self, error: RequestError, is_an_experiment: bool) -> int:
        if not error.transient:
            return 0
        if is_an_experiment and error.kind != "rate_limit":
            # Until it has answered once, it may fail everything, and each guess would be slow.
            return _RETRIES_IN_AN_EXPERIMENT if self.replies else 0
        # A dead address, or a page that is no API, should be reported within seconds.
        brief = error.kind in ("unreachable", "timeout") or (error.raw or "")[:1] == "<"
        return 1 if brief else self.endpoint.connection.requests.retries


def _may_have_passed(sent: asyncio.Task[Result]) -> bool:
    """Such a failure is tried again, or an experiment would take the credit for its end."""
    return sent.done() and isinstance(result := sent.result(), RequestError) and result.transient


def is_a_refusal(result: Result) -> bool:
    """Whether something in the request may be the cause. Servers refuse with almost any status."""
    if isinstance(result, Reply) or result.status == 401:
        return False
    is_silent = result.kind == "timeout" and result.status is None
    return not is_silent and result.kind not in ("unreachable", "rate_limit", "no_credit")
