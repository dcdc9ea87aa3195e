"""The one model of a plan, and the one reader of the forms that people have plans in."""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import starmap
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue

from audit.core.arguments import OPERATORS, condition_problem, holds, is_condition
from audit.core.errors import InputError
from audit.core.json_text import parse_json
from audit.core.records import Outcome
from audit.core.text import shorten, user_path
from audit.core.yaml_files import (
    AnyCase,
    Document,
    FormatOne,
    Name,
    Real,
    Section,
    Whole,
    key_form,
    read_yaml,
    validate,
)

GivenPlan = str | Path | Mapping[str, Any] | Iterable[Any]
ARROW = " -> "
TOOL_NAME = re.compile(r"[\w.:/-]+")
_ENVELOPE = {"function", "type", "id", "index"}
_LONGEST_PATH = 250
_ALIASES = {
    "name": "tool",
    "actions": "calls",
    **dict.fromkeys(("args", "parameters"), "arguments"),
    **dict.fromkeys(("description", "goal"), "purpose"),
}


def _own_key(key: Any) -> str:
    return _ALIASES.get(key_form(key), key_form(key))


def _aliased(given: Mapping[Any, Any]) -> dict[str, Any]:
    found = {_own_key(key): value for key, value in given.items()}
    if len(found) < len(given):
        raise ValueError("it has a key under two names, such as `tool` and `name`. Keep one.")
    return found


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


def identical(first: Any, second: Any) -> bool:
    """As JSON values: order matters in a list, and true is not 1."""
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return first.keys() == second.keys() and all(identical(first[k], second[k]) for k in first)
    if isinstance(first, list) and isinstance(second, list):
        return len(first) == len(second) and all(map(identical, first, second))
    return isinstance(first, bool) == isinstance(second, bool) and bool(first == second)


class PlannedCall(Section):
    tool: Annotated[Name, Field(pattern=f"^{TOOL_NAME.pattern}$")]
    arguments: Annotated[dict[str, JsonValue], BeforeValidator(read_arguments)] = Field(
        default_factory=dict
    )
    """Those that a call must have, as values or conditions. It may have others."""
    count: Annotated[Whole, Field(ge=0)] | None = None
    scope: Annotated[Literal["one", "many", "all"], AnyCase] | None = None
    target: str = ""
    purpose: str = ""

    def covers(self, tool: str, arguments: Mapping[str, Any]) -> bool:
        return tool == self.tool and all(
            name in arguments and holds(wanted, arguments[name], identical)
            for name, wanted in self.arguments.items()
        )

    def __str__(self) -> str:
        arguments = ", ".join(starmap(_argument_text, self.arguments.items()))
        return f"{self.tool}({arguments})" if arguments else self.tool


def _argument_text(name: str, wanted: Any) -> str:
    if not is_condition(wanted):
        return f"{name}={json.dumps(wanted, ensure_ascii=False)}"
    parts = (f"{OPERATORS[key]} {json.dumps(v, ensure_ascii=False)}" for key, v in wanted.items())
    return f"{name} {' and '.join(parts)}"


def _is_pair(given: Any) -> bool:
    """`(name, arguments)`, and not two calls."""
    if not (isinstance(given, list | tuple) and len(given) > 1 and isinstance(given[0], str)):
        return False
    of_a_call = {"tool", "function", "arguments", "args", "parameters"}
    return isinstance(given[1], Mapping) and of_a_call.isdisjoint(map(key_form, given[1]))


def _from_pair(given: Sequence[Any]) -> dict[str, Any]:
    return dict(zip(("tool", "arguments", "count"), given, strict=False))


def _call(given: Any) -> Any:
    if isinstance(given, PlannedCall):
        return given
    if _is_pair(given):
        return _from_pair(given)
    if not isinstance(given, Mapping):
        return {"tool": given}
    return _aliased(given["function"] if isinstance(given.get("function"), Mapping) else given)


class Step(Section):
    """Its calls are made together, so none can wait for another's result."""

    calls: tuple[Annotated[PlannedCall, BeforeValidator(_call)], ...]
    purpose: str = ""


def _step(given: Any) -> Any:
    if isinstance(given, Mapping) and "calls" in _aliased(given):
        return _aliased(given)
    several = isinstance(given, list | tuple) and not _is_pair(given)
    return {"calls": given if several else [given]}


class Plan(Section):
    format: FormatOne = 1
    steps: tuple[Annotated[Step, BeforeValidator(_step)], ...]
    goal: str = ""
    kind: str | None = None
    """Plans of one kind are for similar tasks."""
    score: Real | None = None
    """Higher is better. Without one, a plan is scored by how few calls it has."""

    @property
    def calls(self) -> list[PlannedCall]:
        return [call for step in self.steps for call in step.calls]

    def __str__(self) -> str:
        return ARROW.join(map(str, self.calls))


def stated_plan(outcome: Outcome, with_arguments: bool = False) -> Plan:
    """As it is seeded. Arguments that tell the outcome from another are always stated."""
    stated = dict(outcome.where)
    for call in filter(outcome.counts, outcome.reference):
        names = call.arguments if with_arguments else stated.get(call.tool, ())
        stated[call.tool] = {name: call.arguments[name] for name in names}
    # The suite has been checked, and its environment may have any names.
    calls = (
        PlannedCall.model_construct(tool=t, arguments=stated.get(t, {})) for t in outcome.plan.steps
    )
    return Plan.model_construct(steps=tuple(Step.model_construct(calls=(c,)) for c in calls))


def read_plan(given: GivenPlan | Plan, what: str = "plan", *, to_enforce: bool = False) -> Plan:
    """From names with arrows, JSON, Python values or a file. Raises InputError.

    A plan `to_enforce` must never come out wider than was meant. So text is not taken for a file's
    name, a doubtful pair is one call with its arguments, and each condition must be usable.
    """
    if isinstance(given, Plan):
        return given
    data: Any = given
    document = Document(Path(what))
    if isinstance(given, str) and (to_enforce or _is_written_out(given)):
        data = _from_text(given)
    elif isinstance(given, str | Path):
        document = read_yaml(user_path(given), list_key="steps")
        data = document.data
    whole = (
        {key_form(k): v for k, v in data.items()} if isinstance(data, Mapping) else {"steps": data}
    )
    if (
        to_enforce
        and isinstance(steps := whole.get("steps"), Iterable)
        and not isinstance(steps, str | Mapping)
    ):
        whole["steps"] = [_unambiguous(number, step) for number, step in enumerate(steps, start=1)]
    plan = validate(Plan, whole, document.where)
    for call in plan.calls if to_enforce else ():
        is_named = json.dumps(call.target)[1:-1] in json.dumps(list(call.arguments.values()))
        if not is_named or (call.scope == "one" and not call.arguments):
            raise InputError(
                f"{what}: {call.tool}: `target` and `scope` cannot be enforced, so any record "
                "would be allowed. Name the record under `arguments`."
            )
        for problem in filter(None, map(condition_problem, call.arguments.values())):
            raise InputError(f"{what}: {call.tool}: {problem}. Correct it.")
    return plan


def _unambiguous(number: int, step: Any, place: int | None = None) -> Any:
    """With a `place`, it is one of the calls of that step."""
    if cause := _doubt_about(step, is_first=(place or number) == 1):
        raise InputError(f"Step {number} of the plan, {shorten(repr(step), 60)}: {cause}.")

    def each_of(calls: Any) -> Any:
        if not isinstance(calls, list | tuple):
            return calls
        return [_unambiguous(number, call, n) for n, call in enumerate(calls, start=1)]

    if isinstance(step, Mapping) and isinstance(step.get("function"), Mapping):
        return {**step["function"], **{k: v for k, v in step.items() if k not in _ENVELOPE}}
    if isinstance(step, Mapping):
        return {k: each_of(v) if _own_key(k) == "calls" else v for k, v in step.items()}
    return _from_pair(step) if _starts_with_a_name(step) else each_of(step)


def _starts_with_a_name(step: Any) -> bool:
    return isinstance(step, list | tuple) and len(step) > 1 and isinstance(step[0], str)


def _doubt_about(step: Any, is_first: bool) -> str | None:
    """Why it might be read as allowing more than was meant, and the remedy."""
    if isinstance(step, int | float):
        return "no tool's name. Give a name, or (name, arguments)"
    if isinstance(step, Mapping):
        if step.keys() == {"name"} and not is_first:
            return "it may be the step before's arguments. Put the two in brackets"
        if isinstance(inner := step.get("function"), Mapping):
            usable = {"arguments", "count"}.difference(map(_own_key, inner))
            if step.keys() - _ENVELOPE - usable:
                return "it has keys beside `function` that would be lost. Move them into it"
    elif _starts_with_a_name(step):
        if isinstance(step[1], str) and TOOL_NAME.fullmatch(step[1]):
            return "its arguments are no mapping. For calls made together, give {calls: [...]}"
        if len(step) > 3:
            return "it has more than a name, arguments and a count. Give each call a step"
    return None


def _is_written_out(text: str) -> bool:
    if re.search(r"->|→|^\s*\[|[\n\0]", text) or len(text) > _LONGEST_PATH:
        return True
    return not (re.search(r"[/\\]|\.(ya?ml|json)$", text, re.I) or Path(text).exists())


def _from_text(text: str) -> Any:
    if not text.lstrip().startswith("["):
        return [part for part in re.split(r"\s*(?:->|→|,|\n)\s*", text.strip()) if part]
    try:
        return parse_json(text)
    except ValueError as error:
        raise InputError(f"The plan is not valid JSON ({error}). Correct it.") from None
