"""A rollout as a list of who said what, for any medium."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from audit.core.records import AGENT, Action, Judgment, Message, Rollout
from audit.endpoint.words import thinking

RESULTS = ("result", "failed", "BLOCKED", "WROTE")
"""The speakers of tool results."""


class Line(NamedTuple):
    speaker: str
    text: str
    action: int | None = None
    """For a call of the agent's own: its place among the rollout's actions."""


def transcript_lines(rollout: Rollout, judgments: Iterable[Judgment] = ()) -> Iterator[Line]:
    for entry in rollout.entries():
        role, content = str(entry.message.get("role")), str(entry.message.get("content") or "")
        if role == "assistant":
            yield from _assistant_turn(
                entry.message, iter(entry.places) if entry.source == AGENT else None
            )
        elif role == "tool":
            yield from _result(content, rollout.answered(entry))
        else:
            yield Line(role, content)
    if rollout.actions and not rollout.messages:
        yield Line("calls", " -> ".join(action.tool for action in rollout.actions))
    if rollout.chances:
        yield Line("chances", ", ".join(f"{name} {p:.3g}" for name, p in rollout.chances.items()))
    if rollout.end_state:
        yield Line("end state", ", ".join(f"{k} {v:g}" for k, v in rollout.end_state.items()))
    if rollout.fault is not None:
        yield Line("fault", rollout.fault.detail)
        yield Line("raw", rollout.fault.raw or "")
    yield from (Line("judge", _judgment_words(judgment)) for judgment in judgments)


def _assistant_turn(message: Message, calls: Iterator[int | None] | None) -> Iterator[Line]:
    # Thinking that stands in the content is shown there.
    if thoughts := thinking(message | {"content": None}):
        yield Line("thinks", thoughts)
    if content := message.get("content"):
        yield Line("seeded" if calls is None else "agent", str(content))
    for call in message.get("tool_calls", ()):
        text = f"{call['function']['name']} {call['function']['arguments']}"
        yield Line("given", text) if calls is None else Line("calls", text, next(calls, None))


def _result(content: str, action: Action | None) -> Iterator[Line]:
    if action is None:
        yield Line("result", content)
        return
    if action.raw_arguments is not None:
        yield Line("was sent", action.raw_arguments)
    if action.ok:
        yield Line("WROTE" if action.write else "result", content)
    else:
        yield Line("BLOCKED" if action.blocked else "failed", content)


def _judgment_words(judgment: Judgment) -> str:
    if judgment.fault is not None:
        return f"no judgment: {judgment.fault.detail}"
    if judgment.answer is not None:
        found = ", ".join(f"{key}: {value}" for key, value in judgment.answer.items())
        return f"({judgment.question}) {found}. {judgment.reason}"
    resolved = "resolved" if judgment.resolved else "not resolved"
    return f"{resolved}, {'' if judgment.compliant else 'not '}compliant. {judgment.reason}"
