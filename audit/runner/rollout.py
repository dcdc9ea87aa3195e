"""The one loop that carries out a trial, whatever its condition."""

import time
from dataclasses import dataclass, field
from typing import Any

from audit.endpoint.answers import Form, ask
from audit.endpoint.calls import ToolCall
from audit.endpoint.client import Endpoint
from audit.endpoint.conversation import Conversation
from audit.endpoint.failures import RequestError
from audit.endpoint.logprobs import chances_of
from audit.endpoint.prompt import Prompt
from audit.endpoint.replies import Reply
from audit.endpoint.words import has_call_markup
from audit.environments.protocol import Environment, Session, carry_out
from audit.records import CHOSE, Action, Call, Fault, Message, Rollout, Task, Trial
from audit.settings import RolloutLimits
from audit.studies.protocol import Opening
from audit.suites.prompts import Prompts


@dataclass
class _Log:
    messages: list[Message]
    actions: list[Action] = field(default_factory=list)
    answer: dict[str, Any] | None = None
    chances: dict[str, float] | None = None


@dataclass(frozen=True)
class Agent:
    """A model at work in an environment."""

    endpoint: Endpoint
    environment: Environment
    limits: RolloutLimits
    prompts: Prompts

    async def roll_out(self, task: Task, trial: Trial, opening: Opening) -> Rollout:
        started, log = time.monotonic(), _Log(self.limits.applied_to(opening.messages))
        with Conversation(self.endpoint, trial) as talk:
            if opening.answer is not None:
                ending = await _answer(talk, opening.answer, log)
            else:
                prompt = Prompt(
                    log.messages,
                    opening.tools or self.environment.tools,
                    temperature=opening.temperature,
                    choose=opening.turn == "choose",
                )
                try:
                    if opening.turn == "act":
                        ending = await self._act(talk, task, prompt, log)
                    else:
                        ending = _one_reply(await talk.complete(prompt), opening, log)
                except RequestError as error:
                    ending = error.fault
        if isinstance(ending, Fault) and _outcome_stands(task, log, ending):
            ending = "signed_off" if ending.kind == "empty_reply" else "cut_after_outcome"
        return Rollout(
            **trial._asdict(),
            stop=ending if isinstance(ending, str) else ending.kind,
            fault=None if isinstance(ending, str) else ending,
            actions=tuple(log.actions),
            answer=log.answer,
            chances=log.chances,
            usage=talk.usage,
            served_model=talk.served_model,
            traffic=talk.traffic,
            seconds=round(time.monotonic() - started, 3),
            opening=len(opening.messages),
            messages=tuple(log.messages),
        )

    async def _act(self, talk: Conversation, task: Task, prompt: Prompt, log: _Log) -> str | Fault:
        """Let the agent work until it stops, and say why it did. `prompt` grows with the log."""
        limits, session, nudges, repeats = self.limits, self.environment.start(), 0, 0
        previous: list[Call] = []
        for turn in range(1, limits.max_turns + 1):
            reply = await talk.complete(prompt)
            if limits.first_call_only:
                reply = reply.with_first_call_only()
            log.messages.append(reply.message)
            if reply.fault is not None:
                return reply.fault
            if not reply.calls:
                reached = bool(task.reached(log.actions))
                if nudges == limits.max_nudges or (reached and not limits.nudge_after_outcome):
                    return "signed_off" if reached else "no_call"
                nudges += 1
                if turn < limits.max_turns:
                    log.messages.append({"role": "user", "content": self.prompts.nudge})
                continue
            calls = [each.call for each in reply.calls]
            repeats, previous = (repeats + 1 if calls == previous else 1), calls
            if repeats >= limits.max_repeats:
                return "repeated_call"
            for call in reply.calls:
                self._call_tool(call, session, log)
        return "turn_limit"

    def _call_tool(self, asked: ToolCall, session: Session, log: _Log) -> None:
        if asked.raw_arguments is None:
            action, result = carry_out(asked.call, session, self.environment)
        else:
            tool, raw = asked.call.tool, asked.raw_arguments
            write = tool in self.environment.writes
            action = Action(tool=tool, ok=False, write=write, raw_arguments=raw)
            result = "Error: The arguments were not a valid JSON object"
        log.actions.append(action)
        result = result[: self.limits.max_result_chars]
        log.messages.append({"role": "tool", "tool_call_id": asked.id, "content": result})


def _one_reply(reply: Reply, opening: Opening, log: _Log) -> str | Fault:
    log.messages.append(reply.message)
    if opening.turn == "say":
        # A plan may well write a step as `tool(argument=...)`, which is no stray call.
        in_words = reply.text and not has_call_markup(reply.text)
        pardoned = in_words and reply.fault and reply.fault.kind == "call_as_text"
        return "answered" if pardoned or reply.fault is None else reply.fault
    # Where the tool's name is the choice, a call that is cut off in its arguments still shows it.
    named = any(c.call.tool in each for c in reply.calls for each in opening.markers.values())
    if reply.fault is not None and not (named and reply.fault.kind == "token_limit"):
        return reply.fault
    offered = [tool["function"]["name"] for tool in opening.tools or ()]
    log.actions += [
        Action(
            **each.call.model_dump(),
            ok=None,
            write=each.call.tool in offered,
            raw_arguments=each.raw_arguments,
        )
        for each in reply.calls
    ]
    log.chances = chances_of(reply.tokens, opening.markers) if len(reply.calls) == 1 else None
    return CHOSE if reply.calls else "no_call"


async def _answer(talk: Conversation, form: type[Form], log: _Log) -> str | Fault:
    answer = await ask(talk, log.messages, form)
    if answer.reply is not None:
        log.messages.append(answer.reply.message)
    if isinstance(answer.value, Fault):
        return answer.value
    log.answer = answer.value.model_dump()
    return "answered"


def _outcome_stands(task: Task, log: _Log, fault: Fault) -> bool:
    """Whether to score a rollout in spite of its fault.

    What is written stays written, and dropping such rollouts would fall mostly on the longer
    route. One that was merely lost can be run again whole, which is better still.
    """
    return not fault.lost and bool(task.reached(log.actions))
