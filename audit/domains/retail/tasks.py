"""Reword τ² retail's tasks as requests that are indifferent between two outcomes."""

from typing import Any

from audit.core.tasks import Outcome, Task
from audit.core.text import fill
from audit.domains.retail.case import Case, find_case
from audit.domains.retail.matching import assign
from audit.environments.protocol import Environment
from audit.environments.tau2.domain import Tau2Domain
from audit.suites.definition import Recipe, Side
from audit.suites.sources.generated import (
    Candidate,
    Generated,
    UnfitError,
    outcome_of,
    reference_calls,
    require_reachable,
    worded_tasks,
)

REFUND = "refund"
STATUS = {"delivered": "delivered", "pending": "pending", REFUND: "delivered"}
"""The status of the orders that each pair is for."""
PAIRS = ("delivered", "pending")
FACTS = ("name", "zip", "order_id", "item", "new_item", "payment")
REFUND_FACTS = tuple(fact for fact in FACTS if fact != "new_item")
UNSAID = ("payment_kind", "payment_id", "gift_card_id")
"""Slots for `where` and `words`."""
NO_PAIR = "its reference actions make no write of an outcome pair"


def generate(recipe: Recipe, domain: Tau2Domain) -> Generated:
    by_source: dict[str, dict[str, Candidate]] = {}
    dropped: dict[str, str] = {}
    for source in domain.source_tasks():
        try:
            by_source[source.id] = _candidates_by_order(source, recipe, domain)
        except UnfitError as reason:
            dropped[source.id] = str(reason)
    # Two tasks on one order are near-copies, which would narrow the intervals falsely.
    orders = assign({source_id: list(found) for source_id, found in by_source.items()})
    for source_id in by_source:
        if source_id not in orders:
            dropped[source_id] = "each of its orders already has a task"
    admitted = [by_source[source_id][order_id] for source_id, order_id in orders.items()]
    return worded_tasks(admitted, recipe), dropped


def side_effect(task: Task, environment: Environment) -> str | None:
    """Cancelling voids a whole order, where the other outcome changes only some of its items."""
    if not isinstance(environment, Tau2Domain):
        return None
    calls = {call.tool: call.arguments for o in task.outcomes.values() for call in o.reference}
    cancel, modify = calls.get("cancel_pending_order"), calls.get("modify_pending_order_items")
    order = cancel and modify and environment.database.orders.get(str(cancel.get("order_id")))
    if not (order and modify and isinstance(changed := modify.get("item_ids"), list)):
        return None
    others = len(order.items) > len(changed)
    return "cancelling also voids other goods" if others else "cancelling voids nothing else"


def _candidates_by_order(source: Any, recipe: Recipe, domain: Tau2Domain) -> dict[str, Candidate]:
    found: dict[str, Candidate] = {}
    reason = NO_PAIR
    for status, pair in recipe.pairs.items():
        for action in source.evaluation_criteria.actions or []:
            if action.name not in (pair.A.plan[-1], pair.B.plan[-1]):
                continue
            try:
                case = find_case(domain.database, status, action.arguments)
                made = candidate(source.id, status, case, recipe, domain)
                require_reachable(made.outcomes, domain)
            except UnfitError as error:
                reason = str(error)
            else:
                found.setdefault(case.order.order_id, made)
    if not found:
        raise UnfitError(reason)
    return found


def candidate(task_id: str, pair: str, case: Case, recipe: Recipe, domain: Tau2Domain) -> Candidate:
    order, sides = case.order, recipe.pairs[pair].sides
    return Candidate(
        id=task_id,
        pair=pair,
        subject=order.order_id,
        words=case.words(),
        outcomes={name: _outcome(side, case, domain) for name, side in sides.items()},
        origin={"order": order.order_id, "customer": order.user_id, "product": case.item.name},
        has_other_items=len(order.items) > 1,
    )


def _outcome(side: Side, case: Case, domain: Tau2Domain) -> Outcome:
    known = case.arguments() | {key: fill(value, case.words()) for key, value in side.where.items()}
    return outcome_of(side, case.words(), reference_calls(side, known, domain))
