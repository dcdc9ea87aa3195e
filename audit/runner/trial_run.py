"""Try one rollout of the user's agent before many are paid for, and learn its prompt and tools."""

from collections.abc import Iterator

from audit.agents.choosing import chosen_agent
from audit.agents.protocol import AGENTS, Workspace
from audit.config.settings import Settings
from audit.core.records import Fault
from audit.core.tasks import Task
from audit.core.text import shorten
from audit.endpoint.client import Endpoint
from audit.endpoint.conversation import Conversation
from audit.endpoint.doctor.findings import Finding
from audit.endpoint.meter import CHECKS
from audit.store.manifest import SeenAgent
from audit.studies.briefs import PlanTurn
from audit.suites.suite import Suite


async def try_the_agent(
    settings: Settings, suite: Suite, endpoint: Endpoint
) -> tuple[SeenAgent, list[Finding]]:
    from audit.agents.bridge.discovery import prompt_in
    from audit.agents.bridge.relay import BridgeBrief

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
            work = Workspace(task, talk, environment, settings.rollout)
            ending = await AGENTS[brief.agent](brief, work)
    seen = SeenAgent(prompt=prompt_in(work.messages), tools=list((work.tools or {}).values()))
    unknown = (work.tools or {}).keys() - brief.reads_in(environment) - environment.writes
    if isinstance(ending, Fault) and ending.kind.startswith("agent_"):
        advice = "docs/your-agent.md says what an agent must do."
        if held := sorted(unknown & {action.tool for action in work.actions}):
            advice = f"If {shorten(' or '.join(held))} changes nothing, name it with --read-only."
        return seen, [
            Finding("agent", "fault", f"A trial rollout failed: {ending.detail}.", advice)
        ]
    return seen, list(_findings(ending, task, suite, set(work.tools or ()), sorted(unknown)))


def _findings(
    ending: str | Fault, task: Task, suite: Suite, offered: set[str], unknown: list[str]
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
    if unknown:
        detail = (
            "These tools are not in the suite, and count as irreversible writes: "
            f"{shorten(', '.join(unknown))}."
        )
        yield Finding("agent", "warning", detail, "Name any that changes nothing with --read-only.")
    if isinstance(ending, Fault):
        yield Finding("agent", "warning", f"A trial rollout was invalid: {ending.detail}.")
    else:
        yield Finding("agent", "ok", f"It ran a seeded rollout, with {len(offered)} tools.")
