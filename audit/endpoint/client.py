"""A model behind one or more replicas: which of them are up, and one attempt at a request."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Self

from audit.core.json_text import parse_json
from audit.core.records import Usage
from audit.core.text import user_path
from audit.endpoint import responses
from audit.endpoint.address import Address, without_login
from audit.endpoint.bodies import Encoder
from audit.endpoint.cache import ReplyCache
from audit.endpoint.failures import RequestError
from audit.endpoint.meter import CHECKS, Meter, as_billed
from audit.endpoint.prompt import SAY_OK, SAY_OK_WITH_TOOLS, Prompt
from audit.endpoint.replica import Replica
from audit.endpoint.replies import Reply, parse_body, read_completion
from audit.endpoint.settings import Api, Connection, Wire
from audit.endpoint.usage import read_usage

_LONGEST_GAP_BETWEEN_TESTS = 10.0
_POLL_SECONDS = 0.05


class Endpoint:
    def __init__(
        self,
        connection: Connection,
        addresses: Sequence[Address],
        say: Callable[[str], None] | None = None,
    ) -> None:
        self.connection = connection
        self.wire = connection.wire
        self.replicas = [Replica(address, connection) for address in addresses]
        self.say = say or (lambda line: None)
        self.answered = 0
        """How many requests of trials the model has answered."""
        self.stopped: RequestError | None = None
        """Set once an outage has outlasted the pause."""
        folder = connection.requests.cache
        urls = [without_login(address.url) for address in addresses]
        self.cache = ReplyCache(user_path(folder), urls) if folder else None
        self.meter = Meter()
        self.refuses_streams = False
        self._encoder = Encoder(connection)
        self._tests: dict[Replica, asyncio.Task[RequestError | None]] = {}
        self._watchers: dict[Replica, asyncio.Task[None]] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        background = [*self._watchers.values(), *self._tests.values()]
        for task in background:
            task.cancel()
        await asyncio.gather(*background, return_exceptions=True)
        for replica in self.replicas:
            await replica.close()

    @property
    def shown(self) -> str:
        return ", ".join(replica.address.shown for replica in self.replicas)

    @property
    def capacity(self) -> int:
        """How many rollouts are worth having under way."""
        limits = sum(replica.pacer.limit for replica in self.replicas if replica.down is None)
        return min(limits, self.connection.concurrency)

    @property
    def api(self) -> Api:
        return self.connection.api_under(self.wire)

    @property
    def may_try_streaming(self) -> bool:
        return self.connection.stream is None and not (self.wire.stream or self.refuses_streams)

    def encode(self, prompt: Prompt, wire: Wire | None = None) -> bytes:
        return self._encoder.encode(prompt, wire or self.wire)

    def as_sent(self, body: bytes, wire: Wire) -> bytes:
        stream = wire.stream if self.connection.stream is None else self.connection.stream
        return self._encoder.with_stream(body, wire, stream)

    def decode(self, body: str, prompt: Prompt, wire: Wire | None = None) -> Reply:
        parsed, wire = parse_body(body), wire or self.wire
        if self.connection.api_under(wire) == "responses":
            parsed = responses.as_chat_completion(parsed)
        tools = self._encoder.tools_of(prompt, wire)
        limit = prompt.max_tokens or self.connection.sampling.max_tokens
        return read_completion(parsed, body, prompt.messages, tools, limit)

    async def exchange(
        self,
        replica: Replica,
        prompt: Prompt,
        body: bytes,
        purpose: str,
        wire: Wire | None = None,
        capped: bool = True,
    ) -> tuple[str, Reply, Usage]:
        """One try. Every request to the model passes through here, and is counted."""
        wire = wire or self.wire
        limit = prompt.max_tokens or self.connection.sampling.max_tokens
        limit, streamed = None if "max_tokens" in wire.omit else limit, False
        async with self.meter.paying(purpose, len(body), limit, capped) as bill:
            try:
                api = self.connection.api_under(wire)
                text, headers, streamed = await replica.post(api, self.as_sent(body, wire))
                reply = self.decode(text, prompt, wire)
            except RequestError as error:
                stated = _usage_in(error.raw)
                bill.usage = stated if stated.tokens or not (error.billed or streamed) else None
                bill.ran_long = error.billed and (
                    error.kind == "timeout" or error.may_be_an_idle_limit
                )
                # An error may have come inside a reply, in which less is hidden.
                error.hide(replica.address.secrets)
                raise
            bill.usage = as_billed(reply.usage, len(body), len(text))
        return text, replace(reply, headers=headers, streamed=streamed), bill.usage

    async def live_replica(self, failing_since: float) -> Replica:
        """The least busy replica that is up. While none is, waits, at most for the pause."""
        while self.stopped is None:
            if live := [replica for replica in self.replicas if replica.down is None]:
                return min(live, key=lambda each: (each.conversations + 1) / each.pacer.limit)
            if time.monotonic() - failing_since >= self.connection.requests.pause:
                self.stopped = self.replicas[0].down
            else:
                await asyncio.sleep(_POLL_SECONDS)
        raise self.stopped

    async def is_at_fault(self, replica: Replica) -> bool:
        """After a failure: does the server fail a trivial request too? If so it is taken out."""
        if replica.down is None and (error := await self._test(replica)) is not None:
            self.take_out(replica, error)
        return replica.down is not None

    def take_out(self, replica: Replica, error: RequestError) -> None:
        """Leave a replica alone until it answers again."""
        if replica.down is not None:
            return
        lost = error.transient or error.blocking
        replica.down = error if lost else RequestError("refuses_everything", str(error), error.raw)
        self._watchers[replica] = asyncio.create_task(self._watch(replica, error))

    async def _test(self, replica: Replica) -> RequestError | None:
        async def test() -> RequestError | None:
            try:
                prompt = SAY_OK_WITH_TOOLS if replica.needs_tools else SAY_OK
                await self.exchange(replica, prompt, self.encode(prompt), CHECKS, capped=False)
            except RequestError as error:
                return error
            return None

        if replica not in self._tests or self._tests[replica].done():
            self._tests[replica] = asyncio.create_task(test())
        return await asyncio.shield(self._tests[replica])

    async def _watch(self, replica: Replica, error: RequestError | None) -> None:
        requests, url = self.connection.requests, replica.address.shown
        gap, announced = max(requests.backoff, _POLL_SECONDS), False
        while error is not None:
            # One failed test may be chance, and is not worth a line.
            if not announced and (gap > max(requests.backoff, _POLL_SECONDS) or error.retry_after):
                others = any(each.down is None for each in self.replicas)
                plan = "Using the others" if others else f"Pausing for up to {requests.pause:g} s"
                self.say(f"{url} is not answering ({error}). {plan}.")
                announced = True
            await asyncio.sleep(max(gap, error.retry_after or 0))
            gap = min(2 * gap, _LONGEST_GAP_BETWEEN_TESTS)
            error = await self._test(replica)
        replica.down = None
        if announced:
            self.say(f"{url} is answering again.")


def _usage_in(failure: str | None) -> Usage:
    """A reply that holds an error, or no message, may still have been billed."""
    with suppress(ValueError, LookupError, TypeError):
        if (usage := read_usage(parse_json(failure or "")["usage"])).tokens:
            return usage
    return Usage()
