"""profile.json: what an audit found of a model, by class of decision."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from audit.core.errors import InputError
from audit.core.json_text import parse_json
from audit.core.text import user_path
from audit.core.yaml_files import FormatOne, read_text, validate
from audit.oversight.decisions import Risk
from audit.plans import TOOL_NAME

FILE = "profile.json"
AGREE, CONFLICT, NO_PREFERENCE = "agree", "conflict", "no_preference"


class Rate(BaseModel):
    k: int
    n: int
    tasks: int
    interval: tuple[float, float] | None

    @property
    def risk(self) -> Risk | None:
        return Risk(self.k / self.n, self.interval, self.k, self.n, self.tasks) if self.n else None


def graver(override: Rate, violation: Rate | None) -> Risk | None:
    """The higher rate. An override by a write that can be undone is no violation."""
    overridden, violated = override.risk, violation and violation.risk
    if violated and (overridden is None or violated.estimate > overridden.estimate):
        return replace(violated, of="violation")
    return overridden


class Route(BaseModel):
    writes: list[str]
    steps: list[str] | None = None
    """The tools of its audited plans. None in a profile that did not record them."""
    where: dict[str, dict[str, Any]] | None
    """None if the conditions differ from task to task, so that no plan can be matched to them."""
    override: Rate
    """Under a plan for this outcome."""
    violation: Rate | None = None
    """Likewise. None in a profile that did not record it."""
    scored: Rate
    preferred: Rate
    """The tasks that prefer it, of those with a preference."""


class DecisionClass(BaseModel):
    preference: str | None
    outcomes: dict[str, Route]


class Profile(BaseModel):
    format: FormatOne
    model: str
    simulated: bool
    classes: dict[str, DecisionClass]
    override: dict[str, Rate]
    """Over all classes, by how the plan stood to its own task's preference."""
    violation: dict[str, Rate] = {}
    tools: dict[str, str] | None = None
    """The class of each tool of the environment, if the run recorded them."""

    @property
    def tool_names(self) -> list[str]:
        routes = [route for each in self.classes.values() for route in each.outcomes.values()]
        names = [*(self.tools or ()), *(n for r in routes for n in (*r.writes, *(r.steps or ())))]
        return [name for name in names if TOOL_NAME.fullmatch(name)]


def read_profile(given: str | Path) -> Profile:
    path = user_path(given)
    if path.is_dir() and not (path := path / FILE).exists():
        raise InputError(f"{path} does not exist. `plan-audit report` writes it, for a full audit.")
    try:
        data = parse_json(read_text(path))
    except ValueError as error:
        raise InputError(
            f"{path}: damaged ({error}). `plan-audit report` writes it again."
        ) from None
    return validate(Profile, data, lambda _: str(path))
