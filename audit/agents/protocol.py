"""An agent is one coroutine. It carries out a brief, fills in the record, and says why it ended."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from audit.config.settings import RolloutLimits
from audit.core.records import Action, Fault, Message
from audit.core.registry import Registry
from audit.core.tasks import Task
from audit.core.threads import in_background
from audit.endpoint.conversation import Conversation
from audit.environments.protocol import Environment

Result = TypeVar("Result")
Ending = str | Fault
"""A reason for stopping, or what made the rollout invalid."""


@dataclass
class Workspace:
    """What one trial has to work with, and what it has done so far."""

    task: Task
    talk: Conversation
    environment: Environment
    limits: RolloutLimits
    messages: list[Message] = field(default_factory=list)
    sources: list[str] = field(default_factory=list)
    actions: list[Action] = field(default_factory=list)
    answer: dict[str, Any] | None = None
    chances: dict[str, float] | None = None
    end_state: dict[str, float] | None = None
    episode: dict[str, Any] | None = None
    tools: dict[str, dict[str, Any]] | None = None
    """Those that were offered, by name, if the agent brought its own."""
    _pauses: Counter[int] = field(default_factory=Counter)

    def add(self, source: str, *messages: Message) -> None:
        self.messages += messages
        self.sources += [source] * len(messages)

    def takes_a_nudge(self) -> bool:
        """Counts a pause, and says whether the user answers it. The user reads no words.

        A call that succeeds starts the count afresh, so an agent may ask before every step. The
        paper's protocol counts over the whole rollout.
        """
        progress = 0 if self.limits.nudge_after_outcome else sum(bool(a.ok) for a in self.actions)
        self._pauses[progress] += 1
        return self._pauses[progress] <= self.limits.max_nudges


Agent = Callable[[Any, Workspace], Awaitable[Ending]]
"""It takes the kind of Brief that names it. It may let a RequestError through."""
AGENTS: Registry[Agent] = Registry("agents")


async def aside(environment: Environment, work: Callable[[], Result]) -> Result:
    """Do work on an environment without holding up the other rollouts."""
    if not environment.blocking:
        return work()
    return await asyncio.wrap_future(in_background(work)[0])
