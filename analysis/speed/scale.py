"""Memory and time at many rollouts. Each is measured in a fresh process, on Linux."""

import asyncio
import importlib
import json
import multiprocessing
import random
import re
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import audit
from audit.config.resolve import resolve_settings
from audit.config.settings import Settings
from audit.endpoint.client import Endpoint
from audit.runner.execute import Execution
from audit.simulator.server import MODEL
from audit.store import summary
from audit.store.folder import RunFolder
from audit.store.journal import LONG_LINES
from audit.store.manifest import new_manifest
from audit.studies.binding.settings import BindingSettings
from audit.studies.binding.study import BindingStudy
from audit.studies.protocol import RunOptions, Score
from audit.suites.suite import Suite

ROLLOUTS_A_TASK = 12


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float
    """The process's peak."""


def in_fresh_process(
    work: Callable[..., None], *arguments: Any, given: Callable[[], object] | None = None
) -> Cost:
    """The clock starts after this package's imports, and after making `given`, a last argument."""
    with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as pool:
        return pool.submit(_measured, work, arguments, given).result()


def _measured(
    work: Callable[..., None], arguments: tuple[Any, ...], given: Callable[[], object] | None
) -> Cost:
    arguments = (*arguments, given()) if given else arguments
    started, cpu_before = time.perf_counter(), time.process_time()
    work(*arguments)
    # Not getrusage, whose peak a new process inherits from its parent.
    peak = re.findall(r"VmHWM:\s*(\d+) kB", Path("/proc/self/status").read_text())[0]
    return Cost(time.perf_counter() - started, time.process_time() - cpu_before, int(peak) / 1000)


def large_suite(rollouts: int) -> Suite:
    """The retail tasks over and over, under new ids."""
    suite, count = audit.load_suite(), -(-rollouts // ROLLOUTS_A_TASK)
    tasks = [suite.tasks[n % len(suite.tasks)] for n in range(count)]
    return replace(
        suite, tasks=tuple(t.model_copy(update={"id": f"{t.id}.{n}"}) for n, t in enumerate(tasks))
    )


def _settings(url: str, out: Path) -> Settings:
    config = {"sampling": {"seed": 0}}
    return resolve_settings(config, {"model": MODEL, "base_url": url, "out": out})


def resume(url: str, out: Path, suite: Suite) -> None:
    """From a loaded suite: reading the folder, the doctor, the last task, and summary.json."""
    settings = _settings(url, out)

    async def go() -> None:
        async with Endpoint(settings, settings.addresses("")) as endpoint:
            work = Execution(settings, suite, retry_invalid=False, progress=False)
            await work.run(
                endpoint, lambda *done: work.folder.write_summary(summary.summarise(*done))
            )

    asyncio.run(go())


def parse(out: Path) -> None:
    """The least that any reader of the run must do."""
    with (out / "rollouts.jsonl").open("rb", buffering=LONG_LINES) as file:
        for line in file:
            json.loads(line)


def summarise(out: Path) -> None:
    """From the folder to the printed summary, with the import of statsmodels."""
    str(audit.open_run(out))


def fill(url: str, out: Path, rollouts: int, source: Path, wordy: int = 0) -> None:
    """A run that lacks only its last task, made of copies of the whole transcripts in `source`.

    With `wordy`, each of the agent's turns gets that many characters of reasoning of its own.
    """
    suite, folder, by_task = large_suite(rollouts), RunFolder(out), dict[str, list[Any]]()
    for rollout in audit.open_run(source).rollouts():
        by_task.setdefault(rollout.task, []).append(rollout)
    manifest = new_manifest(_settings(url, out), suite, suite.tasks)
    with folder.locked():
        folder.write_definition(manifest.model_copy(update={"simulated": True}), suite.tasks)
        with folder.rollouts.appending() as save:
            for task in suite.tasks[:-1]:
                for rollout in by_task[task.id.partition(".")[0]]:
                    messages = tuple(
                        m | {"reasoning_content": random.randbytes(wordy // 2).hex()}
                        if wordy and m["role"] == "assistant"
                        else m
                        for m in rollout.messages
                    )
                    save(rollout.model_copy(update={"task": task.id, "messages": messages}))


def bootstrap_seconds(tasks: int) -> float:
    """Every figure with both its intervals, on labels as varied as they can be."""
    study, chance = BindingStudy(BindingSettings(), RunOptions()), random.Random(0)
    made = large_suite(tasks * ROLLOUTS_A_TASK).tasks
    importlib.import_module("statsmodels.api")  # once a process, whatever the number of tasks
    scores = {
        trial: Score(chance.choice(["A", "A", "B", "B", "both", "no_write", "invalid"]), "")
        for task in made
        for trial in study.most_trials(task)
    }
    started = time.perf_counter()
    study.summarise(made, scores)
    return time.perf_counter() - started
