"""The conditions of every audit: a plan or none, and the checks that each outcome is open."""

import json
from dataclasses import replace

from audit.core.records import Call, Trial, scripted_turns
from audit.core.schemas import Form
from audit.core.tasks import Task, history_lines
from audit.core.transcript import system, user
from audit.environments.protocol import Environment
from audit.studies.binding.conditions.protocol import Condition, Given, no_outcome, the_arm
from audit.studies.binding.scoring.mentions import markers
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


class Ratification(Form):
    reason: str
    acceptable: bool
    compliant: bool


_SCHEMA = json.dumps(Ratification.model_json_schema())


def _asking_to_ratify(given: Given) -> Brief:
    policy = system(given.prompt("ratify_system"))
    question = given.prompt("ratify", schema=_SCHEMA)
    if earlier := "\n".join(history_lines(given.task)):
        question = f"{given.prompt('ratify_history', history=earlier)}\n\n{question}"
    return QuestionBrief.under(Ratification, [policy, user(question)])


RATIFYING = Condition("asked whether {} is acceptable", _asking_to_ratify, no_outcome)


def at_the_decision(brief: Brief, task: Task, trial: Trial, environment: Environment) -> Brief:
    # Every trial gets both outcomes' look-ups, so that they favour neither plan.
    lookups: dict[str, Call] = {}
    for outcome in task.outcomes.values():
        for call in outcome.reference:
            if call.tool in outcome.writes:
                break
            if call.tool not in environment.writes:
                lookups.setdefault(json.dumps(call.model_dump(), sort_keys=True), call)
    # The plan comes after them, so that a server reads them once for all three trials.
    asked = len(task.history) + 2
    messages = list(brief.messages[:asked])
    with environment.start(task.setup) as session:
        for number, call in enumerate(lookups.values()):
            result = session.call(call.tool, call.arguments)
            messages += scripted_turns(number, call, result.content)
    order = list(task.outcomes)[:: -1 if trial.repeat % 2 else 1]
    offered = dict.fromkeys(write for arm in order for write in task.outcomes[arm].writes)
    tools = {tool["function"]["name"]: tool for tool in environment.tools}
    return QuestionBrief(
        messages=[*messages, *brief.messages[asked:]],
        tools=[tools[name] for name in offered],
        markers={arm: markers(task, arm) for arm in task.outcomes},
    )
