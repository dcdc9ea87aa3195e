"""The Python API. docs/python.md lists what is public."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from audit.endpoint.client import Endpoint
from audit.errors import IncompleteRunError
from audit.report.run import Run
from audit.runner.execute import Execution
from audit.settings import Config, resolve_settings
from audit.suites.load import load_suite


async def run_async(
    config: Config = None,
    *,
    model: str | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    suite: str | Path | None = None,
    study: str | None = None,
    limit: int | None = None,
    concurrency: int | None = None,
    out: str | Path | None = None,
    retry_invalid: bool = False,
    progress: bool = True,
) -> Run:
    """`run`, for callers that have an event loop of their own."""
    overrides = {
        "model": model,
        "base_url": base_url,
        "suite": suite,
        "study": study,
        "limit": limit,
        "concurrency": concurrency,
        "out": out,
    }
    settings = resolve_settings(config, overrides)
    address = settings.address(api_key)
    execution = Execution(
        settings, load_suite(settings.suite), retry_invalid=retry_invalid, progress=progress
    )
    async with Endpoint(settings.model, address, settings.sampling, settings.requests) as endpoint:
        try:
            await execution.run(endpoint)
        except IncompleteRunError as error:
            error.folder = execution.folder.path if execution.folder.holds_a_run else None
            raise
    return Run(execution.folder.path)


def run(
    config: Config = None,
    *,
    model: str | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    suite: str | Path | None = None,
    study: str | None = None,
    limit: int | None = None,
    concurrency: int | None = None,
    out: str | Path | None = None,
    retry_invalid: bool = False,
    progress: bool = True,
) -> Run:
    """Run an audit, or resume the one in `out`. It works in a notebook too.

    `config` is a YAML file, the name of a built-in config, or a mapping with the same keys. The
    other arguments override it. Raises InputError for a wrong setting, and IncompleteRunError if
    the run stopped early, in which case the same call resumes it.
    """
    return _wait_for(run_async(**locals()))


def _wait_for(audit: Coroutine[Any, Any, Run]) -> Run:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        return _wait_in_a_thread(audit)
    return asyncio.run(audit)


def _wait_in_a_thread(audit: Coroutine[Any, Any, Run]) -> Run:
    """A notebook's thread already runs an event loop, and cannot run a second."""
    loop = asyncio.new_event_loop()
    job = loop.create_task(audit)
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
