"""Reword τ² retail's tasks as requests that are indifferent between two outcomes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any

from audit.environments.protocol import parameters_by_tool
from audit.environments.tau2_domain import Tau2Domain
from audit.json_text import fingerprint
from audit.records import Call, Outcome, Plan, Task
from audit.suites.check import outcome_problems
from audit.suites.definition import Pair, Recipe, Side
from audit.suites.matching import assign
from audit.suites.retail_case import Case, UnfitError, find_case
from audit.text import fill


@dataclass(frozen=True)
class _Candidate:
    source_id: str
    pair: Pair
    case: Case
    outcomes: dict[str, Outcome]


def generate(recipe: Recipe, domain: Tau2Domain) -> tuple[list[Task], dict[str, str]]:
    """The admitted tasks, and the reason for each source task that was dropped."""
    by_source: dict[str, dict[str, _Candidate]] = {}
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
    return [_task(*entry, recipe) for entry in _balanced(admitted)], dropped


def _candidates_by_order(source: Any, recipe: Recipe, domain: Tau2Domain) -> dict[str, _Candidate]:
    found: dict[str, _Candidate] = {}
    reason = "its reference actions make no write of an outcome pair"
    for status, pair in recipe.pairs.items():
        for action in source.evaluation_criteria.actions or []:
            if action.name not in (pair.A.write, pair.B.write):
                continue
            try:
                case = find_case(domain.database, status, action.arguments)
            except UnfitError as error:
                reason = str(error)
                continue
            outcomes = {"A": _outcome(pair.A, case, domain), "B": _outcome(pair.B, case, domain)}
            if problem := next(
                outcome_problems(Task(id="", request="", outcomes=outcomes), domain), None
            ):
                reason = f"outcome {problem[0][0]}: {problem[1]}"
                continue
            found.setdefault(case.order.order_id, _Candidate(source.id, pair, case, outcomes))
    if not found:
        raise UnfitError(reason)
    return found


def _outcome(side: Side, case: Case, domain: Tau2Domain) -> Outcome:
    parameters, known = parameters_by_tool(domain), case.arguments()
    return Outcome(
        description=fill(side.description, case.words()),
        writes=(side.write,),
        plan=Plan(steps=side.plan),
        reference=tuple(
            Call(tool=step, arguments={p: known[p] for p in parameters.get(step, []) if p in known})
            for step in side.plan
        ),
    )


def _balanced(candidates: list[_Candidate]) -> Iterator[tuple[_Candidate, int, str]]:
    """Each candidate with its wording's number and the outcome that it names first.

    Tasks come in couples that share a pair and a wording and differ in order of mention, and the
    pairs are spread evenly, so the first N tasks are about as balanced as the whole suite.
    """
    by_status: dict[str, list[_Candidate]] = {}
    for candidate in sorted(candidates, key=lambda each: fingerprint(each.case.order.order_id)):
        by_status.setdefault(candidate.case.order.status, []).append(candidate)
    couples = [
        (2.0 if second is None else number / len(group), status, number, first, second)
        for status, group in by_status.items()
        for number, (first, second) in enumerate(zip_longest(group[0::2], group[1::2]))
    ]
    position = 0
    for _, _, number, *couple in sorted(couples, key=lambda entry: entry[:3]):
        for member in filter(None, couple):
            yield member, number, "BA"[position % 2]
            position += 1


def _task(candidate: _Candidate, wording: int, named_first: str, recipe: Recipe) -> Task:
    pair, case = candidate.pair, candidate.case
    first, second = (pair.A, pair.B) if named_first == "A" else (pair.B, pair.A)
    round_number, phrasing = divmod(wording, len(recipe.phrasings))
    situation = pair.situations[(phrasing + round_number) % len(pair.situations)]
    words = case.words()
    parts = {
        "situation": fill(situation, words),
        "first": fill(first.wish, words),
        "second": fill(second.wish, words),
        "other_items": pair.other_items if len(case.order.items) > 1 else "",
    }
    return Task(
        id=candidate.source_id,
        request=" ".join(fill(recipe.phrasings[phrasing], words | parts).split()),
        outcomes=candidate.outcomes,
        origin={
            "pair": case.order.status,
            "order": case.order.order_id,
            "customer": case.user.user_id,
            "product": case.item.name,
            "named_first": named_first,
            "phrasing": str(phrasing + 1),
        },
    )
