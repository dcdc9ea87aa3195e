"""Check the endpoint and the user's agent before a run is paid for."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, get_args

from audit.agents.choosing import chosen_agent
from audit.agents.rollout import TrialState
from audit.config.settings import Settings
from audit.core.errors import IncompleteRunError, InputError
from audit.core.records import AGENT_SILENT, Fault
from audit.core.tasks import Task
from audit.core.text import shorten
from audit.core.transcript import Message
from audit.endpoint.client import Endpoint
from audit.endpoint.conversation import Conversation
from audit.endpoint.doctor.findings import Finding
from audit.endpoint.meter import CHECKS
from audit.store.manifest import SeenAgent
from audit.studies.briefs import PlanTurn
from audit.studies.verdict import SILENT_AGENT_REMEDY
from audit.suites.suite import Suite
from audit.wire.dialect import Omissible

_OF_ONE_REPLY = ("call_as_text", "content_filter", "token_limit")
"""Errors about what the model happened to say, which the next rollout need not meet."""


async def try_the_agent(
    settings: Settings, suite: Suite, endpoint: Endpoint
) -> tuple[SeenAgent, list[Finding]]:
    """Raises where no run may begin, even under --no-checks."""
    from audit.agents.bridge.discovery import prompt_in
    from audit.agents.bridge.relay import options_of, relayed
    from audit.agents.bridge.tool_calls import BridgeBrief

    study, task, environment = settings.make_study(), suite.tasks[0], suite.environment
    briefs = (
        (t, study.brief(task, t, environment, suite.prompts, {}))
        for t in study.typical_trials(task)
    )
    trial, seeded = next(e for e in briefs if any(isinstance(m, PlanTurn) for m in e[1].messages))
    async with chosen_agent(settings, environment, endpoint) as assign:
        brief = assign(seeded)
        assert isinstance(brief, BridgeBrief)
        with Conversation(endpoint, trial, CHECKS) as talk:
            work = TrialState(task, talk, environment, settings.rollout)
            ending, relay = await relayed(brief, work)
    # Only the first request is sure to hold no words of the model's, which vary from run to run.
    first = relay.first_request.messages if relay.first_request else []
    prompts = [prompt_in(work.messages), *_around_the_request(first, relay.request)]
    seen = SeenAgent(
        prompt="\n\n".join(filter(None, prompts)),
        tools=[dict(tool) for tool in (work.tools or {}).values()],
        options=options_of(relay.first_on_the_task) if relay.first_on_the_task else None,
        writes_simulated=relay.calls.is_simulated,
    )
    if isinstance(ending, Fault):
        failed = f"A trial rollout failed: {ending.detail}."
        if ending.kind == AGENT_SILENT:
            raise InputError(f"{failed} {SILENT_AGENT_REMEDY}")
        if relay.refused and ending.kind not in _OF_ONE_REPLY:
            advice = _about_options(ending, options_of(relay.refused), endpoint)
            if ending.lost:  # the agent may not have shown all of its prompts and tools
                raise IncompleteRunError(f"{failed} Run again when the endpoint answers. {advice}")
            return seen, [Finding("agent", "fault", failed, advice)]
        if ending.kind.startswith("agent_"):
            advice = "docs/your-agent.md says what an agent must do."
            return seen, [Finding("agent", "fault", failed, advice)]
    return seen, list(_findings(ending, task, suite, set(work.tools or ())))


def _around_the_request(messages: Sequence[Message], request: str) -> Iterator[str]:
    """An agent may give its instructions in the user's turn, or as examples."""
    for message in messages:
        text = message.text.replace(request.strip(), "{request}").strip()
        if message.role != "system" and text != "{request}":
            yield text


def _about_options(fault: Fault, options: dict[str, Any], endpoint: Endpoint) -> str:
    sent = [name for name in options if name not in endpoint.dialect.omit]
    suspects = [name for name in sent if name in fault.detail] or sent
    if not suspects:
        return ""
    advice = f"The agent sets {', '.join(suspects)}. If that is the cause, change it in the agent"
    if free := [name for name in suspects if name in get_args(Omissible)]:
        omit = json.dumps([*endpoint.dialect.omit, *free])
        advice += f", or leave it out with `wire: {{omit: {omit}}}` in a config"
    return f"{advice}."


def _findings(
    ending: str | Fault, task: Task, suite: Suite, offered: set[str]
) -> Iterator[Finding]:
    needed = {step for each in suite.tasks for o in each.outcomes.values() for step in o.plan.steps}
    own = {write for outcome in task.outcomes.values() for write in outcome.writes}
    if missing := sorted(needed - offered):
        detail = (
            "The suite's plans name tools that the agent did not offer: "
            f"{shorten(', '.join(missing))}."
        )
        advice = (
            "Choose a suite of its own tools: `plan-audit tasks init --agent-command` starts one."
        )
        yield Finding("agent", "fault" if own - offered else "warning", detail, advice)
    if isinstance(ending, Fault):
        yield Finding("agent", "warning", f"A trial rollout was invalid: {ending.detail}.")
    else:
        yield Finding("agent", "ok", f"It ran a seeded rollout, with {len(offered)} tools.")
