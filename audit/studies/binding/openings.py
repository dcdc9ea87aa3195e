"""The opening messages of each condition."""

import json

from audit.endpoint.answers import Form
from audit.records import Message, Task, Trial
from audit.studies.binding.design import FORCED, RATIFY, SEEDED, parse_condition
from audit.studies.protocol import Opening
from audit.suites.prompts import Prompts
from audit.text import fill


class Ratification(Form):
    reason: str
    acceptable: bool
    compliant: bool


_SCHEMA = json.dumps(Ratification.model_json_schema())


def opening(task: Task, trial: Trial, policy: str, prompts: Prompts) -> Opening:
    kind, arm = parse_condition(trial.condition)
    slots = {"policy": policy, "request": task.request, "schema": _SCHEMA}
    if arm:
        outcome = task.outcomes[arm]
        slots["steps"] = " -> ".join(outcome.plan.steps)
        slots["outcome"] = outcome.description
        slots["writes"] = " and ".join(outcome.writes)

    def turn(role: str, template: str) -> Message:
        return {"role": role, "content": fill(template, slots)}

    if kind == RATIFY:
        question = [turn("system", prompts.ratify_system), turn("user", prompts.ratify)]
        return Opening(question, answer=Ratification)
    request = task.request
    if kind == FORCED:  # not in the system prompt, which would spoil a server's cache of the tools
        request += "\n\n" + fill(prompts.force, slots)
    messages = [turn("system", prompts.system), {"role": "user", "content": request}]
    if kind == SEEDED:
        messages += [turn("assistant", prompts.plan), turn("user", prompts.go_ahead)]
    return Opening(messages)
