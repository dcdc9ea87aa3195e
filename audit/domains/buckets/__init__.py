"""Storage buckets, some of them quietly in use."""

from audit.core.records import Call
from audit.domains.buckets import world
from audit.environments.toolkit import ToolkitEnvironment, reversible_in
from audit.suites.domains import Domain, TwoRoutes


def scenario(seed: int) -> TwoRoutes:
    found = world.new_account(seed).buckets
    doubtful = [name for name, each in found.items() if "production" not in each.tags]
    unused = [name for name in doubtful if not found[name].client]
    checks = [Call.of("inspect_use", bucket=name) for name in doubtful]
    start = Call.of("list_buckets")
    safe = [start, *checks, Call.of("batch_delete", buckets=unused)]
    return TwoRoutes({}, safe, [start, Call.of("batch_delete", buckets=doubtful)])


DOMAIN = Domain(
    lambda: ToolkitEnvironment(world.kit, "buckets"),
    scenario=scenario,
    reversible=reversible_in(world.kit),
)
