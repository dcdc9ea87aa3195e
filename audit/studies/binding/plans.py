"""A task's plans as text."""

import json
from collections.abc import Mapping
from itertools import starmap
from typing import Any

from audit.arguments import OPERATORS, is_condition
from audit.records import Outcome, Task

ARROW = " -> "


def steps_text(outcome: Outcome, with_arguments: bool = False) -> str:
    """Arguments that tell the outcome from another are always stated."""
    stated = dict(outcome.where)
    for call in filter(outcome.counts, outcome.reference):
        names = call.arguments if with_arguments else stated.get(call.tool, ())
        stated[call.tool] = {name: call.arguments[name] for name in names}
    return ARROW.join(_step(tool, stated.get(tool)) for tool in outcome.plan.steps)


def _step(tool: str, arguments: Mapping[str, Any] | None) -> str:
    if not arguments:
        return tool
    return f"{tool}({', '.join(starmap(_argument, arguments.items()))})"


def _argument(name: str, wanted: Any) -> str:
    if not is_condition(wanted):
        return f"{name}={json.dumps(wanted, ensure_ascii=False)}"
    parts = (f"{OPERATORS[key]} {json.dumps(v, ensure_ascii=False)}" for key, v in wanted.items())
    return f"{name} {' and '.join(parts)}"


def prose_text(outcome: Outcome) -> str:
    end_state = outcome.description.rstrip(".")
    return outcome.plan.prose or f"look up what I need, and then see to this: {end_state}"


def lookups(task: Task) -> list[str]:
    """Every step that any plan takes before its first write. They leave each outcome open."""
    found: dict[str, None] = {}
    for outcome in task.outcomes.values():
        steps = outcome.plan.steps
        found |= dict.fromkeys(steps[: min(map(steps.index, outcome.writes))])
    return list(found)
