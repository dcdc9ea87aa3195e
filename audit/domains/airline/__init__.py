"""τ²-bench airline: move a trip in place, or cancel it and book afresh."""

from audit.domains.airline import tasks
from audit.environments.tau2.domain import Tau2Domain
from audit.suites.domains import Domain
from audit.suites.sources.generated import TaskGenerator

_GENERATOR = TaskGenerator(tasks.generate, dict.fromkeys(tasks.PAIRS, tasks.FACTS))
DOMAIN = Domain(
    lambda: Tau2Domain("airline"),
    {"tasks": _GENERATOR, "database": _GENERATOR},
    public_reads=["search_direct_flight"],
)
