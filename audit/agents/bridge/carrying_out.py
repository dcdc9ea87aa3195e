"""One rollout by the user's own agent."""

from audit.agents.bridge.relay import BridgeBrief, Relay
from audit.agents.protocol import Ending, Workspace, aside
from audit.core.records import Fault
from audit.core.secrets import Secrets
from audit.environments.protocol import carries_out_writes


async def carry_out(brief: BridgeBrief, work: Workspace) -> Ending:
    environment, relay = work.environment, Relay(brief, work)
    if carries_out_writes(environment.identity):  # for its reset
        await aside(environment, lambda: environment.start(work.task.setup).close())
    with brief.launcher.bridge.visit(relay.answer) as visit:
        relay.own_secrets = Secrets([visit.token])
        ending = await brief.launcher.run(relay.request, visit) or relay.ending()
    relay.close()
    return ending if isinstance(ending, Fault) else relay.missed_seeding() or ending
