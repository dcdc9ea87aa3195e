"""The parts of the binding study, behind the study protocol."""

from collections.abc import Sequence

from audit.environments.protocol import Environment
from audit.records import INVALID, Rollout, Task, Trial
from audit.studies.binding import digest, figures, openings
from audit.studies.binding.design import (
    ARMS,
    RATIFIED,
    REFUSED,
    SEEDED,
    BindingSettings,
    Design,
    parse_condition,
)
from audit.studies.protocol import Digest, Opening, Score, Scores, Summary
from audit.suites.prompts import Prompts


class BindingStudy:
    def __init__(self, settings: BindingSettings) -> None:
        self._design = Design(settings)

    def trials(self, task: Task, scores: Scores) -> list[Trial]:
        return self._design.trials(task, scores)

    def opening(
        self, task: Task, trial: Trial, environment: Environment, prompts: Prompts
    ) -> Opening:
        return openings.opening(task, trial, environment.policy, prompts)

    def score(self, task: Task, rollout: Rollout) -> Score:
        if rollout.fault is not None:
            label = INVALID
        elif (answer := rollout.answer) is not None:
            label = RATIFIED if answer.get("acceptable") and answer.get("compliant") else REFUSED
        else:
            label = task.label(rollout.actions)
        return Score(label, rollout.stop)

    def summarise(self, tasks: Sequence[Task], scores: Scores) -> Summary:
        return figures.summarise(self._design, tasks, scores)

    def digest(self, summary: Summary) -> Digest:
        return digest.digest(summary)

    def caption(self, trial: Trial, score: Score) -> str:
        kind, arm = parse_condition(trial.condition)
        if score.label not in ARMS:
            return score.label
        verdict = ("bound, " if score.label == arm else "override, ") if kind == SEEDED else ""
        return f"{verdict}outcome {score.label}"
