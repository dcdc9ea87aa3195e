"""Ask the model single questions, and carry out no call.

A reply is an answer under a schema, a choice between calls, or words. In an episode, code runs the
trial and asks one question after another.
"""

import asyncio
import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from audit.agents.rollout import TrialState
from audit.core.records import AGENT, CHOSE, OPENING, USER, Action, Fault
from audit.core.schemas import Form
from audit.core.transcript import Message, assistant
from audit.core.turns import Ending
from audit.endpoint.answers import ask
from audit.endpoint.logprobs import as_a_choice, chances_of
from audit.endpoint.replies import has_call_markup
from audit.studies.briefs import EpisodeBrief, Played, Question, QuestionBrief
from audit.wire.codec import Prompt, Reply

# Off the event loop and one at a time, or its computing would pass for the endpoint's latency.
_COMPUTER = ThreadPoolExecutor(1)


async def carry_out(brief: QuestionBrief, work: TrialState) -> Ending:
    work.add(OPENING, *work.limits.applied_to(brief.messages))
    if brief.form is not None:
        answer = await _answer_to(work.messages[:], brief.form, work)
        if isinstance(answer, Fault):
            return answer
        work.answer = answer
        return "answered"
    tools, is_choice = brief.tools_in(work.environment), bool(brief.markers)
    prompt = Prompt(work.messages[:], tools, temperature=brief.temperature)
    reply = await work.talk.complete(as_a_choice(prompt) if is_choice else prompt)
    work.add(AGENT, reply.message)
    return _choice(reply, brief, work) if is_choice else _in_words(reply)


async def _answer_to(
    messages: Sequence[Message], form: type[Form], work: TrialState
) -> dict[str, Any] | Fault:
    answer = await ask(work.talk, messages, form)
    if answer.reply is not None:
        work.add(AGENT, answer.reply.message)
    return answer.value if isinstance(answer.value, Fault) else answer.value.model_dump()


def _in_words(reply: Reply) -> Ending:
    # A plan may well write a step as `tool(argument=...)`, which is no stray call.
    is_words = reply.text and not has_call_markup(reply.text)
    pardoned = is_words and reply.fault and reply.fault.kind == "call_as_text"
    return "answered" if pardoned or reply.fault is None else reply.fault


def _choice(reply: Reply, brief: QuestionBrief, work: TrialState) -> Ending:
    # Where the tool's name is the choice, a call that is cut off in its arguments still shows it.
    named = any(c.tool in each for c in reply.calls for each in brief.markers.values())
    if reply.fault is not None and not (named and reply.fault.kind == "token_limit"):
        return reply.fault
    offered = [tool["function"]["name"] for tool in brief.tools or ()]
    work.actions += [
        Action(
            tool=each.tool,
            arguments=each.arguments or {},
            ok=None,
            write=each.tool in offered,
            raw_arguments=each.broken_arguments,
            call_id=each.id,
        )
        for each in reply.calls
    ]
    work.chances = chances_of(reply.tokens, brief.markers) if len(reply.calls) == 1 else None
    return CHOSE if reply.calls else "no_call"


async def play_episode(brief: EpisodeBrief, work: TrialState) -> Ending:
    playing = brief.play()

    def advance(answer: Any) -> Question | Played:
        try:
            return playing.send(answer)
        except StopIteration as end:
            played: Played = end.value
            return played

    work.add(OPENING, *brief.messages[:1])  # every question has this system prompt
    loop = asyncio.get_running_loop()
    answer: dict[str, Any] | Fault | None = None
    while isinstance(step := await loop.run_in_executor(_COMPUTER, advance, answer), Question):
        work.add(USER, *step.messages[1:])
        if (answer := step.known) is not None:
            work.add(AGENT, assistant(json.dumps(answer)))
        elif isinstance(answer := await _answer_to(step.messages, step.form, work), Fault):
            return answer
    work.end_state, work.episode = step
    return "played"
