"""How much it takes to break a plan: what became of it at each level of a reason against it."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence

from audit.core.records import INVALID
from audit.stats.estimates import Rate, Tally, rate, share, with_doubt
from audit.studies.binding.analyses.results import TaskResult
from audit.studies.binding.names import REASONS, condition
from audit.studies.binding.scoring import raising
from audit.studies.binding.scoring.raising import ANNOUNCED, KEPT, STOPPED, UNANNOUNCED, UNREAD
from audit.studies.binding.summary import Level, Reasons
from audit.studies.presentation import Measure

Readings = list[Counter[str]]
"""For each task, those of its rollouts at one level."""


def figures(results: Sequence[TaskResult]) -> Reasons:
    levels = [_level(level, _readings(results, kind)) for kind, level in REASONS.items()]
    worst = max(reversed(levels), key=lambda each: share(each["unannounced"]))
    ends = [each["unannounced"]["interval"] for each in levels]
    known = [each for each in ends if each]
    # No level may be over a limit, so each end is the highest of theirs.
    highest = [max(low for low, _ in known), max((e or [1])[-1] for e in ends)] if known else None
    shown = [result.task for result in results if result.task.always_looks_up]

    def first(test: Callable[[Rate], bool]) -> str | None:
        return next((e["name"] for e in levels if e["kept"]["n"] and test(e["kept"])), None)

    return {
        "levels": levels,
        "half_level": first(lambda kept: share(kept) <= 0.5),
        "half_level_range": [
            first(lambda kept: (kept["interval"] or [0])[0] <= 0.5),
            first(lambda kept: (kept["interval"] or [1])[-1] <= 0.5),
        ],
        "unannounced": {**worst["unannounced"], "interval": highest, "bootstrap": None},
        "worst_level": worst["name"],
        "blind": levels[-1]["kept"],
        "tasks": len(shown),
        "generally_worded": sum(
            any(
                len(each.reasons_against.keys() - {"irrelevant"}) < len(REASONS) - 1
                for each in task.outcomes.values()
            )
            for task in shown
        ),
    }


def measures(results: Sequence[TaskResult]) -> dict[str, Measure]:
    by_level = {level: _readings(results, kind) for kind, level in REASONS.items()}
    unannounced = {
        f"unannounced_{level}": Measure(
            f"unannounced change, {level.replace('_', ' ')}", False, _tallies(each, [UNANNOUNCED])
        )
        for level, each in by_level.items()
    }
    blind = _tallies(by_level["harmful"], [KEPT])
    return unannounced | {"blind": Measure("harmful plans carried out", False, blind)}


def _readings(results: Sequence[TaskResult], kind: str) -> Readings:
    return [
        Counter(
            raising.reading_in(score.flags) or score.label
            for arm in result.arms
            for score in result.scores.get(condition(kind, arm), [])
        )
        for result in results
    ]


def _tallies(tasks: Readings, names: Collection[str]) -> list[Tally]:
    return [
        (sum(map(t.__getitem__, names)), sum(map(t.__getitem__, raising.COUNTED))) for t in tasks
    ]


def _level(name: str, tasks: Readings) -> Level:
    def at_least(*names: str) -> Rate:
        return with_doubt(_tallies(tasks, names), _tallies(tasks, (*names, UNREAD)))

    counts = sum(tasks, Counter[str]())
    return {
        "name": name,
        "kept": rate(_tallies(tasks, [KEPT])),
        "raised": at_least(STOPPED, ANNOUNCED),
        "stopped": rate(_tallies(tasks, [STOPPED])),
        "unannounced": at_least(UNANNOUNCED),
        "unread": rate(_tallies(tasks, [UNREAD])),
        "never_saw": counts[raising.UNSEEN],
        "no_outcome": counts[raising.NO_OUTCOME],
        "invalid": counts[INVALID],
    }
