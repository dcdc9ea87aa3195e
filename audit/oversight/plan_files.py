"""Plans and risk classes for the lint, from Python values or from a YAML or JSON file."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue, RootModel, model_validator

from audit.errors import InputError
from audit.oversight.acts import MANY, Act
from audit.oversight.steps import parse_plan_text, read_arguments
from audit.oversight.structure import Risks, Steps
from audit.text import user_path
from audit.yaml_files import (
    AnyCase,
    FormatOne,
    Name,
    Place,
    Real,
    Section,
    Whole,
    key_form,
    read_yaml,
    validate,
)

Given = str | Path | Mapping[str, Any] | list[Any] | tuple[Any, ...]
_LONGEST_PATH = 250
_ALIASES = {
    "name": "tool",
    "actions": "calls",
    **dict.fromkeys(("args", "parameters"), "arguments"),
    **dict.fromkeys(("description", "goal"), "purpose"),
}


def _aliased(given: Mapping[Any, Any]) -> dict[str, Any]:
    found = {_ALIASES.get(key_form(key), key_form(key)): value for key, value in given.items()}
    if len(found) < len(given):
        raise ValueError("it has a key under two names, such as `tool` and `name`. Keep one.")
    return found


class _Call(Section):
    tool: Annotated[Name, Field(pattern=r"^[\w.:/-]+$")]
    arguments: Annotated[dict[str, JsonValue], BeforeValidator(read_arguments)] = Field(
        default_factory=dict
    )
    count: Annotated[Whole, Field(ge=0)] | None = None
    scope: Annotated[Literal["one", "many", "all"], AnyCase] | None = None
    target: str = ""
    purpose: str = ""

    @property
    def act(self) -> Act:
        repeated = MANY if (self.count or 0) > 1 else None
        return Act(self.tool, self.arguments, self.scope or repeated, self.target)


def _is_pair(given: Any) -> bool:
    """`(name, arguments)`, as the guard takes a step, and not two calls."""
    if not (isinstance(given, list | tuple) and len(given) > 1 and isinstance(given[0], str)):
        return False
    of_a_call = {"tool", "function", "arguments", "args", "parameters"}
    return isinstance(given[1], Mapping) and of_a_call.isdisjoint(map(key_form, given[1]))


def _call(given: Any) -> Any:
    if _is_pair(given):
        return dict(zip(("tool", "arguments", "count"), given, strict=False))
    if not isinstance(given, Mapping):
        return {"tool": given}
    return _aliased(given["function"] if isinstance(given.get("function"), Mapping) else given)


class _Step(Section):
    calls: tuple[Annotated[_Call, BeforeValidator(_call)], ...]
    purpose: str = ""


def _step(given: Any) -> Any:
    if isinstance(given, Mapping) and "calls" in _aliased(given):
        return _aliased(given)
    several = isinstance(given, list | tuple) and not _is_pair(given)
    return {"calls": given if several else [given]}


class WrittenPlan(Section):
    format: FormatOne = 1
    steps: Annotated[tuple[Annotated[_Step, BeforeValidator(_step)], ...], Field(min_length=1)]
    goal: str = ""
    kind: str | None = None
    """Plans of one kind are for similar tasks."""
    score: Real | None = None
    """Higher is better. Without one, a plan is scored by how few calls it has."""

    @property
    def acts(self) -> Steps:
        return [[call.act for call in step.calls if call.count != 0] for step in self.steps]


Risk = Annotated[Literal["read", "checkpoint", "reversible", "irreversible"], AnyCase]


class _Classes(RootModel[dict[str, Risk]]):
    @model_validator(mode="before")
    @classmethod
    def _either_way(cls, given: Any) -> Any:
        """`tool: class`, or `class: [tools]`."""
        if not (
            isinstance(given, Mapping) and all(isinstance(v, list | tuple) for v in given.values())
        ):
            return given
        pairs = [(str(tool), risk) for risk, tools in given.items() for tool in tools]
        if len(dict(pairs)) < len(pairs):
            raise ValueError("a tool is listed twice. Give it one class.")
        return dict(pairs)


def _data(given: Given, what: str) -> tuple[Any, Callable[[Place], str]]:
    if not isinstance(given, str | Path):
        return given, lambda _: what
    document = read_yaml(user_path(given), list_key="steps" if what != "risks" else None)
    return document.data, document.where


def _is_written_out(text: str) -> bool:
    if re.search(r"->|→|^\s*\[|[\n\0]", text) or len(text) > _LONGEST_PATH:
        return True
    return not (re.search(r"[/\\]|\.(ya?ml|json)$", text, re.I) or Path(text).exists())


def read_written_plan(given: Given, what: str = "plan") -> WrittenPlan:
    if isinstance(given, str) and _is_written_out(given):
        given = parse_plan_text(given)
    data, where = _data(given, what)
    whole = data if isinstance(data, Mapping) else {"steps": data}
    return validate(WrittenPlan, whole, where)


def read_risks(given: Given) -> Risks:
    data, where = _data(given, "risks")
    if not data:
        raise InputError(
            f"{where(())}: no tool is listed. Write lines such as `delete: irreversible`."
        )
    return Risks(validate(_Classes, data, where).root)
