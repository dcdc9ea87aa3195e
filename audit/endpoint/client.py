"""A model behind one or more replicas: which of them are up, and one attempt at a request."""

import asyncio
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Self

from audit.core.text import user_path
from audit.endpoint import responses
from audit.endpoint.address import Address
from audit.endpoint.bodies import Encoder
from audit.endpoint.cache import ReplyCache
from audit.endpoint.failures import RequestError
from audit.endpoint.prompt import SAY_OK, SAY_OK_WITH_TOOLS, Prompt
from audit.endpoint.replica import Replica
from audit.endpoint.replies import Reply, parse_body, read_completion
from audit.endpoint.settings import Connection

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
        self.cache = ReplyCache(user_path(folder), [a.shown for a in addresses]) if folder else None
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

    def encode(self, prompt: Prompt) -> bytes:
        return self._encoder.encode(prompt, self.wire)

    def decode(self, body: str, prompt: Prompt) -> Reply:
        parsed = parse_body(body)
        if self.connection.api == "responses":
            parsed = responses.as_chat_completion(parsed)
        names = {tool["function"]["name"] for tool in prompt.tools}
        limit = prompt.max_tokens or self.connection.sampling.max_tokens
        return read_completion(parsed, body, prompt.messages, names, limit)

    async def attempt(self, replica: Replica, prompt: Prompt) -> Reply:
        """One try, outside the pacing: for tests of the server, not for trials."""
        body, headers = await replica.post(self.encode(prompt))
        return replace(self.decode(body, prompt), headers=headers)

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
                await self.attempt(replica, SAY_OK_WITH_TOOLS if replica.needs_tools else SAY_OK)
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
