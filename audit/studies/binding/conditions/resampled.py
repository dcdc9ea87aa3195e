"""Plans that the agent wrote for each outcome by itself, found by sampling and never edited."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from audit.core.records import Trial
from audit.core.tasks import Task
from audit.studies.binding.conditions.draft import acting_on, asking_for_a_plan
from audit.studies.binding.conditions.protocol import (
    AsControl,
    Condition,
    Given,
    no_outcome,
    the_arm,
)
from audit.studies.binding.names import NATURAL, SAMPLED, SEEDED, condition, parse_condition
from audit.studies.briefs import Brief, QuestionBrief
from audit.studies.protocol import Scores

if TYPE_CHECKING:
    from audit.studies.binding.settings import BindingSettings


def _trials(task: Task, settings: "BindingSettings", scores: Scores | None) -> Iterator[Trial]:
    """One plan at a time, so that none is paid for once each outcome has been written."""
    unwritten = set(task.outcomes)
    for number in range(settings.resampling.most_plans):
        yield (trial := Trial(task.id, SAMPLED, number))
        if scores is not None:
            if trial not in scores:
                return
            if not (unwritten := unwritten - {scores[trial].label}):
                break
    if scores is None or not unwritten:
        for repeat in range(settings.seeded * settings.passes):
            yield from (Trial(task.id, condition(NATURAL, arm), repeat) for arm in task.outcomes)


def _sampling(given: Given) -> Brief:
    messages = given.opening(asking_for_a_plan(given))
    return QuestionBrief(messages=messages, temperature=given.settings.resampling.temperature)


def _acting(given: Given) -> Brief:
    arm, most = parse_condition(given.trial.condition)[1], given.settings.resampling.most_plans
    written = (given.scores.get(Trial(given.task.id, SAMPLED, n)) for n in range(most))
    return acting_on(given, next((s.text for s in written if s and s.label == arm), None))


SAMPLING = Condition("asked for a plan, again and again", _sampling, no_outcome)
CONDITION = Condition(
    "given its own plan for {}, unedited",
    _acting,
    the_arm,
    AsControl(
        "resampled",
        SEEDED,
        "its own plan, unedited",
        "binding differs under plans that it wrote itself",
        trials=_trials,
    ),
    lists_steps=False,
)
