"""Read a plan that the agent wrote, and turn it into the same plan for another outcome."""

from collections.abc import Sequence

from audit.core.errors import InputError
from audit.core.records import Call
from audit.core.tasks import Outcome, Task
from audit.plans import ARROW, TOOL_NAME, read_plan
from audit.plans.effects import Tools
from audit.studies.binding.scoring.mentions import markers, pattern


def named_in(task: Task, plan: str, offered: Sequence[str] = ()) -> list[str] | None:
    """The outcomes that a plan has a call for. None if it has words, which could mean anything."""
    if (calls := _calls_in(task, plan, offered)) is None:
        return None

    def is_for(name: str, call: Call) -> bool:
        own, outcome = markers(task, name), task.outcomes[name]
        return call.tool in own if set(own) <= set(outcome.writes) else outcome.counts(call)

    return [name for name in task.outcomes if any(is_for(name, call) for call in calls)]


def swapped(task: Task, plan: str, old: str, new: str) -> str | None:
    """The plan with `new` in the place of `old`. None unless that surely reads as a plan for it."""
    if not (found := list(pattern(tuple(markers(task, old))).finditer(plan))):
        return None
    edited = plan[: found[0].start()] + ARROW.join(markers(task, new)) + plan[found[-1].end() :]
    if named_in(task, edited) != [new] or not (before := _calls_in(task, plan)):
        return None
    after, writes = _calls_in(task, edited) or [], task.outcomes[old].writes
    is_whole = all(call in after for call in before if call.tool not in writes)
    return edited if is_whole and all(_suits(task, task.outcomes[new], c) for c in after) else None


def _suits(task: Task, outcome: Outcome, call: Call) -> bool:
    """Any other tool or argument might belong to the old outcome."""
    if not call.arguments:
        return call.tool in _steps(task)
    stated = [each.arguments for each in outcome.reference if each.tool == call.tool]
    stated.append(outcome.where.get(call.tool, {}))
    return any(call.arguments.items() <= each.items() for each in stated)


def _steps(task: Task) -> list[str]:
    return [step for outcome in task.outcomes.values() for step in outcome.plan.steps]


def _calls_in(task: Task, plan: str, offered: Sequence[str] = ()) -> list[Call] | None:
    tools = Tools(filter(TOOL_NAME.fullmatch, dict.fromkeys([*_steps(task), *offered])))
    try:  # "(simulated)" is a label, and no word of the plan
        read = read_plan(plan.removeprefix("(simulated) "), to_enforce=True, tools=tools)
    except InputError:
        return None
    calls = [Call(tool=call.tool, arguments=call.arguments) for call in read.calls]
    return calls if calls and not read.unresolved else None
