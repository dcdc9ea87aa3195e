"""Ask a model while making a suite, with its paid answers kept beside the suite's file."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from audit.config.settings import Role
from audit.core.errors import InputError
from audit.core.files import explaining_disk_errors, locked
from audit.endpoint.settings import Connection
from audit.runner.asker import Asker, asker_saving_in
from audit.runner.budget import paying_from
from audit.runner.jobs import connect
from audit.store.spending import ASKED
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
