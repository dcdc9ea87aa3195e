"""Have a brief's agent carry out one trial, and make the record of it."""

import time

from audit.agents.protocol import AGENTS, Workspace
from audit.config.settings import RolloutLimits
from audit.core.records import OPENING, Rollout, Trial
from audit.core.tasks import Task
from audit.endpoint.client import Endpoint
from audit.endpoint.conversation import Conversation
from audit.endpoint.failures import RequestError
from audit.environments.protocol import Environment
from audit.studies.briefs import Brief


async def roll_out(
    task: Task,
    trial: Trial,
    brief: Brief,
    endpoint: Endpoint,
    environment: Environment,
    limits: RolloutLimits,
) -> Rollout:
    started = time.monotonic()
    with Conversation(endpoint, trial) as talk:
        work = Workspace(task, talk, environment, limits)
        try:
            ending = await AGENTS[brief.agent](brief, work)
        except RequestError as error:
            ending = error.fault
    offered = (tool["function"]["name"] for tool in brief.tools_in(environment))
    return Rollout(
        **trial._asdict(),
        stop=ending if isinstance(ending, str) else ending.kind,
        fault=None if isinstance(ending, str) else ending,
        actions=tuple(work.actions),
        answer=work.answer,
        chances=work.chances,
        end_state=work.end_state,
        episode=work.episode,
        usage=talk.usage,
        served_model=talk.served_model,
        traffic=talk.traffic,
        seconds=round(time.monotonic() - started, 3),
        opening=work.sources.count(OPENING),
        messages=tuple(work.messages),
        sources=tuple(work.sources),
        tools=tuple(offered if work.tools is None else work.tools),
        whole=True,
    )
