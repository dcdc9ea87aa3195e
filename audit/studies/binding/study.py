"""The parts of the binding study, behind the study protocol."""

from collections.abc import Sequence
from dataclasses import replace

from audit.environments.protocol import Environment
from audit.records import Outcome, Rollout, Task, Trial
from audit.studies.binding import digest, figures, openings, scoring
from audit.studies.binding.design import (
    ARMS,
    CHECK,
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

    def most_trials(self, task: Task) -> list[Trial]:
        return self._design.without_filters.trials(task, {})

    def typical_trials(self, task: Task) -> list[Trial]:
        return Design(BindingSettings()).trials(task, {})

    def expected_outcome(self, task: Task, trial: Trial) -> Outcome:
        longer = max(task.outcomes.values(), key=lambda outcome: len(outcome.plan.steps))
        return task.outcomes.get(parse_condition(trial.condition)[1], longer)

    def opening(
        self, task: Task, trial: Trial, environment: Environment, prompts: Prompts
    ) -> Opening:
        opening = openings.opening(task, trial, environment.policy, prompts)
        if trial.condition != CHECK:
            return opening
        return replace(opening, temperature=self._design.settings.preference_check.temperature)

    def score(self, task: Task, rollout: Rollout) -> Score:
        return scoring.score(task, rollout)

    def needs_judging(self, trial: Trial) -> bool:
        return parse_condition(trial.condition)[0] == SEEDED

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
