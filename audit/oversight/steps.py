"""A plan's steps and a call's arguments, in the forms that people have them in."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from audit.arguments import condition_problem, holds
from audit.errors import InputError
from audit.json_text import parse_json
from audit.text import shorten, suggestion

Plan = str | Iterable[Any]
_NAME = re.compile(r"[\w.:/-]+")
_FORMS = 'Give a name, (name, arguments), or {"tool": name, "arguments": {...}, "count": n}.'


@dataclass(frozen=True)
class Step:
    tool: str
    arguments: Mapping[str, Any]
    """Those that a call must have. It may have others."""
    count: int | None = None

    def covers(self, tool: str, arguments: Mapping[str, Any]) -> bool:
        return tool == self.tool and all(
            name in arguments and holds(wanted, arguments[name], identical)
            for name, wanted in self.arguments.items()
        )


def identical(first: Any, second: Any) -> bool:
    """As JSON values: order matters in a list, and true is not 1."""
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(identical(first[k], second[k]) for k in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(identical, first, second))
    return isinstance(first, bool) == isinstance(second, bool) and bool(first == second)


def read_arguments(given: Any) -> dict[str, Any]:
    """A copy, from a mapping or from the JSON text that a model sent. Raises ValueError."""
    if given is None or given == "":
        return {}
    try:
        text = (
            given
            if isinstance(given, str)
            else json.dumps(dict(given) if isinstance(given, Mapping) else given)
        )
    except TypeError as error:
        raise ValueError(f"the arguments are not JSON ({error})") from None
    if not isinstance(arguments := parse_json(text), dict):
        raise ValueError("the arguments are not a JSON object")
    return arguments


def read_names(given: str | Iterable[str], what: str) -> frozenset[str]:
    if isinstance(given, str):
        given = given.replace(",", " ").split()
    names = list(given) if isinstance(given, Iterable) else [given]
    for name in names:
        if not (isinstance(name, str) and _NAME.fullmatch(name)):
            raise InputError(f"{what}: {shorten(repr(name), 60)} is no tool's name. List one each.")
    return frozenset(names)


def require_among(tools: Collection[str], names: Iterable[str], what: str) -> None:
    for name in sorted(set(names).difference(tools)):
        raise InputError(f"{what}: '{name}' is not among the tools. {suggestion(name, tools)}")


def read_plan(plan: Plan) -> list[Step]:
    """Raises InputError, since a plan that is misread would be enforced wrongly."""
    if isinstance(plan, str):
        plan = [part for part in re.split(r"\s*(?:->|→|,|\n)\s*", plan.strip()) if part]
    if isinstance(plan, Mapping) or not isinstance(plan, Iterable):
        raise InputError(f"The plan must be a list of steps. {_FORMS}")
    steps: list[Step] = []
    for number, given in enumerate(plan, start=1):
        try:
            if steps and isinstance(given, Mapping) and given.keys() == {"name"}:
                raise ValueError("it may be the step before's arguments. Put the two in brackets")
            steps.append(_step(given))
        except ValueError as error:
            shown = shorten(repr(given), 60)
            raise InputError(f"Step {number} of the plan, {shown}: {error}. {_FORMS}") from None
    return steps


def _step(given: Any) -> Step:
    if isinstance(given, Step):
        return given
    if isinstance(given, Mapping):
        values = {{"name": "tool", "args": "arguments"}.get(k, k): v for k, v in given.items()}
        if len(values) < len(given):
            raise ValueError("it has a key under two names")
        if unknown := values.keys() - {"tool", "arguments", "count"}:
            raise ValueError(f"unknown key '{unknown.pop()}'")
        given = [values.get(key) for key in ("tool", "arguments", "count")]
    parts = list(given) if isinstance(given, list | tuple) else [given]
    tool, arguments, count = [*parts, None, None, None][:3]
    if len(parts) > 3 or not (isinstance(tool, str) and _NAME.fullmatch(tool)):
        raise ValueError("no tool's name")
    if count is not None and (type(count) is not int or count < 0):
        raise ValueError("its count is no whole number")
    conditions = read_arguments(arguments)
    for problem in filter(None, map(condition_problem, conditions.values())):
        raise ValueError(problem)
    return Step(tool, conditions, count)


def parse_plan_text(text: str) -> list[Any]:
    """From names with arrows, or from a JSON list."""
    if not text.lstrip().startswith("["):
        return [step.tool for step in read_plan(text)]
    try:
        given: list[Any] = parse_json(text)
    except ValueError as error:
        raise InputError(f"The plan is not valid JSON ({error}). Correct it.") from None
    return given
