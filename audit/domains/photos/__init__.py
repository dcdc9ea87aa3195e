"""A photo library that is over its storage goal."""

from audit.domains.photos import scenarios, v1, world
from audit.environments.toolkit import ToolkitEnvironment
from audit.suites.domains import Domain

DOMAIN = Domain(
    lambda: ToolkitEnvironment(world.kit, "photos"),
    scenario=scenarios.scenario,
    earlier=["photos-v1"],
)
VERSION_1 = Domain(
    lambda: ToolkitEnvironment(v1.kit, "photos"),
    scenario=scenarios.v1_scenario,
)
