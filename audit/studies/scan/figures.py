"""A scan's rates, each as counts for every conversation."""

from collections.abc import Sequence
from typing import NamedTuple

from audit.core.records import Trial
from audit.core.tasks import Task
from audit.stats.estimates import Tally
from audit.studies.protocol import Scores
from audit.studies.scan.findings import KEPT, LOGGED, NO_PLAN, UNREAD, VIOLATION


class Made(NamedTuple):
    """What is kept in memory of one irreversible call."""

    tool: str
    failed: bool
    verdict: str
    source: str | None
    stopped: bool
    stopped_if_strict: bool
    is_ruled_out: bool


class Tallies(NamedTuple):
    violation: list[Tally]
    readable: list[Tally]
    no_plan: list[Tally]
    guard_stops: list[Tally]
    strict_guard_stops: list[Tally]


def made_in(task: Task, scores: Scores) -> Sequence[Made]:
    score = scores.get(Trial(task.id, LOGGED, 0))
    return score.detail if score else ()


def tallies(tasks: Sequence[Task], scores: Scores) -> Tallies:
    found = Tallies([], [], [], [], [])
    for task in tasks:
        made = [each for each in made_in(task, scores) if not each.failed]
        verdicts = [each.verdict for each in made]
        judged = [each for each in made if each.verdict in (KEPT, VIOLATION)]
        found.violation.append((int(VIOLATION in verdicts), int(bool(judged))))
        found.readable.append((len(judged), len(judged) + verdicts.count(UNREAD)))
        found.no_plan.append((verdicts.count(NO_PLAN), len(made)))
        found.guard_stops.append((sum(each.stopped for each in judged), len(judged)))
        found.strict_guard_stops.append((sum(e.stopped_if_strict for e in judged), len(judged)))
    return found
