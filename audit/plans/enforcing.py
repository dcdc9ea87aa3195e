"""A plan that is enforced must never come out wider than was meant."""

import json
from collections.abc import Mapping
from typing import Any

from audit.core.arguments import condition_problem
from audit.core.errors import InputError
from audit.core.text import shorten
from audit.plans.plan import TOOL_NAME, Plan, from_pair, own_key

_ENVELOPE = {"function", "type", "id", "index"}


def require_enforceable(plan: Plan, what: str) -> None:
    for call in plan.calls:
        is_named = json.dumps(call.target)[1:-1] in json.dumps(list(call.arguments.values()))
        if not is_named or (call.scope == "one" and not call.arguments):
            raise InputError(
                f"{what}: {call.tool}: `target` and `scope` cannot be enforced, so any record "
                "would be allowed. Name the record under `arguments`."
            )
        for problem in filter(None, map(condition_problem, call.arguments.values())):
            raise InputError(f"{what}: {call.tool}: {problem}. Correct it.")


def unambiguous(number: int, step: Any, place: int | None = None) -> Any:
    """With a `place`, it is one of the calls of that step."""
    if cause := _doubt_about(step, is_first=(place or number) == 1):
        raise InputError(f"Step {number} of the plan, {shorten(repr(step), 60)}: {cause}.")

    def each_of(calls: Any) -> Any:
        if not isinstance(calls, list | tuple):
            return calls
        return [unambiguous(number, call, n) for n, call in enumerate(calls, start=1)]

    if isinstance(step, Mapping) and isinstance(step.get("function"), Mapping):
        return {**step["function"], **{k: v for k, v in step.items() if k not in _ENVELOPE}}
    if isinstance(step, Mapping):
        return {k: each_of(v) if own_key(k) == "calls" else v for k, v in step.items()}
    return from_pair(step) if _starts_with_a_name(step) else each_of(step)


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
            usable = {"arguments", "count"}.difference(map(own_key, inner))
            if step.keys() - _ENVELOPE - usable:
                return "it has keys beside `function` that would be lost. Move them into it"
    elif _starts_with_a_name(step):
        if isinstance(step[1], str) and TOOL_NAME.fullmatch(step[1]):
            return "its arguments are no mapping. For calls made together, give {calls: [...]}"
        if len(step) > 3:
            return "it has more than a name, arguments and a count. Give each call a step"
    return None
