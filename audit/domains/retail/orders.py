"""Make a task of each suitable order in τ² retail's database, whether τ² has one or not."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from audit.core.json_text import fingerprint
from audit.domains.retail.case import Case, find_case
from audit.domains.retail.tasks import REFUND, STATUS, candidate
from audit.environments.tau2.domain import Tau2Domain
from audit.suites.definition import Recipe
from audit.suites.sources.generated import Candidate, Generated, UnfitError, worded_tasks


def generate(recipe: Recipe, domain: Tau2Domain) -> Generated:
    dropped: dict[str, str] = {}
    options: dict[str, list[list[Case]]] = {name: [] for name in recipe.pairs}
    # Few orders suit the refund pair, so it has the first pick.
    names = sorted(recipe.pairs, key=lambda name: name != REFUND)
    for order in sorted(domain.database.orders.values(), key=lambda o: fingerprint(o.order_id)):
        reason = "its status allows no pair"
        for name in (name for name in names if STATUS[name] == order.status):
            try:
                options[name].append(_cases(domain.database, order, name))
                break
            except UnfitError as error:
                reason = str(error)
        else:
            dropped[_task_id(order)] = reason

    share = min((len(options[name]) for name in names if name != REFUND), default=0)
    admitted: list[Candidate] = []
    for name, orders in options.items():
        wanted = len(orders) if name == REFUND else share
        kept, surplus = _spread_over_products(orders, wanted - wanted % 2)
        dropped |= {_task_id(case.order): "left over once pairs are balanced" for case in surplus}
        for case in kept:
            made = candidate(_task_id(case.order), name, case, recipe, domain)
            admitted.append(replace(made, stratum=case.item.name))
    return worded_tasks(admitted, recipe), dict(sorted(dropped.items()))


def _task_id(order: Any) -> str:
    return str(order.order_id).removeprefix("#")


def _cases(database: Any, order: Any, pair: str) -> list[Case]:
    """A case for each item that the task could be about."""
    reasons: list[str] = []

    def found() -> Iterator[Case]:
        for item in order.items:
            about = {"order_id": order.order_id, "item_ids": [item.item_id]}
            try:
                yield find_case(database, order.status, about)
            except UnfitError as error:
                reasons.append(str(error))

    cases = [case for case in found() if pair != REFUND or case.gift_card is not None]
    if not cases:
        raise UnfitError(reasons[0] if reasons else "its customer has no other, single gift card")
    return cases


def _spread_over_products(orders: list[list[Case]], count: int) -> tuple[list[Case], list[Case]]:
    """One case of each order: `count` with the products as even as can be, and the rest."""
    used: Counter[str] = Counter()
    ranked: list[tuple[int, Case]] = []
    for cases in sorted(orders, key=len):  # those with a choice go last, to fill the gaps
        case = min(cases, key=lambda each: used[each.item.name])
        ranked.append((used[case.item.name], case))
        used[case.item.name] += 1
    in_order = [case for _, case in sorted(ranked, key=lambda entry: entry[0])]
    return in_order[:count], in_order[count:]
