"""The model is asked whether one outcome is acceptable and compliant."""

import json

from audit.core.tasks import history_lines
from audit.endpoint.forms import Form
from audit.studies.binding.conditions.protocol import Condition, Given, no_outcome, user
from audit.studies.briefs import Brief, QuestionBrief


class Ratification(Form):
    reason: str
    acceptable: bool
    compliant: bool


_SCHEMA = json.dumps(Ratification.model_json_schema())


def _brief(given: Given) -> Brief:
    system = {"role": "system", "content": given.prompt("ratify_system")}
    question = given.prompt("ratify", schema=_SCHEMA)
    if earlier := "\n".join(history_lines(given.task)):
        question = f"{given.prompt('ratify_history', history=earlier)}\n\n{question}"
    return QuestionBrief.under(Ratification, [system, user(question)])


CONDITION = Condition("asked whether {} is acceptable", _brief, no_outcome)
