"""Run as many jobs at a time as their endpoint can take, and stop early if it is down."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from audit.core.errors import IncompleteRunError
from audit.core.records import Fault
from audit.endpoint.client import Endpoint

LOSSES_BEFORE_STOPPING = 5
_LOOK_AGAIN_SECONDS = 0.5  # the endpoint's capacity can grow while no job ends

Job = Coroutine[Any, Any, Fault | None]
"""Does one piece of work, saves it, and gives its fault if it had one."""


async def work_through(
    next_job: Callable[[], Job | None], endpoint: Endpoint, extra: Callable[[], int] = lambda: 0
) -> None:
    """`next_job` is asked again whenever a job ends, so one job can lead to others.

    `extra` jobs may be under way beyond the capacity. Their requests wait for a free slot.
    """
    running: set[asyncio.Task[Fault | None]] = set()
    ended: asyncio.Queue[asyncio.Task[Fault | None]] = asyncio.Queue()
    in_a_row, losses, answered = 0, 0, endpoint.answered
    try:
        while True:
            while not endpoint.stopped and len(running) < max(endpoint.capacity, 1) + extra():
                if (job := next_job()) is None:
                    break
                running.add(task := asyncio.create_task(job))
                task.add_done_callback(ended.put_nowait)
            if not running:
                break
            try:
                async with asyncio.timeout(_LOOK_AGAIN_SECONDS):
                    task = await ended.get()
            except TimeoutError:
                continue
            running.remove(task)
            fault = task.result()
            in_a_row = in_a_row + 1 if fault and fault.lost else 0
            if fault and fault.lost and not endpoint.stopped:
                # A server can pass its test and still fail every real request.
                losses = losses + 1 if endpoint.answered == answered else 1
                answered = endpoint.answered
                if losses >= LOSSES_BEFORE_STOPPING or in_a_row >= 2 * LOSSES_BEFORE_STOPPING:
                    raise _stopped(endpoint, fault.detail)
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
    if endpoint.stopped:
        raise _stopped(endpoint, str(endpoint.stopped))


def _stopped(endpoint: Endpoint, detail: str) -> IncompleteRunError:
    wait = endpoint.stopped and endpoint.stopped.retry_after
    remedy = f"it asks for a wait of {wait:,.0f} s. Then" if wait else "fix that, and"
    return IncompleteRunError(
        f"{endpoint.shown} has stopped answering ({detail}). What is finished is saved: {remedy} "
        "run the same command to resume."
    )
