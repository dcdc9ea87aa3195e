"""Run jobs a bounded number at a time, and stop early if their endpoint is down."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from audit.endpoint.client import Endpoint
from audit.errors import IncompleteRunError
from audit.records import Fault

LOSSES_BEFORE_STOPPING = 5

Job = Coroutine[Any, Any, Fault | None]
"""Does one piece of work, saves it, and gives its fault if it had one."""


async def work_through(next_job: Callable[[], Job | None], limit: int, endpoint: Endpoint) -> None:
    """`next_job` is asked again whenever a job ends, so one job can lead to others."""
    running: set[asyncio.Task[Fault | None]] = set()
    losses, answered = 0, endpoint.answered
    try:
        while True:
            while len(running) < limit and (job := next_job()):
                running.add(asyncio.create_task(job))
            if not running:
                return
            ended, running = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for fault in await asyncio.gather(*ended):
                if fault is None or not fault.lost:
                    continue
                losses = losses + 1 if endpoint.answered == answered else 1
                answered = endpoint.answered
                if losses >= LOSSES_BEFORE_STOPPING:
                    raise IncompleteRunError(
                        f"{endpoint.address.shown} has stopped answering ({fault.detail}). What "
                        "is finished is saved: mend that, and run the same command to resume."
                    )
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)
