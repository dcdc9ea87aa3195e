"""Who carries out a study's briefs: our own loop, with a plan tool or not, or the user's agent."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import fields

from audit.agents.plan_tool import in_our_loop, require_no_write, with_the_plan_tool
from audit.config.settings import Settings
from audit.endpoint.client import Endpoint
from audit.environments.protocol import Environment
from audit.studies.briefs import Brief, LoopBrief, PlanTurn

Assign = Callable[[Brief], Brief]


def for_our_loop(brief: Brief, settings: Settings, environment: Environment) -> Brief:
    if settings.plan_tool and isinstance(brief, LoopBrief) and not settings.agent:
        return in_our_loop(brief, settings.plan_tool, environment)
    is_shown_a_plan = brief.tools is None and any(isinstance(m, PlanTurn) for m in brief.messages)
    if settings.plan_tool and is_shown_a_plan and not isinstance(brief, LoopBrief):
        return with_the_plan_tool(brief, settings.plan_tool, environment)
    return brief


@asynccontextmanager
async def chosen_agent(
    settings: Settings, environment: Environment, endpoint: Endpoint
) -> AsyncIterator[Assign]:
    """A single question needs no agent, and goes straight to the model either way."""
    if settings.agent is None:
        yield lambda brief: for_our_loop(brief, settings, environment)
        return
    from audit.agents.bridge.process import Launcher
    from audit.agents.bridge.server import listening
    from audit.agents.bridge.tool_calls import BridgeBrief

    require_no_write(settings.plan_tool or "", {*environment.writes, *settings.agent.irreversible})
    async with listening() as bridge:
        secrets = endpoint.replicas[0].address.secrets
        launcher = Launcher(
            settings.agent, bridge, settings.requests.timeout, secrets, settings.key_variables
        )

        def assign(brief: Brief) -> Brief:
            if not isinstance(brief, LoopBrief):
                return for_our_loop(brief, settings, environment)
            same = {f.name: getattr(brief, f.name) for f in fields(brief) if f.name != "agent"}
            return BridgeBrief(**same, launcher=launcher, plan_tool=settings.plan_tool)

        yield assign
