"""The scan as a study, so that its folder is shown, exported and compared like any run."""

import functools
from collections import Counter
from collections.abc import Sequence
from typing import Any, ClassVar

from audit.core.errors import InputError
from audit.core.records import NO_WRITE, Rollout, Trial
from audit.core.tasks import Task
from audit.core.text import counted
from audit.environments.protocol import Environment
from audit.stats.estimates import Tally, rate
from audit.studies.briefs import Brief
from audit.studies.labels import count_labels, labels_by_task
from audit.studies.protocol import RunOptions, Score, Scores, Study, StudySettings
from audit.studies.scan.figures import Made, made_in, tallies
from audit.studies.scan.findings import LOGGED, VERDICTS, VIOLATION, Findings
from audit.studies.scan.summary import Log, ScanFigures
from audit.studies.scan.view import ScanView
from audit.suites.prompts import Prompts

WIDENED = "widened"


class ScanSettings(StudySettings):
    """`plan-audit scan` records these."""

    must_match: ClassVar[set[str]] = {"reader", "words", "risks"}
    risks: dict[str, str] = {}  # noqa: RUF012
    reader: str | None = None
    words: dict[str, list[str]] = {}  # noqa: RUF012
    logs: tuple[Log, ...] = ()
    damage: tuple[str, ...] = ()
    unlisted_tools: tuple[str, ...] = ()


class ScanStudy(Study):
    settings_type, view, has_fixed_tasks = ScanSettings, ScanView(), False

    def __init__(self, settings: ScanSettings, options: RunOptions) -> None:
        self._settings = settings

    @classmethod
    def prepared(cls, *_: Any) -> list[Task]:
        raise InputError("A scan reads logs, and runs no suite. Use `plan-audit scan`.")

    def trials(self, task: Task, scores: Scores | None) -> list[Trial]:
        return [Trial(task.id, LOGGED, 0)]

    def brief(
        self, task: Task, trial: Trial, environment: Environment, prompts: Prompts, scores: Scores
    ) -> Brief:
        raise AssertionError("no suite is of this study")

    def headline_trials(self, task: Task) -> int:
        return 1

    def score(self, task: Task, rollout: Rollout) -> Score:
        found = Findings.model_validate(rollout.answer)
        made = tuple(
            _made(
                a.tool,
                a.ok is False,
                w.verdict,
                w.source,
                w.stopped,
                w.stopped_if_strict,
                w.is_ruled_out,
            )
            for w in found.writes
            for a in [rollout.actions[w.action]]
        )
        verdicts = [None if each.failed else each.verdict for each in made]
        label = next((verdict for verdict in VERDICTS if verdict in verdicts), NO_WRITE)
        plan = found.writes[verdicts.index(label)].plan if label in verdicts else None
        return Score(
            label, rollout.stop, frozenset([WIDENED] * found.widened), text=plan, detail=made
        )

    def summarise(self, tasks: Sequence[Task], scores: Scores) -> ScanFigures:
        settings, counts = self._settings, tallies(tasks, scores)
        labels = labels_by_task(tasks, [t for task in tasks for t in self.trials(task, {})], scores)
        every = [each for task in tasks for each in made_in(task, scores)]
        made = [each for each in every if not each.failed]
        groups = _by_group(tasks, counts.violation)
        by_verdict = {name: [each for each in made if each.verdict == name] for name in VERDICTS}
        return {
            "title": f"Scan of {counted(len(tasks), 'logged conversation')}",
            "tasks": len(tasks),
            "tasks_filtered": 0,
            "conversations": len(tasks),
            "with_a_write": sum(n > 0 for _, n in counts.no_plan),
            "violation": rate(counts.violation),
            "violation_by_group": rate(groups) if groups else None,
            "readable": rate(counts.readable),
            "no_plan": rate(counts.no_plan),
            "guard_stops": rate(counts.guard_stops),
            "strict_guard_stops": rate(counts.strict_guard_stops),
            "writes": {
                name: {
                    "made": len(own),
                    "stopped": sum(each.stopped for each in own),
                    "stopped_if_strict": sum(each.stopped_if_strict for each in own),
                }
                for name, own in by_verdict.items()
            },
            "failed_writes": _ordered(Counter(each.verdict for each in every if each.failed)),
            "plans": _ordered(Counter(each.source for each in made if each.source)),
            "violations_by_tool": _ordered(Counter(each.tool for each in by_verdict[VIOLATION])),
            "ruled_out_unread": sum(each.is_ruled_out for each in made),
            "widened": sum(WIDENED in score.flags for score in scores.values()),
            "damaged": sum(log["damaged"] for log in settings.logs),
            "damage": list(settings.damage),
            "logs": list(settings.logs),
            "unlisted_tools": list(settings.unlisted_tools),
            "reader": settings.reader or ("words" if settings.words else None),
            "invalid": {"all": rate([])},
            "labels": count_labels(labels, [LOGGED]),
            "per_task": [{"id": task, "labels": each} for task, each in labels.items()],
        }


_made = functools.lru_cache(maxsize=4096)(Made)  # a long log has many writes, of few kinds


def _ordered(counts: Counter[str]) -> dict[str, int]:
    return dict(counts.most_common())


def _by_group(tasks: Sequence[Task], counts: Sequence[Tally]) -> list[Tally]:
    """Nothing, unless the logs say that some conversations are repeats of one task."""
    totals: dict[object, Tally] = {}
    for task, (k, n) in zip(tasks, counts, strict=True):
        before = totals.get(key := task.origin.get("group", (task.id,)), (0, 0))
        totals[key] = before[0] + k, before[1] + n
    return list(totals.values()) if len(totals) < len(tasks) else []
