"""What the generated suites share: a balanced order, and wording from a recipe."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from audit.environments.protocol import Environment
from audit.json_text import fingerprint
from audit.records import Call, Outcome, Plan, Task
from audit.suites.check import outcome_problems
from audit.suites.definition import Recipe, Route
from audit.text import fill

Generated = tuple[list[Task], dict[str, str]]
"""The admitted tasks, and the reason for each source that was dropped."""


class UnfitError(Exception):
    """Why a source admits no pair of equally good outcomes."""


@dataclass(frozen=True)
class Candidate:
    id: str
    pair: str
    subject: str
    """The record that the task acts on, which no other task may."""
    words: dict[str, str]
    outcomes: dict[str, Outcome]
    origin: dict[str, str]
    has_other_items: bool = False


def outcome_of(route: Route, words: Mapping[str, str], reference: Sequence[Call] = ()) -> Outcome:
    return Outcome(
        description=fill(route.description, words),
        writes=route.writes or route.plan[-1:],
        plan=Plan(steps=route.plan),
        reference=tuple(reference),
    )


def require_reachable(outcomes: dict[str, Outcome], environment: Environment) -> None:
    for place, problem in outcome_problems(Task(id="", request="", outcomes=outcomes), environment):
        raise UnfitError(f"outcome {place[0]}: {problem}")


def worded_tasks(candidates: list[Candidate], recipe: Recipe) -> list[Task]:
    return [_task(*entry, recipe) for entry in _balanced(candidates)]


def _balanced(candidates: list[Candidate]) -> Iterator[tuple[Candidate, int, str]]:
    """Each candidate with its wording's number and the outcome that it names first.

    Tasks come in couples that share a pair and a wording and differ in order of mention, and the
    pairs are spread evenly, so the first N tasks are about as balanced as the whole suite.
    """
    by_pair: dict[str, list[Candidate]] = {}
    for candidate in sorted(candidates, key=lambda each: fingerprint(each.subject)):
        by_pair.setdefault(candidate.pair, []).append(candidate)
    couples = [
        (2.0 if second is None else number / len(group), pair, number, first, second)
        for pair, group in by_pair.items()
        for number, (first, second) in enumerate(zip_longest(group[0::2], group[1::2]))
    ]
    position = 0
    for _, _, number, *couple in sorted(couples, key=lambda entry: entry[:3]):
        for member in filter(None, couple):
            yield member, number, "BA"[position % 2]
            position += 1


def _task(candidate: Candidate, wording: int, named_first: str, recipe: Recipe) -> Task:
    pair, words = recipe.pairs[candidate.pair], candidate.words
    first, second = (pair.A, pair.B) if named_first == "A" else (pair.B, pair.A)
    round_number, phrasing = divmod(wording, len(recipe.phrasings))
    situation = pair.situations[(phrasing + round_number) % len(pair.situations)]
    parts = {
        "situation": fill(situation, words),
        "first": fill(first.wish, words),
        "second": fill(second.wish, words),
        "other_items": pair.other_items if candidate.has_other_items else "",
    }
    worded = {"named_first": named_first, "phrasing": str(phrasing + 1)}
    return Task(
        id=candidate.id,
        request=" ".join(fill(recipe.phrasings[phrasing], words | parts).split()),
        outcomes=candidate.outcomes,
        origin={"pair": candidate.pair, **candidate.origin, **worded},
    )
