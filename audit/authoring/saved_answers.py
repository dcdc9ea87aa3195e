"""Ask a model while making a suite, with its paid answers kept beside the suite's file."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from audit.authoring.screen import Objection
from audit.config.settings import Role
from audit.core.errors import InputError
from audit.core.files import explaining_disk_errors, locked
from audit.core.records import Fault, Trial
from audit.core.text import fill
from audit.core.transcript import assistant, user
from audit.endpoint.answers import Filled
from audit.endpoint.settings import Connection
from audit.runner.asker import Asker, asker_saving_in
from audit.runner.budget import paying_from
from audit.runner.jobs import connect
from audit.store.spending import ASKED
from audit.suites.prompts import bundled_prompts
from audit.suites.writing import is_unedited


@asynccontextmanager
async def asking(connection: Role, out: Path) -> AsyncIterator[Asker]:
    answers, spending = out.with_suffix(".answers.jsonl"), out.with_suffix(".spending.json")
    if out.exists() and not (is_unedited(out) and answers.exists()):
        raise InputError(f"{out} holds other work. Move it away; saved answers will still be used.")
    endpoint = connect(connection, None, progress=True)
    with explaining_disk_errors(out), locked(out.with_name(f".{out.name}.lock"), out):
        async with endpoint:
            with (
                asker_saving_in(answers, endpoint, connection) as asker,
                paying_from(spending, ASKED, connection.budget, endpoint),
            ):
                yield asker


def author(connection: Connection, asker: Asker) -> str:
    return connection.model + (" (simulated)" if asker.simulated else "")


class Rejection(NamedTuple):
    """Why a task is dropped or, if the endpoint `lost` its question, is yet to be made."""

    reason: str
    lost: Fault | None = None


async def ask_until_accepted(
    asker: Asker,
    question: str,
    form: type[Filled],
    trials: Iterable[Trial],
    screen: Callable[[Filled], Awaitable[list[Objection] | Rejection]],
) -> Filled | Rejection:
    """Ask once for each trial, showing the model what `screen` found, until it finds nothing."""
    messages, reason = [user(question)], ""
    for trial in trials:
        answer = await asker.ask(messages, form, trial)
        if isinstance(answer, Fault):
            reason = f"no usable answer: {answer.detail}"
            if answer.lost:
                return Rejection(reason, answer)
            continue
        findings = await screen(answer)
        if isinstance(findings, Rejection):
            return findings
        if not findings:
            return answer
        reason = "; ".join(map(str, findings))
        retry = fill(bundled_prompts("rewriter")["retry"], {"findings": reason})
        messages = [*messages, assistant(answer.model_dump_json()), user(retry)]
    return Rejection(reason)
