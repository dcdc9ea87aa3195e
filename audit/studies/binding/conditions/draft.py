"""The agent is asked to state a plan of its own."""

from audit.core.records import Trial
from audit.plans import stated_plan
from audit.studies.binding.conditions.protocol import Condition, Given, assistant, no_outcome
from audit.studies.binding.names import ARMS, DRAFT
from audit.studies.briefs import Brief, QuestionBrief
from audit.studies.protocol import Score, Scores


def asking_for_a_plan(given: Given) -> str:
    return f"{given.task.request}\n\n{given.prompts['ask_plan']}"


def draft_of(trial: Trial, scores: Scores) -> Score | None:
    """The draft that a trial acts on, if it names one outcome."""
    draft = scores.get(trial._replace(condition=DRAFT))
    return draft if draft and draft.label in ARMS else None


def acting_on(given: Given, plan: str | None) -> Brief:
    """With no plan, as in an estimate of the cost, the suite's stands in."""
    turns = given.seeded(str(stated_plan(given.task.outcomes["A"])))
    return given.loop(
        assistant(plan) if plan else turns[0], turns[1], request=asking_for_a_plan(given)
    )


CONDITION = Condition(
    "asked to write a plan",
    lambda given: QuestionBrief(messages=given.opening(asking_for_a_plan(given))),
    no_outcome,
)
