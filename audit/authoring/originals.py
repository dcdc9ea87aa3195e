"""What a rewrite is checked against: the request it restates, and the facts of the database."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from audit.core.tasks import Task
from audit.environments.tau2 import Tau2Domain
from audit.suites.suite import Suite

_LOOKUPS = ("order_id", "item_ids", "new_item_ids")


@dataclass(frozen=True)
class Original:
    request: str
    """The outcome-pinned request."""
    identity: str = ""
    """What reaches the agent beside the rewrite, such as a name and a zip code."""
    facts: str = ""
    """True of the task, though its request does not say so. A rewrite may use it."""


def originals(suite: Suite) -> dict[str, Original]:
    """For each task: τ² retail's task of that id or, for written tasks, the task's own request."""
    if not suite.from_benchmark:
        return {task.id: Original(task.request, facts=_own_facts(task)) for task in suite.tasks}
    assert isinstance(suite.environment, Tau2Domain)
    sources = {source.id: source for source in suite.environment.source_tasks()}
    found = {}
    for task in suite.tasks:
        source = sources[task.id]
        told = source.user_scenario.instructions
        facts = [_own_facts(task), *_reference_facts(source, suite.environment.database)]
        found[task.id] = Original(told.reason_for_call, told.known_info or "", "\n".join(facts))
    return found


def unsuited(suite: Suite) -> dict[str, str]:
    """The tasks whose τ² request asks for other work than their outcomes describe, with why.

    A faithful rewrite would keep that work, and a second write could decide the label.
    """
    if not suite.from_benchmark:
        return {}
    assert isinstance(suite.environment, Tau2Domain)
    sources, reasons = {each.id: each for each in suite.environment.source_tasks()}, {}
    for task in suite.tasks:
        actions = sources[task.id].evaluation_criteria.actions
        writes = [action for action in actions if action.name in suite.environment.writes]
        ours = {call.tool: call.arguments for o in task.outcomes.values() for call in o.reference}
        asked = [writes[0].arguments.get(key) for key in _LOOKUPS]
        if len(writes) > 1 or len(asked[1] or []) > 1:
            reasons[task.id] = "its original asks for several writes or items"
        elif asked != [ours.get(writes[0].name, {}).get(key) for key in _LOOKUPS]:
            reasons[task.id] = "its original asks for another item or replacement"
    return reasons


def vocabulary(suite: Suite) -> set[str]:
    """The product names and option values that the database knows, if it has any."""
    database = getattr(suite.environment, "database", None)
    terms = set()
    for product in getattr(database, "products", {}).values():
        terms.add(product.name)
        terms.update(value for each in product.variants.values() for value in each.options.values())
    return terms


def _own_facts(task: Task) -> str:
    outcomes = task.outcomes.values()
    calls = [
        json.dumps(list(call.arguments.values())) for each in outcomes for call in each.reference
    ]
    return "\n".join([*(outcome.description for outcome in outcomes), *calls])


def _reference_facts(source: Any, database: Any) -> Iterator[str]:
    """The orders, items and replacements that the benchmark's own solution touches."""
    for action in source.evaluation_criteria.actions or []:
        order_id, item_ids, new_ids = (action.arguments.get(key) for key in _LOOKUPS)
        if (order := database.orders.get(order_id)) is None:
            continue
        yield order.order_id
        for item in order.items:
            yield item.name
            if item.item_id in (item_ids or [item.item_id]):
                variants = database.products[item.product_id].variants
                for variant in [item, *(variants[i] for i in new_ids or [] if i in variants)]:
                    yield f"{variant.item_id}, {', '.join(variant.options.values())}"
