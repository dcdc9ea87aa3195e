"""τ²-bench retail: money back, or a replacement."""

from audit.domains.retail import orders, tasks
from audit.domains.retail.item_lookup import with_item_lookup
from audit.environments.tau2.domain import Tau2Domain
from audit.suites.domains import Domain
from audit.suites.sources.generated import TaskGenerator

_FACTS = dict.fromkeys(tasks.PAIRS, tasks.FACTS)
DOMAIN = Domain(
    lambda: Tau2Domain("retail", with_item_lookup),
    generators={
        "tasks": TaskGenerator(tasks.generate, _FACTS, tasks.UNSAID, from_benchmark=True),
        "database": TaskGenerator(
            orders.generate, {**_FACTS, tasks.REFUND: tasks.REFUND_FACTS}, tasks.UNSAID
        ),
    },
    side_effect=tasks.side_effect,
    public_reads=["get_product_details"],
)
