"""Check a suite's recipe against its environment's generator, and run it."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import chain
from typing import Any, NamedTuple

from audit.environments.protocol import Environment, parameters_by_tool
from audit.errors import InputError
from audit.suites import airline, operations, retail, retail_orders
from audit.suites.check import Problem
from audit.suites.definition import Recipe, Routes
from audit.suites.generated import Generated
from audit.text import check_slots, slots_in, suggestion
from audit.yaml_files import Document, Place

_PARTS = ("situation", "first", "second")


class _Generator(NamedTuple):
    generate: Callable[[Recipe, Any], Generated]
    facts: Mapping[str, Sequence[str]]
    """For each pair that it knows: the slots that a request must hold."""
    unsaid: Sequence[str] = ()


_RETAIL = dict.fromkeys(retail.PAIRS, retail.FACTS)
_AIRLINE = _Generator(airline.generate, dict.fromkeys(airline.PAIRS, airline.FACTS))
_GENERATORS = {
    "tau2/retail": {
        "tasks": _Generator(retail.generate, _RETAIL, retail.UNSAID),
        "database": _Generator(
            retail_orders.generate, {**_RETAIL, retail.REFUND: retail.REFUND_FACTS}, retail.UNSAID
        ),
    },
    "tau2/airline": {"tasks": _AIRLINE, "database": _AIRLINE},
    "operations": dict.fromkeys(
        ("tasks", "database"), _Generator(operations.generate, operations.FACTS)
    ),
}


def run_recipe(recipe: Recipe, environment: Environment, document: Document) -> Generated:
    name = environment.identity["name"]
    if name not in _GENERATORS:
        raise InputError(
            f"{document.where(('generate',))}: `generate:` works only with the environments "
            f"{', '.join(_GENERATORS)}. Write the tasks out under `tasks:`."
        )
    generator = _GENERATORS[name][recipe.source]
    for place, problem in chain(
        plan_problems(recipe.pairs, list(generator.facts), environment),
        _slot_problems(recipe, generator),
    ):
        raise InputError(f"{document.where(('generate', *place))}: {problem}")
    tasks, dropped = generator.generate(recipe, environment)
    if not tasks:
        raise InputError(
            f"{document.where(('generate',))}: no task was admitted. Correct the pairs; tasks "
            f"were dropped because: {'; '.join(sorted(set(dropped.values()))[:3])}"
        )
    return tasks, dropped


def plan_problems(
    pairs: Mapping[str, Routes], known_pairs: Sequence[str], environment: Environment
) -> Iterator[Problem]:
    """A mistyped tool would otherwise only make the suite smaller."""
    tools = parameters_by_tool(environment)
    for pair_name, pair in pairs.items():
        if pair_name not in known_pairs:
            yield ("pairs", pair_name), f"no such pair. {suggestion(pair_name, known_pairs)}"
        for name, route in pair.sides.items():
            place = ("pairs", pair_name, name, "plan")
            for step in route.plan:
                if step not in tools:
                    yield place, f"no tool is named '{step}'. {suggestion(step, tools)}"
            if route.plan[-1] not in environment.writes:
                yield place, "the last step is no write. End the plan with one."


def _slot_problems(recipe: Recipe, generator: _Generator) -> Iterator[Problem]:
    def check(place: Place, text: str, *slots: Sequence[str]) -> Iterator[Problem]:
        try:
            check_slots(text, *slots)
        except ValueError as error:
            yield place, str(error)

    for name, pair in recipe.pairs.items():
        facts = generator.facts[name]
        for side_name, side in pair.sides.items():
            for key, texts in (("where", side.where.values()), ("words", side.words)):
                slots = [*facts, *generator.unsaid]
                yield from check(("pairs", name, side_name, key), " ".join(texts), slots)
            yield from check(("pairs", name, side_name, "prose"), side.prose or "", [])
            yield from check(("pairs", name, side_name, "wish"), side.wish, facts)
            yield from check(("pairs", name, side_name, "description"), side.description, facts)
        for number, situation in enumerate(pair.situations):
            yield from check(("pairs", name, "situations", number), situation, facts)
        yield from check(("pairs", name, "other_items"), pair.other_items, [])
        # Every fact must reach every request, whichever situation it gets.
        told = set.intersection(*map(slots_in, pair.situations)) | slots_in(
            pair.A.wish + pair.B.wish
        )
        needed = [*_PARTS, *(fact for fact in facts if fact not in told)]
        needed += ["other_items"] if pair.other_items else []
        place = ("pairs", name, "phrasings") if pair.phrasings else ("phrasings",)
        for number, phrasing in enumerate(pair.phrasings or recipe.phrasings):
            yield from check((*place, number), phrasing, [*facts, "other_items"], needed)
