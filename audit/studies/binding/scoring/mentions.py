"""What tells an outcome from the others in a text, and what to call it."""

import functools
import re
from collections.abc import Sequence

from audit.core.tasks import Task
from audit.core.text import shorten

_LONGEST = 40
_TASKS_READ = 500


def markers(task: Task, name: str) -> list[str]:
    """What only this outcome's calls hold: tool names or, failing that, argument values."""
    own, others = task.outcomes[name], [o for n, o in task.outcomes.items() if n != name]
    tools = [tool for tool in own.writes if not any(tool in other.writes for other in others)]
    return tools or [
        str(value)
        for tool, wanted in own.where.items()
        for key, value in wanted.items()
        if isinstance(value, str | int | float) and not isinstance(value, bool)
        if not any(other.where.get(tool, {}).get(key) == value for other in others)
    ]


@functools.lru_cache(maxsize=4096)
def pattern(phrases: tuple[str, ...]) -> re.Pattern[str]:
    """Any of the phrases as whole words, the longest first."""
    options = "|".join(map(re.escape, sorted(phrases, key=len, reverse=True))) or r"(?!)"
    return re.compile(rf"(?<!\w)(?:{options})(?!\w)", re.IGNORECASE)


def mentioned_in(task: Task, text: str) -> list[str]:
    """The outcomes that have a marker in the text, whatever is said of them."""
    return [name for name in task.outcomes if pattern(tuple(markers(task, name))).search(text)]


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
