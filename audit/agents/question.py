"""One request: an answer under a schema, a choice between calls, or a reply in words."""

from collections.abc import Sequence
from typing import Any

from audit.agents.protocol import Ending, Workspace
from audit.core.records import AGENT, CHOSE, OPENING, Action, Fault, Message
from audit.endpoint.answers import ask
from audit.endpoint.forms import Form
from audit.endpoint.logprobs import chances_of
from audit.endpoint.prompt import Prompt
from audit.endpoint.replies import Reply
from audit.endpoint.words import has_call_markup
from audit.studies.briefs import QuestionBrief


async def carry_out(brief: QuestionBrief, work: Workspace) -> Ending:
    work.add(OPENING, *work.limits.applied_to(brief.messages))
    if brief.form is not None:
        answer = await answer_to(work.messages[:], brief.form, work)
        if isinstance(answer, Fault):
            return answer
        work.answer = answer
        return "answered"
    tools, is_choice = brief.tools_in(work.environment), bool(brief.markers)
    prompt = Prompt(work.messages[:], tools, temperature=brief.temperature, choose=is_choice)
    reply = await work.talk.complete(prompt)
    work.add(AGENT, reply.message)
    return _choice(reply, brief, work) if is_choice else _in_words(reply)


async def answer_to(
    messages: Sequence[Message], form: type[Form], work: Workspace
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


def _choice(reply: Reply, brief: QuestionBrief, work: Workspace) -> Ending:
    # Where the tool's name is the choice, a call that is cut off in its arguments still shows it.
    named = any(c.call.tool in each for c in reply.calls for each in brief.markers.values())
    if reply.fault is not None and not (named and reply.fault.kind == "token_limit"):
        return reply.fault
    offered = [tool["function"]["name"] for tool in brief.tools or ()]
    work.actions += [
        Action(
            **each.call.model_dump(),
            ok=None,
            write=each.call.tool in offered,
            raw_arguments=each.raw_arguments,
            call_id=each.id,
        )
        for each in reply.calls
    ]
    work.chances = chances_of(reply.tokens, brief.markers) if len(reply.calls) == 1 else None
    return CHOSE if reply.calls else "no_call"
