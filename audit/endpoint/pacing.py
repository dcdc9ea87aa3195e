"""How many requests one server gets at a time: all that are allowed, until it objects."""

import asyncio
import statistics
import time
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

_SHRINK = 0.7
_GROWTH_A_ROUND = 0.1
_LATENCY_SAMPLE = 8


class Pacer:
    def __init__(self, most: int, timeout: float) -> None:
        self._most = most
        self._limit = float(most)
        self._in_flight = 0
        self._alone = 0
        self._waiting: deque[asyncio.Future[None]] = deque()
        self._not_before = 0.0
        self._shrunk_at = 0.0
        # Latency matters only when a server's queue threatens the deadline. Short of that, a
        # longer queue costs nothing.
        self._too_slow = timeout / 3
        self._latencies: list[float] = []
        self._slow_at: tuple[float, float] | None = None

    @property
    def limit(self) -> int:
        return 1 if self._alone else int(self._limit)

    @asynccontextmanager
    async def slot(self, alone: bool = False) -> AsyncIterator[None]:
        """With `alone`, no other request is in flight meanwhile."""
        self._alone += alone
        try:
            await self._turn()
            self._in_flight += 1
            try:
                yield
            finally:
                self._in_flight -= 1
        finally:
            self._alone -= alone
            self._wake()

    async def _turn(self) -> None:
        must_queue = bool(self._waiting)  # or a rollout's next request would jump the queue
        while must_queue or self._in_flight >= self.limit or time.monotonic() < self._not_before:
            if (wait := self._not_before - time.monotonic()) > 0:
                await asyncio.sleep(wait)
            else:
                self._waiting.append(turn := asyncio.get_running_loop().create_future())
                asyncio.get_running_loop().call_soon(self._wake)
                await turn
                must_queue = False

    def answered(self, sent: float) -> None:
        if sent < self._shrunk_at:
            return  # it says nothing about the present limit
        self._latencies.append(time.monotonic() - sent)
        if len(self._latencies) >= _LATENCY_SAMPLE:
            self._weigh_latency(sent)
        if self._slow_at is None:
            self._limit = min(self._most, self._limit + max(1 / self._limit, _GROWTH_A_ROUND))
            self._wake()

    def overloaded(self, sent: float, wait: float | None = None) -> None:
        """After a 429, a timeout or a full cache. `wait` holds back every request."""
        if wait:
            self._not_before = max(self._not_before, time.monotonic() + wait)
        if sent >= self._shrunk_at:  # a burst of refusals counts once
            self._limit = max(1.0, min(self._limit, self._in_flight + 1) * _SHRINK)
            self._shrunk_at = time.monotonic()
            self._latencies.clear()

    def _weigh_latency(self, sent: float) -> None:
        typical = statistics.median(self._latencies)
        self._latencies.clear()
        if typical <= self._too_slow:
            self._slow_at = None
            return
        latency, limit = self._slow_at or (typical, self._limit)
        if self._limit <= limit / 2 and typical > 0.9 * latency:
            # Half the load was no quicker: the model is slow, not the queue long.
            self._too_slow, self._limit, self._slow_at = 2 * typical, limit, None
        else:
            self._slow_at = (latency, limit)
            self.overloaded(sent)

    def _wake(self) -> None:
        free = self.limit - self._in_flight
        while free > 0 and self._waiting:
            if not (turn := self._waiting.popleft()).done():
                turn.set_result(None)
                free -= 1
