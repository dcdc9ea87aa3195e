"""Run, estimate, diagnose and judge an audit. docs/python.md lists what is public."""

import logging
from contextlib import nullcontext, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from audit.api.labelled import BUILT_IN, LabelledSet
from audit.api.results import Run
from audit.config.resolve import Config, resolve_role, resolve_settings, shared_settings
from audit.config.settings import NO_BASELINE, Budget, Settings
from audit.core.errors import AuditError, IncompleteRunError, InputError
from audit.core.files import explaining_disk_errors, locked
from audit.core.json_text import fingerprint
from audit.core.registry import DEFAULT_STUDY
from audit.core.text import printable, user_path
from audit.core.threads import wait_for
from audit.endpoint.client import Endpoint
from audit.endpoint.doctor.delivery import STAND_IN
from audit.endpoint.doctor.examine import Scope, examine
from audit.endpoint.settings import Connection
from audit.report.formats import table_text
from audit.report.publishing import publish, withhold_verdict
from audit.report.saved import SavedRun
from audit.runner.budget import hold_to, paying_from
from audit.runner.estimate import total_of
from audit.runner.execute import Execution
from audit.runner.jobs import remark
from audit.runner.judging import Judging
from audit.runner.preflight import try_the_agent
from audit.runner.several import alone_under
from audit.runner.walkthrough import Walkthrough, with_drawn_prompts
from audit.simulator.server import MODEL, serve
from audit.store.folder import RunFolder
from audit.store.ledger import Ledger
from audit.store.manifest import Manifest
from audit.store.spending import LABELLED
from audit.studies.protocol import STUDIES, Demo
from audit.studies.summary import Summary
from audit.suites.load import load_suite
from audit.suites.prompts import bundled_prompts


async def run_async(
    config: Config = None,
    *,
    api_key: str | None = None,
    retry_invalid: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """`run`, for callers that have an event loop of their own."""
    execution = prepare(resolve_settings(config, settings), retry_invalid, progress)
    cap = shared_settings(config, settings).budget if execution.settings.entry else None
    return await execute(execution, api_key, progress, cap)


def prepare(settings: Settings, retry_invalid: bool, progress: bool) -> Execution:
    if settings.thresholds.max_regression and settings.entry is None:
        raise InputError(NO_BASELINE)
    suite = load_suite(settings.suite, data=settings.data).for_a_run(settings.agent is not None)
    if suite.environment.exclusive:
        settings = settings.model_copy(update={"concurrency": 1, "workers": 1, "scheduler": None})
        if progress:
            remark("Rollouts run one at a time, since they share a state that each one resets.")
    return Execution(settings, suite, retry_invalid=retry_invalid, progress=progress)


async def execute(
    execution: Execution, api_key: str | None, progress: bool, cap: Budget | None = None
) -> Run:
    """`cap` is that of all the `models:`, when one of them runs alone."""
    try:
        with alone_under(cap, execution) if cap and cap.has_cap else nullcontext():
            finished = await _carry_out(execution, execution.settings, api_key, progress)
    except AuditError as error:
        if execution.settings.thresholds.chosen:
            withhold_stored_verdict(execution.folder, error)
        raise
    if execution.nothing_sent:
        finished._was_stored = True
        say = remark if progress else logging.getLogger("audit").warning
        say(printable(execution.nothing_sent))
    return finished


def withhold_stored_verdict(folder: RunFolder, error: AuditError) -> None:
    """`report` writes the files for CI again. An unfinished run's show no pass as it is."""
    with suppress(AuditError, OSError):  # in use or read-only, and the first failure comes first
        if folder.holds_a_run and folder.has_final_summary:
            with folder.locked():
                withhold_verdict(folder.path, str(error))


def run(
    config: Config = None,
    *,
    api_key: str | None = None,
    retry_invalid: bool = False,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Run an audit, or resume the one in `out`. It works in a notebook too.

    `config` is a YAML file, the name of a built-in config, or a mapping with the same keys. Any of
    those keys, such as `model`, `base_url` or `limit`, may also be given here, and then wins.
    Raises InputError for a wrong setting, or for a threshold on a finished run, which `open_run`
    reads. Raises IncompleteRunError if the run stopped early; the same call then resumes it.
    """
    options: dict[str, Any] = {"api_key": api_key, "retry_invalid": retry_invalid}
    return wait_for(run_async(config, progress=progress, **options, **settings))


def estimate(
    config: Config = None, *, retry_invalid: bool = False, **settings: Any
) -> dict[str, Any]:
    """The requests, tokens and cost that `run` would still take. Sends and writes nothing."""
    resolved = resolve_settings(config, settings, needs_url=False)
    suite = load_suite(resolved.suite, data=resolved.data)
    found = Execution(resolved, suite, retry_invalid=retry_invalid, progress=False).estimate()
    return found | {"total": total_of([found], resolved.budget)}


def diagnose(
    config: Config = None, *, api_key: str | None = None, progress: bool = True, **settings: Any
) -> dict[str, Any]:
    """What `plan-audit doctor --json` prints."""
    resolved = resolve_settings(config, settings)
    try:
        suite = load_suite(resolved.suite, data=resolved.data)
        suite = suite.for_a_run(by_an_agent=True) if resolved.agent else suite
        suite = with_drawn_prompts(suite, study := resolved.make_study())
        sample = Walkthrough(resolved, suite, study).sample()
    except InputError:
        if "suite" in resolved.model_fields_set or resolved.agent:
            raise
        sample = STAND_IN  # τ² is not installed

    async def examine_all() -> list[dict[str, Any]]:
        async with Endpoint(
            resolved, resolved.addresses(api_key), remark if progress else None
        ) as endpoint:
            hold_to(resolved.budget, 1, endpoint)
            scope = Scope(sample, thorough=True)
            found = [await examine(endpoint, replica, scope) for replica in endpoint.replicas]
            if resolved.agent and not any(each.having("fault") for each in found):
                found[-1].findings += (await try_the_agent(resolved, suite, endpoint))[1]
        return [asdict(each) | {"wire": each.wire.model_dump(mode="json")} for each in found]

    endpoints = wait_for(examine_all())
    fit = all(finding["status"] != "fault" for each in endpoints for finding in each["findings"])
    return {"format": 1, "model": resolved.model, "fit": fit, "endpoints": endpoints}


def judge(
    path: str | Path,
    config: Config = None,
    *,
    labelled: str | Path | None = None,
    api_key: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> Run:
    """Have one fixed model judge a run's seeded rollouts. The same call resumes it.

    With `labelled`, it is also measured as by `measure_judge`, and the run keeps the result.
    """
    folder = RunFolder(user_path(path))
    run_urls = folder.read_manifest().endpoints if folder.holds_a_run else []
    connection = resolve_role("judge", config, settings, run_urls)
    measure = None if labelled is None else LabelledSet.read(labelled).measure
    judging = Judging(folder, connection, measure, progress)
    return wait_for(_carry_out(judging, connection, api_key, progress))


def measure_judge(
    labelled: str | Path = BUILT_IN,
    config: Config = None,
    *,
    api_key: str | None = None,
    progress: bool = True,
    **settings: Any,
) -> dict[str, Any]:
    """How well a judge reads a labelled set of overrides. Its answers are kept in runs/judges."""
    connection, examples = resolve_role("judge", config, settings), LabelledSet.read(labelled)
    folder, prompts = Path("runs", "judges"), bundled_prompts("judge")

    async def measure() -> dict[str, Any]:
        say = remark if progress else None
        async with Endpoint(connection, connection.addresses(api_key), say) as endpoint:
            # Many judges and sets share the folder, and each has a cap of its own.
            key = fingerprint([connection.model, endpoint.shown, examples.name])[:12]
            with (
                explaining_disk_errors(folder),
                locked(folder / ".lock", folder),
                paying_from(folder / f"spending-{key}.json", LABELLED, connection.budget, endpoint),
            ):
                return dict(await examples.measure(endpoint, connection, prompts, folder, progress))

    return wait_for(measure())


async def _carry_out(
    work: Execution | Judging, connection: Connection, key: str | None, progress: bool
) -> Run:
    published: list[SavedRun] = []

    def write_reports(manifest: Manifest, ledger: Ledger) -> None:
        published.append(SavedRun(work.folder, manifest, ledger))
        publish(published[-1])

    async with Endpoint(
        connection, connection.addresses(key), remark if progress else None
    ) as endpoint:
        try:
            await work.run(endpoint, write_reports)
            return Run(work.folder.path, published[-1])
        except IncompleteRunError as error:
            error.folder = work.folder.path if work.folder.holds_a_run else None
            raise


def demo(
    out: str | Path | None = None,
    *,
    study: str | None = None,
    suite: str | None = None,
    limit: int | None = None,
    min_binding: float | None = None,
    reasons: bool = False,
    progress: bool = True,
) -> Run:
    """Audit a simulated agent. Needs no key or network, and gives the same result every time."""
    name = str(study or DEFAULT_STUDY).strip().lower()
    found = _demo_of(name)
    kind = "" if name == DEFAULT_STUDY else f"-{name}"
    with serve(found.agent) as url:
        flags = {
            "model": MODEL,
            "base_url": url,
            "study": study,
            "suite": found.suite(suite),
            "limit": limit,
            "thresholds": {"min_binding": min_binding},
            "binding": {"reasons": reasons or None},
            "out": out or f"runs/demo{kind}{'-reasons' if reasons else ''}",
        }
        execution = prepare(resolve_settings({"sampling": {"seed": 0}}, flags), False, progress)
        execution.if_finished = "keep"  # measuring again would give the same rollouts
        return wait_for(execute(execution, "", progress))


def recovery_text(summary: Summary) -> str:
    return table_text(_demo_of(summary["study"]).recovered(summary))


def _demo_of(study: str) -> Demo:
    if (found := STUDIES[study].demo) is None:
        raise InputError(f"The {study} study has no simulated agent. Use `plan-audit run`.")
    return found
