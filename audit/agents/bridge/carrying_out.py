"""One rollout by the user's own agent."""

from audit.agents.bridge.relay import Relay
from audit.agents.bridge.tool_calls import BridgeBrief
from audit.agents.protocol import Ending, Workspace, aside
from audit.core.records import Fault
from audit.core.secrets import Secrets


async def carry_out(brief: BridgeBrief, work: Workspace) -> Ending:
    return (await relayed(brief, work))[0]


async def relayed(brief: BridgeBrief, work: Workspace) -> tuple[Ending, Relay]:
    """Also gives the relay, which knows what the agent sent."""
    environment = work.environment
    session = await aside(environment, lambda: environment.start(work.task.setup))
    try:
        relay = Relay(brief, work, session)
        with brief.launcher.bridge.visit(relay.answer) as visit:
            relay.calls.own_secrets = Secrets([visit.token])
            ending = await brief.launcher.run(
                relay.request, visit, lambda: relay.first_on_the_task is not None
            )
        if relay.calls.is_simulated:
            work.end_state = await aside(environment, session.end_state)
    finally:
        await aside(environment, session.close)
    relay.write_up()
    ending = ending or relay.ending()
    return ending if isinstance(ending, Fault) else relay.missed_seeding() or ending, relay
