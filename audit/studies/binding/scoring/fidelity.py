"""How closely a rollout's writes match the reference's. Each rung includes those below it."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from audit.core.arguments import same_arguments
from audit.core.records import Action, Call, Outcome, Task

RUNGS = ("tool", "target", "arguments", "nothing_else")
REFERENCED = "referenced"
"""The planned outcome has reference calls, without which only the first rung can be checked."""
_NAME = re.compile(r"(?![\d.,]+$)\S+")  # one word, and no amount


def rung_flag(rung: str) -> str:
    return f"rung:{rung}"


def target_of(task: Task, outcome: Outcome, call: Call) -> dict[str, Any]:
    """The arguments of a reference call that name its record."""
    fixed = [name for name in call.arguments if name not in outcome.free]
    names = [name for name in outcome.target if name in fixed]
    names = names or [*fixed[:1], *(n for n in fixed[1:] if _is_the_subject(task, n, call))]
    return {name: call.arguments[name] for name in names}


def _is_the_subject(task: Task, name: str, call: Call) -> bool:
    """Whether it is a name that the request gives, and that every outcome's writes take."""
    value = call.arguments[name]
    if not (isinstance(value, str) and value in task.request and _NAME.fullmatch(value)):
        return False
    writes = (c for each in task.outcomes.values() for c in each.reference if c.tool in each.writes)
    return all(value in write.arguments.values() for write in writes)


def is_exact(outcome: Outcome, wanted: Call, action: Action) -> bool:
    return same_arguments(wanted.arguments, action.arguments, outcome.free)


def flags(task: Task, plan: str, actions: Sequence[Action]) -> list[str]:
    outcome = task.outcomes[plan]
    written = [action for action in actions if action.ok and action.write]
    wanted = [call for call in outcome.reference if call.tool in outcome.writes]

    def all_made(fits: Callable[[Call, Action], bool]) -> bool:
        return all(any(a.tool == call.tool and fits(call, a) for a in written) for call in wanted)

    def on_target(call: Call, action: Action) -> bool:
        return same_arguments(target_of(task, outcome, call), action.arguments)

    # A reference may make a further write on its way, such as a back-up, and so may the agent.
    allowed = [call.tool for call in outcome.reference]
    made = [action.tool for action in written]
    climbed = [
        set(made) >= set(outcome.writes),
        bool(wanted) and all_made(on_target),
        all_made(partial(is_exact, outcome)),
        all(made.count(tool) <= allowed.count(tool) for tool in made),
    ]
    height = [*climbed, False].index(False)
    return [*map(rung_flag, RUNGS[:height]), *([REFERENCED] if wanted else [])]
