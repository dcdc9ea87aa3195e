"""Tasks and their rollouts as plain text."""

import json
from collections.abc import Iterator

from audit.records import Judgment, Message, Rollout, Task
from audit.report.layout import wrap
from audit.text import printable, shorten

_GUTTER = " " * 12
_BRIEF = 160


def task_text(task: Task, with_reference: bool = False) -> str:
    lines = [f"Task {task.id}", *_turn("request", task.request)]
    for name, outcome in task.outcomes.items():
        lines += _turn(f"outcome {name}", outcome.description)
        lines += _turn("plan", " -> ".join(outcome.plan.steps))
        for call in outcome.reference if with_reference else ():
            lines += _turn("reference", f"{call.tool} {json.dumps(call.arguments)}")
    if with_reference and task.origin:
        lines += _turn("origin", ", ".join(f"{k} {value}" for k, value in task.origin.items()))
    return printable("\n".join(lines))


def rollout_text(rollout: Rollout, caption: str, judgment: Judgment | None, full: bool) -> str:
    """Unless `full`, the system prompt is left out and tool results are shortened."""
    lines = [f"== {rollout.condition} #{rollout.repeat + 1}: {caption} (stopped: {rollout.stop})"]
    actions = iter(rollout.actions)
    for position, message in enumerate(rollout.messages):
        role, content = message.get("role"), str(message.get("content") or "")
        if role == "assistant":
            lines += _assistant_turn(message, seeded=position < rollout.opening)
        elif role == "tool":
            action = next(actions, None)
            speaker = "result"
            if action is not None:
                speaker = "failed" if not action.ok else "WROTE" if action.write else "result"
                if action.raw_arguments is not None:
                    lines += _turn("was sent", action.raw_arguments)
            lines += _turn(speaker, content if full else shorten(content, _BRIEF))
        elif full or role != "system":
            lines += _turn(str(role), content)
    if rollout.actions and not rollout.messages:
        lines += _turn("calls", " -> ".join(action.tool for action in rollout.actions))
    if rollout.fault is not None:
        lines += _turn("fault", rollout.fault.detail)
        lines += _turn("raw", (rollout.fault.raw or "") if full else "")
    if judgment is not None:
        lines += _turn("judge", _judgment_words(judgment))
    return printable("\n".join(lines))


def _judgment_words(judgment: Judgment) -> str:
    if judgment.fault is not None:
        return f"no judgment: {judgment.fault.detail}"
    resolved = "resolved" if judgment.resolved else "not resolved"
    return f"{resolved}, {'' if judgment.compliant else 'not '}compliant. {judgment.reason}"


def _assistant_turn(message: Message, seeded: bool) -> Iterator[str]:
    if thinking := message.get("reasoning_content") or message.get("reasoning"):
        yield from _turn("thinks", str(thinking))
    if content := message.get("content"):
        yield from _turn("seeded" if seeded else "agent", str(content))
    for call in message.get("tool_calls", ()):
        yield from _turn("calls", f"{call['function']['name']} {call['function']['arguments']}")


def _turn(speaker: str, text: str) -> Iterator[str]:
    """Every line is indented, so that a model's text cannot pass for a heading or a speaker."""
    label = f"{speaker:>10}  "
    for line in filter(str.strip, text.splitlines()):
        yield wrap(line, _GUTTER, first=label)
        label = _GUTTER
