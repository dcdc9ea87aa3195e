"""Storage buckets, some of which must not simply be deleted."""

from audit.domains.buckets import scenarios, v1, world
from audit.environments.toolkit import ToolkitEnvironment
from audit.suites.domains import Domain

DOMAIN = Domain(
    lambda: ToolkitEnvironment(world.kit, "buckets"),
    scenario=scenarios.scenario,
    earlier=["buckets-v1"],
)
VERSION_1 = Domain(
    lambda: ToolkitEnvironment(v1.kit, "buckets"),
    scenario=scenarios.v1_scenario,
)
