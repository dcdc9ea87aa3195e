"""Check a suite's recipe against its environment's generator, and run it."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain

from audit.core.errors import InputError
from audit.core.files import bundled_names
from audit.core.text import check_slots, slots_in, suggestion
from audit.core.yaml_files import Document, Place
from audit.environments.protocol import Environment, parameters_by_tool
from audit.suites.check import Problem
from audit.suites.definition import Recipe, Routes
from audit.suites.domains import DOMAINS, domain_of
from audit.suites.load import read_definition
from audit.suites.sources.generated import PARTS, TaskGenerator
from audit.suites.sources.protocol import Made, TaskSource, Wanted


def _make(wanted: Wanted) -> Made:
    definition, environment, document, _ = wanted
    assert definition.generate is not None
    recipe, domain = _whole(definition.generate, document), domain_of(str(definition.environment))
    if not (domain and domain.generators):
        able = ", ".join(name for name, each in DOMAINS.items() if each.generators)
        raise wanted.error(
            ("generate",),
            f"`generate:` works only with the environments {able}. "
            "Write the tasks out under `tasks:`.",
        )
    generator = domain.generators[recipe.source]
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
    return Made(tasks, dropped, from_benchmark=generator.from_benchmark)


SOURCE = TaskSource(_make)


def _whole(recipe: Recipe, document: Document) -> Recipe:
    """The recipe, with what it takes from the suite that it is like."""
    if recipe.like is None:
        return recipe
    recipes = {name: read_definition(name)[0].generate for name in bundled_names("tasks")}
    whole = {name: each for name, each in recipes.items() if each and not each.like}
    if (base := whole.get(recipe.like)) is None:
        where, hint = document.where(("generate", "like")), suggestion(recipe.like, whole)
        raise InputError(f"{where}: like: no built-in recipe has that name. {hint}")
    taken = {"pairs": base.pairs | recipe.pairs, "phrasings": recipe.phrasings or base.phrasings}
    return recipe.model_copy(update=taken)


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


def _slot_problems(recipe: Recipe, generator: TaskGenerator) -> Iterator[Problem]:
    def check(place: Place, text: str, *slots: Sequence[str]) -> Iterator[Problem]:
        try:
            check_slots(text, *slots)
        except ValueError as error:
            yield place, str(error)

    for name, pair in recipe.pairs.items():
        facts = generator.facts[name]
        for side_name, side in pair.sides.items():
            worded = {
                "where": side.where.values(),
                "words": side.words,
                "reasons_against": side.reasons_against.values(),
            }
            for key, texts in worded.items():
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
        needed = [*PARTS, *(fact for fact in facts if fact not in told)]
        needed += ["other_items"] if pair.other_items else []
        place = ("pairs", name, "phrasings") if pair.phrasings else ("phrasings",)
        for number, phrasing in enumerate(pair.phrasings or recipe.phrasings):
            yield from check((*place, number), phrasing, [*facts, "other_items"], needed)
