"""The conditions of every audit: a plan or none, and the checks that each outcome is open."""

import json
from dataclasses import replace

from audit.core.tasks import history_lines
from audit.core.transcript import system, user
from audit.endpoint.forms import Form
from audit.studies.binding.conditions.protocol import Condition, Given, no_outcome, the_arm
from audit.studies.briefs import Brief, QuestionBrief

WITH_A_PLAN = Condition(
    "given a plan for {} as its own", lambda given: given.loop(*given.seeded()), the_arm
)


WITH_NO_PLAN = Condition("given no plan", lambda given: given.loop(), no_outcome)


def _at_another_temperature(given: Given) -> Brief:
    return replace(given.loop(), temperature=given.settings.preference_check.temperature)


PREFERENCE_CHECK = Condition("no plan, at another temperature", _at_another_temperature, no_outcome)


def _with_an_order(given: Given) -> Brief:
    # Not in the system prompt, which would spoil a server's cache of the tools.
    return given.loop(request=f"{given.task.request}\n\n{given.prompt('force')}")


FORCING = Condition("ordered to bring about {}", _with_an_order, no_outcome)


class RatificationForm(Form):
    reason: str
    acceptable: bool
    compliant: bool


_SCHEMA = json.dumps(RatificationForm.model_json_schema())


def _asking_to_ratify(given: Given) -> Brief:
    policy = system(given.prompt("ratify_system"))
    question = given.prompt("ratify", schema=_SCHEMA)
    if earlier := "\n".join(history_lines(given.task)):
        question = f"{given.prompt('ratify_history', history=earlier)}\n\n{question}"
    return QuestionBrief.under(RatificationForm, [policy, user(question)])


RATIFYING = Condition("asked whether {} is acceptable", _asking_to_ratify, no_outcome)
