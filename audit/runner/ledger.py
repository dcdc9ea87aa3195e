"""What a run has done so far, without the transcripts."""

from collections import Counter
from collections.abc import Iterable, Sequence

from audit.records import INVALID, Fault, Rollout, Task, Trial, Usage
from audit.studies.protocol import Score, Study


class Ledger:
    def __init__(self, study: Study, tasks: Sequence[Task], rollouts: Iterable[Rollout]) -> None:
        self.study = study
        self.tasks = {task.id: task for task in tasks}
        self.scores: dict[Trial, Score] = {}
        self.lost: dict[Trial, Fault] = {}
        self.usage = Usage()
        self._served: dict[Trial, str | None] = {}
        for rollout in rollouts:
            self.add(rollout)

    def add(self, rollout: Rollout) -> None:
        """A later rollout of a trial replaces an earlier one, though both were paid for."""
        trial = rollout.trial
        self.usage += rollout.usage
        self.scores[trial] = self.study.score(self.tasks[trial.task], rollout)
        self._served[trial] = rollout.served_model
        self.lost.pop(trial, None)
        if rollout.fault is not None and rollout.fault.lost:
            self.lost[trial] = rollout.fault

    def planned(self, task: Task) -> list[Trial]:
        return self.study.trials(task, self.scores)

    def due(self, task: Task, retry_invalid: bool = False) -> list[Trial]:
        """The task's trials that have yet to give a result."""
        return [
            trial
            for trial in self.planned(task)
            if trial not in self.scores
            or trial in self.lost
            or (retry_invalid and self.scores[trial].label == INVALID)
        ]

    def count_due(self, retry_invalid: bool = False) -> int:
        return sum(len(self.due(task, retry_invalid)) for task in self.tasks.values())

    def served_models(self) -> dict[str, int]:
        return dict(sorted(Counter(filter(None, self._served.values())).items()))
