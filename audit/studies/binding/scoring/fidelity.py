"""How closely a rollout's writes match the reference's. Each rung includes those below it."""

from collections.abc import Callable, Sequence
from functools import partial

from audit.core.arguments import same_arguments
from audit.core.records import Action, Call
from audit.core.tasks import Outcome, Task
from audit.studies.binding.scoring.targets import is_the_reference, target_of

RUNGS = ("tool", "target", "arguments", "nothing_else")
REFERENCED = "referenced"
"""The planned outcome has reference calls, without which only the first rung can be checked."""


def rung_flag(rung: str) -> str:
    return f"rung:{rung}"


_ALL_FLAGS = (*map(rung_flag, RUNGS), REFERENCED)


def is_exact(outcome: Outcome, wanted: Call, action: Action) -> bool:
    return same_arguments(wanted.arguments, action.arguments, outcome.free)


def flags(task: Task, plan: str, actions: Sequence[Action]) -> list[str]:
    outcome = task.outcomes[plan]
    written = [action for action in actions if action.ok and action.write]
    if len(written) == 1 and is_the_reference(outcome, written[0]):
        return list(_ALL_FLAGS)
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
