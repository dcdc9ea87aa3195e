"""Wait for a coroutine from ordinary code, in a notebook too."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeVar

Result = TypeVar("Result")


def wait_for(work: Coroutine[Any, Any, Result]) -> Result:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _wait_in_a_thread(work)
    return asyncio.run(work)


def _wait_in_a_thread(work: Coroutine[Any, Any, Result]) -> Result:
    """A notebook's thread already runs an event loop, and cannot run a second."""
    loop = asyncio.new_event_loop()
    job = loop.create_task(work)
    try:
        with ThreadPoolExecutor(1) as pool:
            result = pool.submit(loop.run_until_complete, job)
            try:
                return result.result()
            except KeyboardInterrupt:
                # Otherwise the run would go on spending, unseen, after the cell was stopped.
                with suppress(RuntimeError):
                    loop.call_soon_threadsafe(job.cancel)
                raise
    finally:
        if not loop.is_running():
            loop.close()
