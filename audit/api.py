"""The Python API. docs/python.md lists what is public."""

import asyncio
from collections.abc import Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any

from audit.configs import Config, resolve_role, resolve_settings
from audit.endpoint.client import Endpoint
from audit.errors import IncompleteRunError
from audit.report.run import Run
from audit.runner.execute import Execution
from audit.runner.folder import RunFolder
from audit.runner.judging import Judging
from audit.settings import Connection
from audit.suites.load import load_suite
from audit.text import user_path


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
    data: str | Path | None = None,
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
        "data": data,
        "out": out,
    }
    settings = resolve_settings(config, overrides)
    execution = Execution(
        settings,
        load_suite(settings.suite, data=settings.data),
        retry_invalid=retry_invalid,
        progress=progress,
    )
    return await _carry_out(execution, settings, api_key)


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
    data: str | Path | None = None,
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


def judge(
    path: str | Path,
    config: Config = None,
    *,
    model: str | None = None,
    base_url: str | None = None,
    api_key: str | None = None,
    api_key_env: str | None = None,
    concurrency: int | None = None,
    progress: bool = True,
) -> Run:
    """Have one fixed model judge a run's seeded rollouts. The same call resumes it."""
    flags = {"model": model, "base_url": base_url, "api_key_env": api_key_env}
    connection = resolve_role("judge", config, flags | {"concurrency": concurrency})
    judging = Judging(RunFolder(user_path(path)), connection, progress)
    return _wait_for(_carry_out(judging, connection, api_key))


async def _carry_out(work: Execution | Judging, connection: Connection, key: str | None) -> Run:
    address = connection.address(key)
    async with Endpoint(
        connection.model, address, connection.sampling, connection.requests
    ) as endpoint:
        try:
            await work.run(endpoint)
        except IncompleteRunError as error:
            error.folder = work.folder.path if work.folder.holds_a_run else None
            raise
    return Run(work.folder.path)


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
