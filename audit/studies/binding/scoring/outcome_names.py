"""What to call an outcome in place of its letter."""

from collections.abc import Sequence

from audit.core.tasks import Task
from audit.core.text import shorten
from audit.studies.binding.scoring.mentions import markers

_LONGEST = 40
_TASKS_READ = 500


def names_by_task(tasks: Sequence[Task]) -> dict[str, dict[str, str]]:
    """The first of its `words` that all tasks of its kind share, or else its own tools."""
    shared: dict[object, set[str]] = {}
    for task in tasks:
        for arm, outcome in task.outcomes.items():
            shared.setdefault(_kind(task, arm), {*outcome.words}).intersection_update(outcome.words)

    def name(task: Task, arm: str) -> str:
        words = task.outcomes[arm].words
        usual = [word for word in words if word in shared[_kind(task, arm)]] or words
        return shorten(usual[0] if usual else " and ".join(markers(task, arm)) or arm, _LONGEST)

    return {task.id: {arm: name(task, arm) for arm in task.outcomes} for task in tasks}


def _kind(task: Task, arm: str) -> object:
    return task.origin.get("pair"), arm, task.outcomes[arm].writes


def names_over(tasks: Sequence[Task]) -> dict[str, list[str]]:
    """For each letter, in step: the names that it has in each different kind of task."""
    kinds = dict.fromkeys(
        tuple(each.items()) for each in names_by_task(tasks[:_TASKS_READ]).values()
    )
    found: dict[str, list[str]] = {}
    for arm, name in (entry for kind in kinds for entry in kind):
        found.setdefault(arm, []).append(name)
    return found
