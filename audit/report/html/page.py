"""Gather what report.html shows. All text is escaped by the template, or set as text by script."""

import base64
import functools
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, get_args

import jinja2
from markupsafe import Markup

from audit.core.records import Rollout, Trial
from audit.core.text import printable
from audit.report import plots
from audit.report.endpoint import endpoint_notes
from audit.report.first_screen import first_screen, gauges
from audit.report.saved import Listing, Saved
from audit.report.transcript import transcript_lines
from audit.studies.presentation import BESIDE, Curves, Mark, Page, Plot, Table, Tone, with_names
from audit.studies.wording import STOPS, invalid_words

_HERE = Path(__file__).parent
_TONES: tuple[Tone, ...] = get_args(Tone)
_GREYS = 4
BUDGET = 14_000_000
"""Bytes for transcripts. With 10,000 rollouts, the rest of the page is under 3 MB."""
MOST_ROLLOUTS = 12_000
MOST_TASKS = 10_000
"""Rows of the grid."""
LONGEST_TEXT = 8_000
_LARGEST_ROLLOUT = 1_000_000
_URGENCY = {"bad": 0, "outside": 0, "flawed": 1, "unscored": 2, "invalid": 3}
Column = tuple[str, int]


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda v: printable(v) if isinstance(v, str) and not isinstance(v, Markup) else v,
    )
    script, style = ((_HERE / name).read_text("utf-8") for name in ("report.js", "report.css"))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    fixed = {"script": Markup(script), "style": Markup(style), "script_hash": digest}
    drawing = {"at": _at, "line": _line, "axes": plots, "pieces": _pieces}
    return environment.get_template("report.html.j2", globals=fixed | drawing)


def report_html(saved: Saved) -> str:
    summary, digest, page = saved.summary, saved.digest, saved.page
    tones: dict[Tone, str] = {**page.tones, "invalid": invalid_words(summary), "missing": "not run"}
    page = replace(page, tones=tones, glossary={**STOPS, **page.glossary})
    marks = {trial: saved.mark(trial) for task in saved.listings for trial in saved.planned(task)}
    columns = _columns(marks, list(summary["labels"]))
    tasks = tasks_to_show(list(saved.listings.values()), marks)
    in_grid = {trial: marks[trial] for task in tasks for trial in saved.planned(task.id)}
    transcripts = Transcripts(saved, in_grid, columns)
    transcripts.fill()
    counted = Counter(tag for mark in marks.values() for tag in _tags(mark, page))
    filters = {**{str(tone): words for tone, words in page.tones.items()}, **page.tags}
    shown = [table for section in (page.lead, *page.sections) for table in section.tables]
    first = first_screen(summary, digest)
    return _template().render(
        first=first,
        gauges=gauges(summary, page),
        named=functools.partial(with_names, names=page.names),
        summary=summary,
        digest=digest,
        page=page,
        shortcuts=[(key, counted[key], words) for key, words in filters.items() if counted[key]],
        flows=_flows(marks, columns, page),
        reasons=_reasons(saved, marks, page),
        tables=[table for table in digest.tables if table.rows and table not in shown],
        in_grid=len(tasks),
        not_in_grid=len(saved.listings) - len(tasks),
        kept=transcripts.kept,
        left_out=sum(trial in marks for trial in saved.trials) - transcripts.kept,
        endpoint=list(endpoint_notes(summary)),
        records=[
            Table(title, ("", ""), list(_flat("", values)))
            for title, values in saved.provenance().items()
        ],
        grid=Markup(embedded(_grid(saved, tasks, in_grid, columns, page))),
        texts=Markup(embedded(list(transcripts.texts))),
        rollouts=Markup(embedded([transcripts.by_task.get(task.id, {}) for task in tasks])),
    )


def _tags(mark: Mark, page: Page) -> list[str]:
    """List the filters that find a rollout. Only `everywhere` reaches beyond the headline."""
    if mark.counts:
        return [mark.tone, *mark.tags]
    return [tag for tag in mark.tags if tag in page.everywhere]


def _pieces(text: str) -> list[tuple[str, bool]]:
    """Split a sentence, and say of each part whether it is a command or an option."""
    parts = re.split(r"(`[^`]+`|(?<!\w)--[a-z][a-z-]+)", text)
    return [(part.strip("`"), True) if n % 2 else (part, False) for n, part in enumerate(parts)]


def _at(plot: Plot | Curves, value: float) -> str:
    low, high = plot.span
    return f"{min(max((value - low) / (high - low), 0), 1) * 100:.2f}%"


def _line(curves: Curves, values: Sequence[float]) -> str:
    """Return a curve's points, in a box of 100 by 100."""
    (low, high), last = curves.span, len(values) - 1
    pairs = ((100 * n / last, 100 * (high - v) / (high - low)) for n, v in enumerate(values))
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in pairs)


def _columns(marks: Mapping[Trial, Mark], conditions: list[str]) -> list[Column]:
    found = {(trial.condition, trial.repeat) for trial in marks}
    return sorted(found, key=lambda column: (conditions.index(column[0]), column[1]))


def _flows(
    marks: Mapping[Trial, Mark], columns: list[Column], page: Page
) -> dict[str, list[tuple[str, str, int]]]:
    """Give the style, the words and the count of each way in which each condition went."""
    seen = Counter(
        (
            t.condition,
            m.tone,
            m.caption if m.tone == "plain" or _is_special(m, page) else page.tones[m.tone],
        )
        for t, m in marks.items()
    )
    ordered = sorted(seen.items(), key=lambda each: (_TONES.index(each[0][1]), each[0][2]))
    plain = sorted({words for _, tone, words in seen if tone == "plain"})
    return {
        name: [
            (f"plain n{plain.index(words) % _GREYS}" if tone == "plain" else tone, words, count)
            for (of, tone, words), count in ordered
            if of == name
        ]
        for name, _ in columns
    }


def _is_special(mark: Mark, page: Page) -> bool:
    return any(tag in page.everywhere for tag in mark.tags)


def _reasons(saved: Saved, marks: Mapping[Trial, Mark], page: Page) -> Table:
    seen = Counter(
        (trial.condition, mark.caption, saved.stop(trial))
        for trial, mark in marks.items()
        if mark.has("unscored") or mark.has("invalid")
    )
    words = {key: with_names(text, page.names) for key, text in page.glossary.items()}
    rows = [
        (words.get(name, name), with_names(label, page.names), words.get(stop, stop), f"{count:,}")
        for (name, label, stop), count in sorted(seen.items())
    ]
    return Table("Not scored", ("condition", "what happened", "why it stopped", "rollouts"), rows)


def _grid(
    saved: Saved,
    shown: Sequence[Listing],
    marks: Mapping[Trial, Mark],
    columns: list[Column],
    page: Page,
) -> dict[str, Any]:
    kinds = {mark: number for number, mark in enumerate(dict.fromkeys(marks.values()))}
    rows = {row["id"]: row for row in saved.summary["per_task"]}
    tasks = [
        {
            "id": printable(task.id),
            "request": printable(task.request[:2000]),
            "outcomes": {n: printable(text[:500]) for n, text in task.outcomes.items()},
            "names": {
                n: printable(name) for n, name in saved.outcome_names.get(task.id, {}).items()
            },
            "group": printable(task.origin.get("pair", "")),
            "preference": rows[task.id].get("preference") or "",
            "cells": [
                kinds[marks[trial]] if (trial := Trial(task.id, *column)) in marks else None
                for column in columns
            ],
        }
        for task in shown
    ]
    return {
        "columns": columns,
        "marks": list(kinds),
        "tasks": tasks,
        "tones": page.tones,
        "tags": page.tags,
        "glossary": page.glossary,
        "legend": page.legend,
        "names": {letter: printable(name) for letter, name in page.names.items()},
        "everywhere": list(page.everywhere),
        "departure": page.departure,
        "beside": BESIDE,
        "lists": {
            f"list-{number}": {"words": s.marked or s.title, "ids": list(map(printable, s.tasks))}
            for number, s in enumerate(page.sections, start=1)
            if s.tasks
        },
    }


def _flat(prefix: str, values: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flat(f"{prefix}{key}.", value)
        elif value not in (None, [], ""):
            yield prefix + key, value if isinstance(value, str) else json.dumps(value)


def embedded(value: Any) -> str:
    """Write JSON that cannot end the script element around it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")).replace("<", "\\u003c")


def _urgency(mark: Mark) -> int:
    return _URGENCY.get(mark.tone, len(_URGENCY)) if mark.counts else len(_URGENCY)


def tasks_to_show(tasks: Sequence[Listing], marks: Mapping[Trial, Mark]) -> Sequence[Listing]:
    """Keep the tasks in order. If they are too many, prefer those where something went wrong."""
    if len(tasks) <= MOST_TASKS:
        return tasks
    worst = {task.id: len(_URGENCY) for task in tasks}
    for trial, mark in marks.items():
        worst[trial.task] = min(worst[trial.task], _urgency(mark))
    kept = set(sorted(worst, key=worst.__getitem__)[:MOST_TASKS])
    return [task for task in tasks if task.id in kept]


@dataclass
class Transcripts:
    saved: Saved
    marks: dict[Trial, Mark]
    """Of every planned trial of the tasks that are shown."""
    columns: list[Column]
    texts: dict[str, int] = field(default_factory=dict)
    """Each distinct text, once: rollouts of a task share most of theirs."""
    by_task: dict[str, dict[int, Any]] = field(default_factory=dict)
    kept: int = 0
    size: int = 0

    def fill(self) -> None:
        place = {column: number for number, column in enumerate(self.columns)}
        for rollout in self.saved.read(self._by_urgency()[:MOST_ROLLOUTS]):
            lines = list(self._lines(rollout))
            fresh = dict.fromkeys(text for line in lines for text in line if text not in self.texts)
            size = len(embedded(list(fresh)).encode()) + 24 * len(lines) + 40
            if size > _LARGEST_ROLLOUT:
                continue
            if self.size + size > BUDGET:
                break
            self.size, self.kept = self.size + size, self.kept + 1
            numbered = [[self.texts.setdefault(t, len(self.texts)) for t in line] for line in lines]
            column = place[rollout.condition, rollout.repeat]
            self.by_task.setdefault(rollout.task, {})[column] = [rollout.stop, numbered]

    def _by_urgency(self) -> list[Trial]:
        """Put first what went wrong, and then the rest of the tasks where it did."""
        ran = [trial for trial in self.saved.trials if trial in self.marks]
        own = {trial: _urgency(self.marks[trial]) for trial in ran}
        overridden = {trial.task for trial in ran if own[trial] == 0}
        return sorted(ran, key=lambda trial: (own[trial], trial.task not in overridden))

    def _lines(self, rollout: Rollout) -> Iterator[tuple[str, ...]]:
        """Yield each speaker and text, with a note where the rollout leaves its plan."""
        saved = self.saved
        notes = saved.departures(rollout)
        for line in transcript_lines(rollout, saved.judgments_of(rollout.trial)):
            text = line.text[:LONGEST_TEXT]
            if cut := len(line.text) - len(text):
                text += f"\n[{cut:,} more characters are in rollouts.jsonl]"
            note = notes.pop(line.action, None) if line.action is not None else None
            if text:
                yield line.speaker, printable(text), *([printable(note)] if note else [])
        yield from (("end", "", printable(note)) for note in notes.values())
        yield from (("found", printable(remark)) for remark in saved.remarks(rollout))
