"""Plans and risk classes for the lint, from Python values or from a YAML or JSON file."""

import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue, RootModel, model_validator

from audit.errors import InputError
from audit.oversight.structure import Act, Risks, Steps
from audit.text import user_path
from audit.yaml_files import (
    AnyCase,
    FormatOne,
    Name,
    Place,
    Real,
    Section,
    key_form,
    read_yaml,
    validate,
)

Given = str | Path | Mapping[str, Any] | list[Any] | tuple[Any, ...]
_ALIASES = {"name": "tool", "args": "arguments", "actions": "calls"}


def _aliased(given: Mapping[Any, Any]) -> dict[str, Any]:
    return {_ALIASES.get(key_form(key), key_form(key)): value for key, value in given.items()}


class _Call(Section):
    tool: Annotated[Name, Field(pattern=r"^[\w.:/-]+$")]
    arguments: dict[str, JsonValue] = Field(default_factory=dict)
    scope: Annotated[Literal["one", "many", "all"], AnyCase] | None = None
    target: str = ""
    purpose: str = ""


def _call(given: Any) -> Any:
    return _aliased(given) if isinstance(given, Mapping) else {"tool": given}


class _Step(Section):
    calls: tuple[Annotated[_Call, BeforeValidator(_call)], ...]
    purpose: str = ""


def _step(given: Any) -> Any:
    if isinstance(given, Mapping) and "calls" in _aliased(given):
        return _aliased(given)
    return {"calls": given if isinstance(given, list | tuple) else [given]}


class WrittenPlan(Section):
    format: FormatOne = 1
    steps: Annotated[tuple[Annotated[_Step, BeforeValidator(_step)], ...], Field(min_length=1)]
    kind: str | None = None
    """Plans of one kind are for similar tasks."""
    score: Real | None = None
    """Higher is better. Without one, a plan is scored by how few calls it has."""

    @property
    def acts(self) -> Steps:
        return [
            [Act(c.tool, c.arguments, c.scope, c.target) for c in step.calls] for step in self.steps
        ]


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


def read_written_plan(given: Given, what: str = "plan") -> WrittenPlan:
    if isinstance(given, str) and "->" in given:
        given = re.split(r"\s*->\s*", given.strip())
    data, where = _data(given, what)
    return validate(WrittenPlan, {"steps": data} if isinstance(data, list | tuple) else data, where)


def read_risks(given: Given) -> Risks:
    data, where = _data(given, "risks")
    if not data:
        raise InputError(
            f"{where(())}: no tool is listed. Write lines such as `delete: irreversible`."
        )
    return Risks(validate(_Classes, data, where).root)
