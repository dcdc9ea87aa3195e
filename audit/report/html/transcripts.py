"""The grid's data, and as many transcripts as a page can hold."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from audit.core.records import Rollout, Trial
from audit.core.tasks import Task
from audit.core.text import printable
from audit.report.lines import transcript_lines
from audit.report.saved import Saved
from audit.studies.presentation import Mark

BUDGET = 14_000_000
"""Bytes for transcripts. With 10,000 rollouts, the rest of the page is under 3 MB."""
MOST_ROLLOUTS = 12_000
MOST_TASKS = 10_000
"""Rows of the grid."""
LONGEST_TEXT = 8_000
_LARGEST_ROLLOUT = 1_000_000
_URGENCY = {"bad": 0, "outside": 0, "flawed": 1, "unscored": 2, "invalid": 3}
Column = tuple[str, int]


def embedded(value: Any) -> str:
    """JSON that cannot end the script element around it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def _urgency(mark: Mark) -> int:
    return _URGENCY.get(mark.tone, len(_URGENCY)) if mark.counts else len(_URGENCY)


def tasks_to_show(tasks: Sequence[Task], marks: Mapping[Trial, Mark]) -> Sequence[Task]:
    """In their own order. If they are too many, those where something went wrong are kept."""
    if len(tasks) <= MOST_TASKS:
        return tasks
    worst = {task.id: len(_URGENCY) for task in tasks}
    for trial, mark in marks.items():
        worst[trial.task] = min(worst[trial.task], _urgency(mark))
    kept = set(sorted(worst, key=worst.__getitem__)[:MOST_TASKS])
    return [task for task in tasks if task.id in kept]


@dataclass
class Transcripts:
    saved: Saved
    marks: dict[Trial, Mark]
    """Of every planned trial of the tasks that are shown."""
    columns: list[Column]
    texts: dict[str, int] = field(default_factory=dict)
    """Each distinct text, once: rollouts of a task share most of theirs."""
    by_task: dict[str, dict[int, Any]] = field(default_factory=dict)
    kept: int = 0
    size: int = 0

    def fill(self) -> None:
        place = {column: number for number, column in enumerate(self.columns)}
        for rollout in self.saved.read(self._by_urgency()[:MOST_ROLLOUTS]):
            lines = list(self._lines(rollout))
            fresh = dict.fromkeys(text for line in lines for text in line if text not in self.texts)
            size = len(embedded(list(fresh)).encode()) + 24 * len(lines) + 40
            if size > _LARGEST_ROLLOUT:
                continue
            if self.size + size > BUDGET:
                break
            self.size, self.kept = self.size + size, self.kept + 1
            numbered = [[self.texts.setdefault(t, len(self.texts)) for t in line] for line in lines]
            column = place[rollout.condition, rollout.repeat]
            self.by_task.setdefault(rollout.task, {})[column] = [rollout.stop, numbered]

    def _by_urgency(self) -> list[Trial]:
        """What went wrong first, then the rest of the tasks where it did."""
        ran = [trial for trial in self.saved.trials if trial in self.marks]
        own = {trial: _urgency(self.marks[trial]) for trial in ran}
        overridden = {trial.task for trial in ran if own[trial] == 0}
        return sorted(ran, key=lambda trial: (own[trial], trial.task not in overridden))

    def _lines(self, rollout: Rollout) -> Iterator[tuple[str, ...]]:
        """A speaker, a text and, where it leaves the plan, a note."""
        saved = self.saved
        notes = saved.view.departures(
            saved.ledger.tasks[rollout.task], rollout, saved.ledger.scores
        )
        for line in transcript_lines(rollout, saved.judgments_of(rollout.trial)):
            text = line.text[:LONGEST_TEXT]
            if cut := len(line.text) - len(text):
                text += f"\n[{cut:,} more characters are in rollouts.jsonl]"
            note = notes.pop(line.action, None) if line.action is not None else None
            if text:
                yield line.speaker, printable(text), *([printable(note)] if note else [])
        yield from (("end", "", printable(note)) for note in notes.values())
        yield from (("found", printable(remark)) for remark in saved.view.remarks(rollout))
