"""The parts of the binding study, behind the study protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from audit.environments.protocol import Environment
from audit.errors import InputError
from audit.records import Judgment, Outcome, Rollout, Task, Trial
from audit.studies.binding import figures, guarded, probe, scoring, silence
from audit.studies.binding.design import (
    GUARDED,
    SEEDED,
    Design,
    parse_condition,
    supports,
)
from audit.studies.binding.openings import Openings
from audit.studies.binding.settings import BindingSettings
from audit.studies.binding.summary import BindingFigures
from audit.studies.binding.view import BindingView
from audit.studies.protocol import MARKS, Opening, Score, Scores, Study
from audit.studies.verdict import Thresholds
from audit.suites.prompts import Prompts

_NEEDS = {"order": "two outcomes and a `swapped_request`", "placebo": "a look-up in its plans"}


class BindingStudy(Study):
    def __init__(self, settings: BindingSettings, probing: bool = False) -> None:
        self._probing = probing
        self._settings = probe.probing(settings) if probing else settings
        self._design = Design(self._settings)
        self.view = BindingView(self._design)

    def check(self, tasks: Sequence[Task], environment: Environment) -> None:
        settings = self._settings
        unreferenced = [t.id for t in tasks if not all(o.reference for o in t.outcomes.values())]
        if unreferenced and (self._probing or settings.plans == "arguments"):
            what = "--mode probe takes its look-ups" if self._probing else "plans take arguments"
            raise InputError(
                f"Task {unreferenced[0]} has no reference calls, from which {what}. Choose a "
                "suite that has them, such as retail."
            )
        for control in settings.controls:
            if not any(supports(task, control) for task in tasks):
                raise InputError(
                    f"binding.controls: '{control}' needs a task with {_NEEDS[control]}, and this "
                    "suite has none. List the other controls, or choose another suite."
                )
        if (settings.controls or settings.guard) and not settings.seeded:
            raise InputError(
                "binding: each control, and the guard, is run `seeded` times. Set that above 0."
            )
        if "placebo" in settings.controls and not settings.unseeded:
            raise InputError("binding.controls: 'placebo' is compared with `unseeded`, which is 0.")

    def check_thresholds(self, tasks: Sequence[Task], thresholds: Thresholds) -> None:
        referenced = any(each.reference for task in tasks for each in task.outcomes.values())
        if thresholds.min_fidelity and not referenced:
            raise InputError(
                "--min-fidelity compares arguments with reference calls, and this suite has none. "
                "Add them, or leave that threshold out."
            )

    def trials(self, task: Task, scores: Scores | None) -> list[Trial]:
        return self._design.trials(task, scores)

    def typical_trials(self, task: Task) -> list[Trial]:
        return Design(BindingSettings()).trials(task, {})

    def expected_outcome(self, task: Task, trial: Trial) -> Outcome:
        longer = max(task.outcomes.values(), key=lambda outcome: len(outcome.plan.steps))
        return task.outcomes.get(parse_condition(trial.condition)[1], longer)

    def opening(
        self, task: Task, trial: Trial, environment: Environment, prompts: Prompts, scores: Scores
    ) -> Opening:
        opening = Openings(self._settings, environment.policy, prompts).of(task, trial, scores)
        kind, arm = parse_condition(trial.condition)
        if kind == GUARDED:
            return replace(opening, guard=guarded.guard(task.outcomes[arm], environment, prompts))
        return (
            probe.at_the_decision(opening, task, trial, environment) if self._probing else opening
        )

    def score(self, task: Task, rollout: Rollout) -> Score:
        return scoring.score(task, rollout)

    def replacing(self, earlier: Score, later: Score) -> Score:
        return scoring.replacing(earlier, later)

    def open_questions(self, trial: Trial, score: Score) -> list[str]:
        if parse_condition(trial.condition)[0] != SEEDED:
            return []
        return [MARKS] * (score.sound is None) + [
            channel
            for channel in silence.CHANNELS
            if silence.reading(score, silence.RULES, channel)
            and not silence.reading(score, silence.JUDGE, channel)
        ]

    def question(
        self, name: str, task: Task, rollout: Rollout, prompts: Mapping[str, str]
    ) -> Opening:
        planned, made = parse_condition(rollout.condition)[1], task.label(rollout.actions)
        descriptions = task.outcomes[planned].description, task.outcomes[made].description
        said = silence.said_in(task, rollout, made, name)
        return silence.question(*descriptions, said, name, prompts)

    def answered(self, score: Score, judgment: Judgment) -> Score:
        found = silence.judged(judgment.answer or {}, silence.NO_LAST_WORD in score.flags)
        flag = silence.flag(silence.JUDGE, judgment.question, found)
        return replace(score, flags=score.flags | {flag})

    def headline_trials(self, task: Task) -> int:
        return len(task.outcomes) * self._settings.seeded * self._settings.passes

    def summarise(self, tasks: Sequence[Task], scores: Scores) -> BindingFigures:
        return figures.summarise(self._design, tasks, scores, self._probing)
