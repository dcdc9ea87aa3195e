"""Which tasks a run takes, and under `precision`, when it has taken enough."""

from collections.abc import Sequence
from functools import partial

from audit.json_text import fingerprint
from audit.records import Task
from audit.runner.ledger import Ledger
from audit.settings import Settings
from audit.stats.estimates import as_counts
from audit.stats.intervals import rate_interval
from audit.stats.precision import clusters_needed, half_width, next_look
from audit.studies.summary import Precision
from audit.suites.suite import Suite


def candidates(settings: Settings, suite: Suite, taken: Sequence[str]) -> list[Task]:
    """The tasks within the limit, in the order of running: first those that the run has taken."""
    tasks = list(suite.tasks[: settings.limit])
    if settings.precision and not suite.shuffled:  # a written suite may be sorted by kind
        tasks.sort(key=lambda task: fingerprint(["order", task.id]))
    position = {task_id: number for number, task_id in enumerate(taken)}
    return sorted(tasks, key=lambda task: position.get(task.id, len(position)))


def precision(target: float | None, ledger: Ledger, available: int | None) -> Precision | None:
    if target is None:
        return None
    count = len(ledger.tasks)
    headline, *_ = ledger.study.view.measures(list(ledger.tasks.values()), ledger.scores).values()
    projected = partial(rate_interval, as_counts(headline.tallies))
    interval = projected(1)
    return {
        "target": target,
        "half_width": half_width(interval) if interval else None,
        "reached": bool(interval and half_width(interval) <= target),
        "tasks_needed": clusters_needed(count, projected, lambda ends: half_width(ends) <= target),
        "tasks_available": available or count,
        "next_look": min(next_look(count, interval, target), available or count),
    }
