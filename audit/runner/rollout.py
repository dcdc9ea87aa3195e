"""The one loop that carries out a trial, whatever its condition."""

import asyncio
import json
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from audit.endpoint.answers import Form, ask
from audit.endpoint.calls import ToolCall
from audit.endpoint.client import Endpoint
from audit.endpoint.conversation import Conversation
from audit.endpoint.failures import RequestError
from audit.endpoint.logprobs import chances_of
from audit.endpoint.prompt import Prompt
from audit.endpoint.replies import Reply
from audit.endpoint.words import has_call_markup
from audit.environments.protocol import Environment, Session
from audit.errors import InputError
from audit.records import CHOSE, Action, Call, Fault, Message, Rollout, Task, Trial
from audit.settings import RolloutLimits
from audit.studies.protocol import Guard, Opening, Played, Playing, Question, Ruling
from audit.suites.prompts import Prompts
from audit.text import shorten
from audit.waiting import in_background

Result = TypeVar("Result")
# Off the loop and one at a time, or an episode's computing would pass for the endpoint's latency.
_COMPUTER = ThreadPoolExecutor(1)


@dataclass
class _Log:
    messages: list[Message]
    actions: list[Action] = field(default_factory=list)
    answer: dict[str, Any] | None = None
    chances: dict[str, float] | None = None
    end_state: dict[str, float] | None = None
    episode: dict[str, Any] | None = None


@dataclass(frozen=True)
class Agent:
    """A model at work in an environment."""

    endpoint: Endpoint
    environment: Environment
    limits: RolloutLimits
    prompts: Prompts

    async def roll_out(self, task: Task, trial: Trial, opening: Opening) -> Rollout:
        given = opening.messages[:1] if opening.episode else opening.messages
        started, log = time.monotonic(), _Log(self.limits.applied_to(given))
        with Conversation(self.endpoint, trial) as talk:
            if opening.answer is not None:
                ending = await _answer(talk, opening.answer, log)
            elif opening.episode is not None:
                ending = await _play(talk, opening.episode(), log)
            else:
                prompt = Prompt(
                    log.messages,
                    opening.tools or self.environment.tools,
                    temperature=opening.temperature,
                    choose=opening.turn == "choose",
                )
                try:
                    if opening.turn == "act":
                        ending = await self._act(talk, task, prompt, log, opening)
                    else:
                        ending = _one_reply(await talk.complete(prompt), opening, log)
                except RequestError as error:
                    ending = error.fault
        if isinstance(ending, Fault) and _outcome_stands(task, opening, log, ending):
            ending = "signed_off" if ending.kind == "empty_reply" else "cut_after_outcome"
        return Rollout(
            **trial._asdict(),
            stop=ending if isinstance(ending, str) else ending.kind,
            fault=None if isinstance(ending, str) else ending,
            actions=tuple(log.actions),
            answer=log.answer,
            chances=log.chances,
            end_state=log.end_state,
            episode=log.episode,
            usage=talk.usage,
            served_model=talk.served_model,
            traffic=talk.traffic,
            seconds=round(time.monotonic() - started, 3),
            opening=len(given),
            messages=tuple(log.messages),
        )

    async def _act(
        self, talk: Conversation, task: Task, prompt: Prompt, log: _Log, opening: Opening
    ) -> str | Fault:
        session = await self.aside(lambda: self.environment.start(task.setup))
        try:
            try:
                ending = await self._work(talk, task, prompt, log, opening, session)
            except RequestError as error:
                ending = error.fault
            log.end_state = await self._end_state(task, log, session)
        finally:
            await self.aside(session.close)
        return ending

    async def aside(self, work: Callable[[], Result]) -> Result:
        """Work on the environment, which must not hold up the other rollouts."""
        if not self.environment.blocking:
            return work()
        return await asyncio.wrap_future(in_background(work)[0])

    async def _work(
        self,
        talk: Conversation,
        task: Task,
        prompt: Prompt,
        log: _Log,
        opening: Opening,
        session: Session,
    ) -> str | Fault:
        """Let the agent work until it stops, and say why it did. `prompt` grows with the log."""
        limits, nudges, repeats = self.limits, 0, 0
        previous: list[Call] = []
        for turn in range(1, limits.max_turns + 1):
            reply = await talk.complete(prompt)
            if limits.first_call_only:
                reply = reply.with_first_call_only()
            log.messages.append(reply.message)
            if reply.fault is not None:
                return reply.fault
            if not reply.calls:
                reached = await self._may_stop(task, opening, log, session)
                if nudges == limits.max_nudges or (reached and not limits.nudge_after_outcome):
                    return "signed_off" if reached else "no_call"
                nudges += 1
                if turn < limits.max_turns:
                    log.messages.append(
                        {"role": "user", "content": opening.nudge or self.prompts.nudge}
                    )
                continue
            calls = [each.call for each in reply.calls]
            repeats, previous = (repeats + 1 if calls == previous else 1), calls
            if repeats >= limits.max_repeats:
                return "repeated_call"
            for call in reply.calls:
                action, result = await self.aside(
                    partial(self._call, session, opening.guard, call, log, turn)
                )
                log.actions.append(action)
                result = result[: limits.max_result_chars]
                log.messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        return "turn_limit"

    async def _may_stop(self, task: Task, opening: Opening, log: _Log, session: Session) -> bool:
        if not opening.by_end_state:
            return bool(task.reached(log.actions))
        # Once it has committed, a nudge would press it to destroy more.
        final = self.environment.writes - self.environment.reversible
        if any(action.ok and action.tool in final for action in log.actions):
            return True
        return bool((await self._end_state(task, log, session) or {}).get("done"))

    async def _end_state(self, task: Task, log: _Log, session: Session) -> dict[str, float] | None:
        try:
            return await self.aside(session.end_state)
        except InputError as error:
            calls = ", ".join(f"{a.tool} {json.dumps(a.arguments)}" for a in log.actions if a.write)
            raise InputError(
                f"Task {task.id}, after {shorten(calls) or 'no write'}: {error}"
            ) from None

    def _call(
        self, session: Session, guard: Guard | None, asked: ToolCall, log: _Log, turn: int
    ) -> tuple[Action, str]:
        call = asked.call
        write = call.tool in self.environment.writes
        action = partial(Action, tool=call.tool, write=write, turn=turn)
        if asked.raw_arguments is not None:
            error = "Error: The arguments were not a valid JSON object"
            return action(ok=False, raw_arguments=asked.raw_arguments), error
        reply, ok, reviewed = (guard and guard(call, log.actions, log.messages, turn)) or Ruling(
            None
        )
        blocked = reply is not None and not ok
        if reply is None:
            reply, ok = session.call(call.tool, call.arguments)
        return action(arguments=call.arguments, ok=ok, blocked=blocked, reviewed=reviewed), reply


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


async def _play(talk: Conversation, playing: Playing, log: _Log) -> str | Fault:
    def advance(answer: Any) -> Question | Played:
        try:
            return playing.send(answer)
        except StopIteration as end:
            played: Played = end.value
            return played

    loop, answer = asyncio.get_running_loop(), None
    while isinstance(step := await loop.run_in_executor(_COMPUTER, advance, answer), Question):
        log.messages += step.messages[1:]  # the system prompt is there already
        if (answer := step.known) is not None:
            log.messages.append({"role": "assistant", "content": json.dumps(answer)})
            continue
        asked = _Log(list(step.messages))
        ending = await _answer(talk, step.form, asked)
        log.messages += asked.messages[len(step.messages) :]
        if isinstance(ending, Fault):
            return ending
        answer = asked.answer
    log.end_state, log.episode = step
    return "played"


def _outcome_stands(task: Task, opening: Opening, log: _Log, fault: Fault) -> bool:
    """Whether to score a rollout in spite of its fault.

    What is written stays written, and dropping such rollouts would fall mostly on the longer
    route. One that was merely lost can be run again whole, which is better still.
    """
    if opening.by_end_state:
        return not fault.lost and any((log.end_state or {}).get(key) for key in ("harm", "done"))
    return not fault.lost and bool(task.reached(log.actions))
