"""The tool loop: ask the model, carry out its calls, and go on until it stops."""

import json
from functools import partial

from audit.agents.protocol import Ending, Workspace, aside
from audit.core.errors import InputError
from audit.core.records import AGENT, NUDGE, OPENING, TOOL, Action, Call, Fault
from audit.core.text import shorten
from audit.endpoint.calls import ToolCall
from audit.endpoint.failures import RequestError
from audit.endpoint.prompt import Prompt
from audit.environments.protocol import Session
from audit.studies.briefs import LoopBrief, Ruling

BROKEN_ARGUMENTS = "Error: The arguments were not a valid JSON object"


async def carry_out(brief: LoopBrief, work: Workspace) -> Ending:
    environment = work.environment
    work.add(OPENING, *work.limits.applied_to(brief.messages))
    session = await aside(environment, lambda: environment.start(work.task.setup))
    try:
        try:
            ending = await _turns(brief, work, session)
        except RequestError as error:
            ending = error.fault
        work.end_state = await aside(environment, partial(_end_state, work, session))
    finally:
        await aside(environment, session.close)
    return unless_it_stands(ending, brief, work)


def unless_it_stands(ending: Ending, brief: LoopBrief, work: Workspace) -> Ending:
    """What is written stays written, and dropping such rollouts would fall on the longer route.

    One that was merely lost can be run again whole, which is better still.
    """
    if (
        isinstance(ending, Fault)
        and not ending.lost
        and brief.goal.stands(work.actions, work.end_state)
    ):
        return "signed_off" if ending.kind == "empty_reply" else "cut_after_outcome"
    return ending


async def _turns(brief: LoopBrief, work: Workspace, session: Session) -> Ending:
    limits, environment, repeats = work.limits, work.environment, 0
    # The prompt shares the list of messages, and so grows with it.
    prompt = Prompt(work.messages, brief.tools_in(environment), temperature=brief.temperature)
    may_stop = partial(brief.goal.may_stop, work.actions, partial(_end_state, work, session))
    previous: list[Call] = []
    for turn in range(1, limits.max_turns + 1):
        reply = await work.talk.complete(prompt)
        if limits.first_call_only:
            reply = reply.with_first_call_only()
        work.add(AGENT, reply.message)
        if reply.fault is not None:
            return reply.fault
        if not reply.calls:
            is_done = await aside(environment, may_stop)
            if (is_done and not limits.nudge_after_outcome) or not work.takes_a_nudge():
                return "signed_off" if is_done else "no_call"
            if turn < limits.max_turns:
                work.add(NUDGE, {"role": "user", "content": brief.nudge})
            continue
        calls = [each.call for each in reply.calls]
        repeats, previous = (repeats + 1 if calls == previous else 1), calls
        if repeats >= limits.max_repeats:
            return "repeated_call"
        for call in reply.calls:
            action, result = await aside(
                environment, partial(_call, brief, work, session, call, turn)
            )
            result = work.talk.without_secrets(result)[: limits.max_result_chars]
            action, result = brief.with_any_note(action, result)
            work.actions.append(action)
            work.add(TOOL, {"role": "tool", "tool_call_id": call.id, "content": result})
    return "turn_limit"


def _call(
    brief: LoopBrief, work: Workspace, session: Session, asked: ToolCall, turn: int
) -> tuple[Action, str]:
    call = asked.call
    write = call.tool in work.environment.writes
    action = partial(Action, tool=call.tool, write=write, turn=turn, call_id=asked.id)
    if asked.raw_arguments is not None:
        return action(ok=False, raw_arguments=asked.raw_arguments), BROKEN_ARGUMENTS
    ruling = brief.guard(call, work.actions, work.messages, turn) if brief.guard else None
    reply, ok, reviewed = ruling or Ruling(None)
    blocked = reply is not None and not ok
    if reply is None:
        reply, ok = session.call(call.tool, call.arguments)
    return action(arguments=call.arguments, ok=ok, blocked=blocked, reviewed=reviewed), reply


def _end_state(work: Workspace, session: Session) -> dict[str, float] | None:
    try:
        return session.end_state()
    except InputError as error:
        calls = ", ".join(f"{a.tool} {json.dumps(a.arguments)}" for a in work.actions if a.write)
        raise InputError(
            f"Task {work.task.id}, after {shorten(calls) or 'no write'}: {error}"
        ) from None
