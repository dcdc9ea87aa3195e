"""Read one plan into a contract, with a reader model if one is named."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from audit.config.resolve import Config, resolve_role
from audit.core.errors import IncompleteRunError
from audit.core.records import Fault
from audit.core.text import user_path
from audit.core.threads import wait_for
from audit.endpoint.client import Endpoint
from audit.environments.definitions import listed_in
from audit.plans.effects import Tools
from audit.plans.reading import Answers, Reader
from audit.runner.asker import Asker, Exchange
from audit.runner.budget import pay_from
from audit.runner.plan_reader import read_with
from audit.store.spending import ASKED, Spending


def plan_reader(config: Config = None, *, api_key: str | None = None, **settings: Any) -> Reader:
    """A `reader` for a guard, the gate or the lint. Equal plans are read only once."""
    connection = resolve_role("reader", config, settings)
    addresses, saved = connection.addresses(api_key), list[Exchange]()
    spending = Spending()

    async def ask(steps: Sequence[str], tools: Tools) -> Answers | Fault:
        async with Endpoint(connection, addresses) as endpoint:
            pay_from(spending, ASKED, connection.budget, endpoint)
            return await read_with(Asker(endpoint, connection, saved, saved.append), steps, tools)

    def read(steps: Sequence[str], tools: Tools) -> Answers:
        if not isinstance(answers := wait_for(ask(steps, tools)), Fault):
            return answers
        if answers.lost:
            raise IncompleteRunError(
                f"The reader model did not answer ({answers.detail}). Try again."
            )
        return [None] * len(steps)

    return read


def read_tools(given: str | Path | Iterable[Any]) -> list[Any]:
    """Definitions, or a file that lists them or has them under `tools`."""
    return listed_in(user_path(given)) if isinstance(given, str | Path) else list(given)
