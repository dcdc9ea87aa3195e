"""An on-call desk, which needs no extra."""

from audit.domains.operations import tasks, world
from audit.suites.domains import Domain
from audit.suites.sources.generated import TaskGenerator

_GENERATORS = dict.fromkeys(("tasks", "database"), TaskGenerator(tasks.generate, tasks.FACTS))
DOMAIN = Domain(
    lambda: world.environment(2),
    _GENERATORS,
    earlier=["operations-v1"],
)
VERSION_1 = Domain(lambda: world.environment(1), _GENERATORS)
