"""Which tasks a run takes, and in what order."""

from collections.abc import Sequence

from audit.config.settings import Settings
from audit.core.json_text import fingerprint
from audit.core.tasks import Task
from audit.suites.suite import Suite


def candidates(settings: Settings, suite: Suite, taken: Sequence[str]) -> list[Task]:
    """The tasks within the limit, in the order of running: first those that the run has taken."""
    position = {task_id: number for number, task_id in enumerate(taken)}
    limit = settings.limit or len(suite.tasks)
    tasks = [task for n, task in enumerate(suite.tasks) if n < limit or task.id in position]
    if settings.grows and not suite.shuffled:  # a written suite may be sorted by kind
        tasks.sort(key=lambda task: fingerprint(["order", task.id]))
    return sorted(tasks, key=lambda task: position.get(task.id, len(position)))[:limit]
