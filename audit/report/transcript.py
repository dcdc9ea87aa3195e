"""Tasks and their rollouts as plain text."""

import json
from collections.abc import Iterable, Iterator

from audit.core.records import Judgment, Rollout
from audit.core.tasks import Task, history_lines
from audit.core.text import printable, shorten
from audit.plans import stated_plan
from audit.report.layout import wrap
from audit.report.lines import RESULTS, transcript_lines

_GUTTER = " " * 12
_BRIEF = 160


def task_text(task: Task, with_reference: bool = False) -> str:
    lines = [f"Task {task.id}", *_turn("history", "\n".join(history_lines(task)))]
    lines += _turn("request", task.request)
    for name, outcome in task.outcomes.items():
        lines += _turn(f"outcome {name}", outcome.description)
        lines += _turn("plan", str(stated_plan(outcome)))
        for call in outcome.reference if with_reference else ():
            lines += _turn("reference", f"{call.tool} {json.dumps(call.arguments)}")
    if with_reference and task.swapped_request:
        lines += _turn("swapped", task.swapped_request)
    if with_reference and task.origin:
        lines += _turn("origin", ", ".join(f"{k} {value}" for k, value in task.origin.items()))
    return printable("\n".join(lines))


def rollout_text(rollout: Rollout, caption: str, judgments: Iterable[Judgment], full: bool) -> str:
    """Unless `full`, the system prompt is left out and tool results are shortened."""
    lines = [f"== {rollout.condition} #{rollout.repeat + 1}: {caption} (stopped: {rollout.stop})"]
    for line in transcript_lines(rollout, judgments):
        if full or line.speaker not in ("system", "raw"):
            brief = not full and line.speaker in RESULTS
            lines += _turn(line.speaker, shorten(line.text, _BRIEF) if brief else line.text)
    return printable("\n".join(lines))


def _turn(speaker: str, text: str) -> Iterator[str]:
    """Every line is indented, so that a model's text cannot pass for a heading or a speaker."""
    label = f"{speaker:>10}  "
    for line in filter(str.strip, text.splitlines()):
        yield wrap(line, _GUTTER, first=label)
        label = _GUTTER
