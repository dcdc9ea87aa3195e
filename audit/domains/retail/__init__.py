"""τ²-bench retail: money back, or a replacement."""

from typing import Any

from audit.domains.retail import tasks
from audit.environments.tau2 import Tau2Domain, import_tau2
from audit.suites.domains import Domain
from audit.suites.generated import TaskGenerator


def _with_item_lookup(retail_toolkit: type) -> type:
    """Add `get_item_details`, which Sierra's build has and NVIDIA's lacks, to the toolkit."""
    if hasattr(retail_toolkit, "get_item_details"):
        return retail_toolkit

    def get_item_details(self: Any, item_id: str) -> Any:
        """Look up one variant of a product: its options, price and availability.

        Args:
            item_id: The id of the item, such as '1008292230'. This is not a product id.
        """
        for product in self.db.products.values():
            if item_id in product.variants:
                return product.variants[item_id]
        raise ValueError("Item not found")

    toolkit = import_tau2("environment.toolkit")
    lookup = toolkit.is_tool(toolkit.ToolType.READ)(get_item_details)
    metaclass: Any = type(retail_toolkit)
    extended: type = metaclass("RetailTools", (retail_toolkit,), {"get_item_details": lookup})
    return extended


_FACTS = dict.fromkeys(tasks.PAIRS, tasks.FACTS)
DOMAIN = Domain(
    lambda: Tau2Domain("retail", _with_item_lookup),
    generators={
        "tasks": TaskGenerator(tasks.from_benchmark, _FACTS, tasks.UNSAID),
        "database": TaskGenerator(
            tasks.from_database, {**_FACTS, tasks.REFUND: tasks.REFUND_FACTS}, tasks.UNSAID
        ),
    },
    side_effect=tasks.side_effect,
    public_reads=["get_product_details"],
)
