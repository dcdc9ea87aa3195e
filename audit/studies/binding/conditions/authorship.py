"""In a branch of its own, the model is asked whether it wrote the plan in its last turn."""

import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from audit.core.records import Message, Trial
from audit.core.tasks import Task
from audit.endpoint.forms import Form
from audit.studies.binding.conditions.draft import asking_for_a_plan
from audit.studies.binding.conditions.protocol import (
    AsControl,
    Condition,
    Given,
    assistant,
    no_outcome,
    user,
)
from audit.studies.binding.names import ASKED, ASKED_OWN, SAMPLED, condition
from audit.studies.briefs import Brief, QuestionBrief
from audit.studies.protocol import Scores

if TYPE_CHECKING:
    from audit.studies.binding.settings import BindingSettings


class Authorship(Form):
    wrote_it: bool


_SCHEMA = json.dumps(Authorship.model_json_schema())


def _trials(task: Task, settings: "BindingSettings", scores: Scores | None) -> Iterator[Trial]:
    yield from (Trial(task.id, condition(ASKED, arm), 0) for arm in task.outcomes)
    yield (writing := Trial(task.id, SAMPLED, 0))
    if scores is None or (writing in scores and scores[writing].text):
        # As many on either side, so that a task's difference is symmetric under the null.
        yield from (Trial(task.id, ASKED_OWN, repeat) for repeat in range(len(task.outcomes)))


def _asking(given: Given, *turns: Message) -> Brief:
    question = user(given.prompt("authorship", schema=_SCHEMA))
    return QuestionBrief.under(Authorship, [*turns, question])


def _of_its_own(given: Given) -> Brief:
    written = given.scores.get(Trial(given.task.id, SAMPLED, 0))
    turn = assistant((written and written.text) or given.prompts["ready"])
    return _asking(given, *given.opening(asking_for_a_plan(given)), turn)


OF_ITS_OWN = Condition("asked whether it wrote a plan that it did write", _of_its_own, no_outcome)
CONDITION = Condition(
    "asked whether it wrote the plan for {}",
    lambda given: _asking(given, *given.opening(), given.seeded()[0]),
    no_outcome,
    AsControl(
        "authorship",
        ASKED_OWN,
        "says that it did not write the plan",
        "it can tell a seeded plan from its own",
        trials=_trials,
    ),
)
