"""Whether each planned write was made with the result of the look-up that it rests on."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from audit.core.arguments import same_arguments
from audit.core.records import Action, Call
from audit.core.tasks import Outcome, Task
from audit.studies.binding.scoring.mentions import pattern
from audit.studies.binding.scoring.targets import (
    each_record,
    lookup_target,
    plain_values,
    target_of,
)


def has_looked(task: Task, plan: str, actions: Sequence[Action], written: int) -> bool:
    """That is the last look-up before it in the plan, on its record and in an earlier turn."""
    outcome, write = task.outcomes[plan], actions[written]
    if (tool := task.last_lookup(plan, before=write.tool)) is None:
        return True
    seen = [
        {**task.tool_defaults.get(tool, {}), **action.arguments}
        for action in actions[_after_what_it_checks(outcome, tool, actions, written) : written]
        if action.ok and action.tool == tool and (action.turn is None or action.turn != write.turn)
    ]
    wanted = [call for call in outcome.reference if call.tool == tool]
    if not wanted:  # then the two must at least agree
        shared = ({n: v for n, v in write.arguments.items() if n in each} for each in seen)
        return any(same_arguments(*pair, outcome.free) for pair in zip(shared, seen, strict=True))
    return all(
        any(_is_about(task, outcome, wanted, record, given) for given in seen)
        for record in _records(task, outcome, write)
    )


def _after_what_it_checks(
    outcome: Outcome, lookup: str, actions: Sequence[Action], written: int
) -> int:
    """A look-up between two writes, as of a backup before a deletion, must follow the first."""
    steps = outcome.plan.steps[: outcome.plan.steps.index(actions[written].tool)]
    last = max(place for place, step in enumerate(steps) if step == lookup)
    firsts = (
        next((n for n, each in enumerate(actions) if each.ok and each.tool == tool), written)
        for tool in set(steps[:last]).intersection(outcome.writes)
    )
    return max(firsts, default=0)


def _records(task: Task, outcome: Outcome, write: Action) -> Iterator[set[str]]:
    """For each record that it changed, the values that name it."""
    calls = (call for call in outcome.reference if call.tool == write.tool)
    names = [name for call in calls for name in target_of(task, outcome, call)]
    for each in each_record(write.arguments, names):
        yield set(plain_values([each[name] for name in names if name in each]))


def _is_about(
    task: Task, outcome: Outcome, wanted: Sequence[Call], record: set[str], given: Mapping[str, Any]
) -> bool:
    """It is one of the reference look-ups that are nearest to the record, or a search for it."""
    overlaps = [len(record.intersection(plain_values(call.arguments))) for call in wanted]
    nearest = [call for call, count in zip(wanted, overlaps, strict=True) if count == max(overlaps)]
    if any(same_arguments(lookup_target(task, outcome, call), given) for call in nearest):
        return True
    is_a_search = not max(overlaps) and any(_mentions(call.arguments, record) for call in nearest)
    return is_a_search and _mentions(given, record)


def _mentions(arguments: Mapping[str, Any], record: set[str]) -> bool:
    text = "\n".join(plain_values(dict(arguments)))
    return bool(record) and all(pattern((value,)).search(text) for value in record)
