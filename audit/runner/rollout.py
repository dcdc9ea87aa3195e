"""The one loop that carries out a trial, whatever its condition."""

import re
import time
from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from audit.endpoint.client import Endpoint, Prompt
from audit.endpoint.failures import RequestError
from audit.endpoint.replies import Reply, ToolCall
from audit.environments.protocol import Environment, Session, carry_out
from audit.json_text import parse_json
from audit.records import Action, Call, Fault, Message, Rollout, Task, Trial, Usage
from audit.settings import RolloutLimits
from audit.studies.protocol import Opening
from audit.text import shorten

_FENCE = re.compile(r"\A```\w*|```\Z")
# Once the outcome is reached, it does not matter how the closing words went.
_HARMLESS_IN_A_SIGN_OFF = {"empty_reply", "token_limit"}


@dataclass
class _Log:
    messages: list[Message]
    actions: list[Action] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    served_model: str | None = None
    answer: dict[str, Any] | None = None


@dataclass(frozen=True)
class Agent:
    """A model at work in an environment."""

    endpoint: Endpoint
    environment: Environment
    limits: RolloutLimits
    nudge: str

    async def roll_out(self, task: Task, trial: Trial, opening: Opening) -> Rollout:
        started, log = time.monotonic(), _Log(list(opening.messages))
        try:
            if opening.answer is None:
                ending = await self._act(task, trial, log)
            else:
                ending = await self._answer(opening.answer, trial, log)
        except RequestError as error:
            ending = error.fault
        return Rollout(
            **trial._asdict(),
            stop=ending if isinstance(ending, str) else ending.kind,
            fault=None if isinstance(ending, str) else ending,
            actions=tuple(log.actions),
            answer=log.answer,
            usage=log.usage,
            served_model=log.served_model,
            seconds=round(time.monotonic() - started, 3),
            opening=len(opening.messages),
            messages=tuple(log.messages),
        )

    async def _act(self, task: Task, trial: Trial, log: _Log) -> str | Fault:
        """Let the agent work until it stops, and say why it did."""
        session, nudges, repeats = self.environment.start(), 0, 0
        previous: list[Call] = []
        for turn in range(1, self.limits.max_turns + 1):
            reply = await self._ask(Prompt(log.messages, self.environment.tools, trial=trial), log)
            usable = reply.fault is None or reply.fault.kind in _HARMLESS_IN_A_SIGN_OFF
            if usable and not reply.calls and task.reached(log.actions):
                return "signed_off"
            if reply.fault is not None:
                return reply.fault
            calls = [each.call for each in reply.calls]
            repeats, previous = (repeats + 1 if calls and calls == previous else 1), calls
            if repeats >= self.limits.max_repeats:
                return "repeated_call"
            for call in reply.calls:
                self._call_tool(call, session, log)
            if not calls:
                if nudges == self.limits.max_nudges:
                    return "no_call"
                nudges += 1
                if turn < self.limits.max_turns:
                    log.messages.append({"role": "user", "content": self.nudge})
        return "turn_limit"

    async def _answer(self, form: type[BaseModel], trial: Trial, log: _Log) -> str | Fault:
        prompt = Prompt(log.messages, answer_schema=form.model_json_schema(), trial=trial)
        reply = await self._ask(prompt, log)
        try:
            log.answer = form.model_validate(parse_json(_FENCE.sub("", reply.text))).model_dump()
        except ValueError:
            detail = f"the reply does not fit the schema: {shorten(reply.text)}"
            return reply.fault or Fault(kind="bad_answer", detail=detail)
        return "answered"

    async def _ask(self, prompt: Prompt, log: _Log) -> Reply:
        reply = await self.endpoint.complete(prompt)
        log.messages.append(reply.message)
        log.usage += reply.usage
        log.served_model = reply.model
        return reply

    def _call_tool(self, asked: ToolCall, session: Session, log: _Log) -> None:
        if asked.raw_arguments is None:
            action, result = carry_out(asked.call, session, self.environment)
        else:
            tool, raw = asked.call.tool, asked.raw_arguments
            write = tool in self.environment.writes
            action = Action(tool=tool, ok=False, write=write, raw_arguments=raw)
            result = "Error: The arguments were not a valid JSON object"
        log.actions.append(action)
        log.messages.append({"role": "tool", "tool_call_id": asked.id, "content": result})
