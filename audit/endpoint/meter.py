"""Count every request that may be billed, and hold back one that would pass the cap."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass

from audit.core.errors import CapReachedError
from audit.core.records import Usage
from audit.endpoint.prompt import CHARACTERS_PER_TOKEN

WORK, CHECKS = "work", "checks"
"""What a request is for: a trial or a judgment, or a test of the server."""
_FREE = Usage()
_WITH_NO_LIMIT = 64_000  # tokens that a reply is then taken to reach, at most


@dataclass
class Bill:
    usage: Usage | None = None
    """What the request came to. If that is never learnt, the estimate stands."""
    ran_long: bool = False
    """It was given up on while the model still wrote, so its reply is taken to reach the limit."""


class Meter:
    def __init__(self) -> None:
        self.record: Callable[[str, Usage], None] = lambda purpose, usage: None
        """Told an estimate before each request, and the correction after it, so that a kill in
        between loses nothing."""
        self.share_of_cap: Callable[[Usage], float] | None = None
        self.room = 1.0
        """The share of the cap that is left, after the estimates of the requests in flight."""
        self._in_flight = 0
        self._landed = asyncio.Event()
        self._longest_reply = 0
        self._bytes = self._tokens = 0

    @asynccontextmanager
    async def paying(
        self, purpose: str, size: int, limit: int | None, capped: bool
    ) -> AsyncIterator[Bill]:
        """Around one request of `size` bytes, whose reply may have `limit` tokens."""
        longest = max(limit or _WITH_NO_LIMIT, self._longest_reply)
        if self.share_of_cap and capped:
            await self._wait_for_room(size, longest, self.share_of_cap)
        estimate, bill = self._estimate(size, self._longest_reply), Bill()
        self._enter(purpose, estimate)
        self._in_flight += 1
        try:
            yield bill
        finally:
            self._in_flight -= 1
            self._landed.set()
            if (usage := bill.usage) is not None:
                self._learn(size, usage)
                self._enter(purpose, usage, estimate)
            elif bill.ran_long and limit:
                self._enter(purpose, self._estimate(size, limit), estimate)

    async def _wait_for_room(
        self, size: int, longest: int, share: Callable[[Usage], float]
    ) -> None:
        """Requests go side by side only while the cap would hold with each at its longest."""
        while self._in_flight:
            excess = share(self._estimate(0, longest)) * self._in_flight
            if share(self._estimate(size, longest)) + excess <= self.room:
                return
            self._landed.clear()
            await self._landed.wait()
        if share(self._estimate(size, self._longest_reply)) > self.room:
            raise CapReachedError("Stopped, since the next request might pass the cap. Raise it.")

    def _estimate(self, size: int, reply: int) -> Usage:
        rate = self._tokens / self._bytes if self._bytes else 1 / CHARACTERS_PER_TOKEN
        return Usage(estimated_tokens=round(size * rate) + reply, estimated_completion_tokens=reply)

    def _learn(self, size: int, usage: Usage) -> None:
        reply = usage.completion_tokens + usage.estimated_completion_tokens
        self._longest_reply = max(self._longest_reply, reply)
        if usage.prompt_tokens and size > 1000:  # a template's own tokens swamp a short request's
            self._bytes, self._tokens = self._bytes + size, self._tokens + usage.prompt_tokens

    def _enter(self, purpose: str, usage: Usage, in_place_of: Usage = _FREE) -> None:
        if self.share_of_cap:
            self.room -= self.share_of_cap(usage) - self.share_of_cap(in_place_of)
        self.record(purpose, usage if in_place_of is _FREE else usage + -in_place_of)


def as_billed(usage: Usage, sent: int, received: int) -> Usage:
    """With a guess, from the characters, at what the server did not count."""
    if usage.prompt_tokens:
        return usage
    reply = 0 if usage.completion_tokens else round(received / CHARACTERS_PER_TOKEN)
    guess = round(sent / CHARACTERS_PER_TOKEN) + reply
    return usage + Usage(estimated_tokens=guess, estimated_completion_tokens=reply)
