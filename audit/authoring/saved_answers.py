"""Ask a model while making a suite, with its paid answers kept beside the suite's file."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from audit.config.settings import Role
from audit.core.errors import InputError
from audit.core.files import explaining_disk_errors, locked
from audit.endpoint.client import Endpoint
from audit.endpoint.settings import Connection
from audit.runner.asker import Asker, Exchange
from audit.runner.budget import paying_from
from audit.runner.jobs import remark
from audit.store.journal import Journal
from audit.store.spending import ASKED
from audit.suites.writing import is_unedited


@asynccontextmanager
async def asking(connection: Role, out: Path) -> AsyncIterator[tuple[Asker, Endpoint]]:
    journal = Journal(out.with_suffix(".answers.jsonl"), Exchange)
    if out.exists() and not (is_unedited(out) and journal.path.exists()):
        raise InputError(f"{out} holds other work. Move it away; saved answers will still be used.")
    addresses = connection.addresses()
    with explaining_disk_errors(out), locked(out.with_name(f".{out.name}.lock"), out):
        saved = [exchange for _, exchange in journal.read()]
        async with Endpoint(connection, addresses, remark) as endpoint:
            spending = out.with_suffix(".spending.json")
            with (
                journal.appending() as save,
                paying_from(spending, ASKED, connection.budget, endpoint),
            ):
                yield Asker(endpoint, connection, saved, save), endpoint


def author(connection: Connection, asker: Asker) -> str:
    return connection.model + (" (simulated)" if asker.simulated else "")
