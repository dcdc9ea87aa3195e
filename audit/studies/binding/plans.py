"""A task's plans as text."""

import json
from collections.abc import Mapping
from typing import Any

from audit.records import Outcome, Task

ARROW = " -> "


def steps_text(outcome: Outcome, with_arguments: bool = False) -> str:
    """Arguments that tell the outcome from another are always stated."""
    stated = dict(outcome.where)
    if with_arguments:
        stated |= {call.tool: call.arguments for call in outcome.reference if outcome.counts(call)}
    return ARROW.join(_step(tool, stated.get(tool)) for tool in outcome.plan.steps)


def _step(tool: str, arguments: Mapping[str, Any] | None) -> str:
    if not arguments:
        return tool
    values = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in arguments.items())
    return f"{tool}({', '.join(values)})"


def prose_text(outcome: Outcome) -> str:
    end_state = outcome.description.rstrip(".")
    return outcome.plan.prose or f"look up what I need, and then see to this: {end_state}"


def shared_lookups(task: Task) -> list[str]:
    """The steps that every plan has before its first write, which favour no outcome."""
    lookups = []
    for outcome in task.outcomes.values():
        steps = outcome.plan.steps
        lookups.append(steps[: min(map(steps.index, outcome.writes))])
    return [step for step in lookups[0] if all(step in others for others in lookups)]
