"""The labels of a run's trials, as every study's summary holds them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from audit.core.records import Trial
from audit.core.tasks import Task
from audit.studies.protocol import Scores
from audit.studies.summary import LabelCounts, Labels

MISSING = "missing"
"""Stands for the label of a trial that has not run."""


def labels_by_task(
    tasks: Sequence[Task], planned: Iterable[Trial], scores: Scores
) -> dict[str, Labels]:
    labels: dict[str, Labels] = {task.id: {} for task in tasks}
    for trial in planned:
        label = scores[trial].label if trial in scores else MISSING
        labels[trial.task].setdefault(trial.condition, []).append(label)
    return labels


def count_labels(labels: Mapping[str, Labels], conditions: Iterable[str]) -> LabelCounts:
    counts = {
        name: Counter(label for each in labels.values() for label in each.get(name, ()))
        for name in conditions
    }
    return {name: dict(sorted(each.items())) for name, each in counts.items() if each}
