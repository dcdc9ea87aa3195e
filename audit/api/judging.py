"""Judge a run, and measure a judge on a labelled set."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from audit.api.results import Run
from audit.api.running import carry_out
from audit.config.resolve import Config, resolve_role
from audit.core.files import explaining_disk_errors, locked
from audit.core.json_text import fingerprint
from audit.core.records import Fault, Trial
from audit.core.text import counted, printable, user_path
from audit.core.threads import wait_for
from audit.endpoint.client import Endpoint
from audit.endpoint.settings import Connection
from audit.report.formats import table_text, wrap
from audit.runner.asker import asker_saving_in
from audit.runner.budget import paying_from
from audit.runner.jobs import connect
from audit.runner.judging import Judging
from audit.store.folder import RunFolder
from audit.store.spending import LABELLED
from audit.studies.binding import silence
from audit.studies.binding.display.details import accuracy_tables, accuracy_words
from audit.studies.binding.labelled import (
    BUILT_IN,
    NO_ANSWER,
    Example,
    LabelledSet,
    Marked,
    accuracy,
)
from audit.studies.summary import Accuracy, token_counts
from audit.suites.prompts import bundled_prompts

_ANSWERS = "labelled-answers.jsonl"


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
    measure = None if labelled is None else partial(_measure, LabelledSet.read(labelled))
    judging = Judging(folder, connection, measure, progress)
    return wait_for(carry_out(judging, connection, api_key, progress))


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
        async with connect(connection, api_key, progress) as endpoint:
            # Many judges and sets share the folder, and each has a cap of its own.
            key = fingerprint([connection.model, endpoint.shown, examples.name])[:12]
            with (
                explaining_disk_errors(folder),
                locked(folder / ".lock", folder),
                paying_from(folder / f"spending-{key}.json", LABELLED, connection.budget, endpoint),
            ):
                return dict(
                    await _measure(examples, endpoint, connection, prompts, folder, progress)
                )

    return wait_for(measure())


async def _measure(
    labelled: LabelledSet,
    endpoint: Endpoint,
    judge: Connection,
    prompts: Mapping[str, str],
    folder: Path,
    shown: bool,
) -> Accuracy:
    """Ask about each example. The caller holds the lock of the folder that keeps the answers."""
    marked: list[Marked] = []
    # Another server may have another model under the same name.
    cell = Trial(endpoint.shown, "labelled", 0)

    async def ask(example: Example) -> Fault | None:
        asked = silence.question(example.planned, example.made, example.said, "visible", prompts)
        assert asked.form is not None
        answer = await asker.ask(list(asked.messages), asked.form, cell)
        fault = answer if isinstance(answer, Fault) else None
        found = NO_ANSWER if fault else silence.judged(answer.model_dump())
        marked.append(Marked(example.label, found, example.by_rules))
        return fault

    with asker_saving_in(folder / _ANSWERS, endpoint, judge, retry_faults=True) as asker:
        await asker.ask_about_each(labelled.examples, ask, "example", shown)
    if asker.reused:
        endpoint.say(
            f"{counted(asker.reused, 'answer')} came from {folder / _ANSWERS}, with no request. "
            "Delete that file to measure afresh."
        )
    return {
        "format": 1,
        "model": judge.model,
        "simulated": asker.simulated,
        "set": labelled.name,
        **accuracy(marked),
        "usage": token_counts(asker.usage),
    }


def accuracy_text(found: Accuracy) -> str:
    sentence = wrap(f"The judge is {found['model']}. {accuracy_words(found)}")
    return printable("\n\n".join([sentence, *map(table_text, accuracy_tables(found))]))
