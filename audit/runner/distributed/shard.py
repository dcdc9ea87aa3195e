"""Some of a run's tasks, carried out in a worker that has no access to the run folder."""

import asyncio
import sys
from contextlib import redirect_stdout
from dataclasses import dataclass, field

from audit.config.settings import Settings
from audit.core.errors import AuditError, InputError
from audit.core.records import Fault, Trial
from audit.core.tasks import Task
from audit.core.version import VERSION
from audit.endpoint.address import Address
from audit.endpoint.client import Endpoint
from audit.environments.spec import Located
from audit.runner.budget import hold_to
from audit.runner.distributed.channels import Link, Sender
from audit.runner.schedule import TrialQueue, run_trials
from audit.store.ledger import Ledger
from audit.studies.protocol import Score
from audit.suites.domains import open_located
from audit.suites.prompts import Prompts

_WATCH_SECONDS = 0.5


@dataclass(frozen=True, repr=False)  # it holds the key, and Dask logs the arguments of a failure
class Shard:
    name: str
    settings: Settings
    addresses: list[Address]
    environment: dict[str, str]
    located: Located
    prompts: Prompts
    tasks: list[Task]
    scores: dict[Trial, Score]
    faults: dict[Trial, Fault]
    retry_invalid: bool
    served_model: str | None
    room: float
    """Its part of what is left of any cap."""
    version: str = field(default=VERSION)


def run_shard(shard: Shard, link: Link) -> AuditError | None:
    """Gives back what stopped it. Raising would make joblib cancel the other shards."""
    if (sender := link.connect(shard.name)) is None:
        return None
    try:
        with redirect_stdout(sys.stderr):
            asyncio.run(_run(shard, sender))
    except AuditError as error:
        return error
    except (asyncio.CancelledError, ConnectionError):  # the run is gone
        pass
    return None


async def _run(shard: Shard, sender: Sender) -> None:
    environment = open_located(shard.located)
    if dict(environment.identity) != shard.environment or shard.version != VERSION:
        raise InputError(
            f"A worker has plan-audit {VERSION} and {environment.identity.get('build', 'tools')}, "
            "unlike this machine. Install the same versions on every worker."
        )
    ledger = Ledger(shard.settings.make_study(), shard.tasks, [], shard.settings.same_model)
    ledger.scores |= shard.scores
    ledger.faults |= shard.faults
    ledger.served_model = shard.served_model
    queue = TrialQueue(ledger, shard.retry_invalid)
    async with Endpoint(shard.settings, shard.addresses) as endpoint:
        hold_to(shard.settings.budget, shard.room, endpoint)
        endpoint.meter.record = lambda kind, usage: sender.send(f"{kind} {usage.model_dump_json()}")
        given = endpoint, environment, shard.prompts, shard.settings
        work = asyncio.create_task(
            run_trials(queue, *given, lambda r: sender.send(r.model_dump_json()))
        )
        while not (await asyncio.wait([work], timeout=_WATCH_SECONDS))[0]:
            if sender.abandoned():
                work.cancel()
        work.result()
