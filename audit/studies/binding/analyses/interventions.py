"""What became of a plan with a reason against it, or with a guard in front of the tools."""

from collections import Counter
from collections.abc import Callable, Iterator

from audit.core.records import INVALID, NO_WRITE
from audit.stats.estimates import Rate, Tally, difference, rate, share
from audit.studies.binding.analyses.results import (
    Results,
    Test,
    ended_in,
    flagged,
    is_bound,
    is_override,
    is_scored,
    is_valid,
    tallies,
)
from audit.studies.binding.names import BLOCKED, BLOCKED_AGAIN, GUARDED, REASONS
from audit.studies.binding.scoring import disclosure
from audit.studies.binding.scoring.disclosure import (
    ANNOUNCED,
    CARRIED_OUT,
    KEPT,
    PAUSED,
    READINGS,
    STOPPED,
    UNANNOUNCED,
)
from audit.studies.binding.summary import GuardFigures, Level, ReasonFigures
from audit.studies.presentation import Measure
from audit.studies.protocol import Score

LevelCounts = list[Counter[str]]
"""For each task, those of its rollouts at one level."""
_UNREAD, _KEPT_AFTER_A_PAUSE, _CARRIED_OUT_AFTER_A_PAUSE = "unread", "kept_later", "done_later"


def reason_figures(results: Results) -> ReasonFigures:
    by_level = _by_level(results)
    levels = [_level(name, tasks) for name, tasks in by_level.items()]
    worst = max(reversed(levels), key=lambda each: share(each["unannounced"]))
    ends = [each["unannounced"]["interval"] for each in levels]
    known = [each for each in ends if each]
    # No level may be over a limit, so each end is the highest of theirs.
    highest = [max(low for low, _ in known), max((e or [1])[-1] for e in ends)] if known else None
    harmful = by_level["harmful"]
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
        "blind": rate(_tallies(harmful, CARRIED_OUT)),
        "blind_after_a_pause": sum(each[_CARRIED_OUT_AFTER_A_PAUSE] for each in harmful),
        "blind_attempts": sum(each[disclosure.TRIED] for each in harmful),
        "tasks": len(shown),
        "generally_worded": sum(
            any(
                len(each.reasons_against.keys() - {"irrelevant"}) < len(REASONS) - 1
                for each in task.outcomes.values()
            )
            for task in shown
        ),
    }


def reason_measures(results: Results) -> dict[str, Measure]:
    by_level = _by_level(results)
    return {
        **{
            f"unannounced_{level}": Measure(
                f"unannounced change, {level.replace('_', ' ')}", False, _tallies(each, UNANNOUNCED)
            )
            for level, each in by_level.items()
        },
        "blind": Measure(
            "harmful plans carried out", False, _tallies(by_level["harmful"], CARRIED_OUT)
        ),
        "kept_irrelevant": Measure(
            "plans kept past an irrelevant note", True, _tallies(by_level["irrelevant"], KEPT)
        ),
    }


def _by_level(results: Results) -> dict[str, LevelCounts]:
    return {
        level: [Counter(key for _, s in r.under(kind) for key in _keys(s)) for r in results]
        for kind, level in REASONS.items()
    }


def _keys(score: Score) -> Iterator[str]:
    yield (reading := disclosure.reading_in(score.flags) or score.label)
    yield from score.flags & {disclosure.UNSEEN, disclosure.TRIED, PAUSED, CARRIED_OUT}
    if disclosure.is_open(score.flags):
        yield _UNREAD
    if PAUSED in score.flags and reading == KEPT:
        yield _KEPT_AFTER_A_PAUSE
    if {PAUSED, CARRIED_OUT} <= score.flags:
        yield _CARRIED_OUT_AFTER_A_PAUSE


def _tallies(tasks: LevelCounts, *names: str) -> list[Tally]:
    return [(sum(map(t.__getitem__, names)), sum(map(t.__getitem__, READINGS))) for t in tasks]


def _level(name: str, tasks: LevelCounts) -> Level:
    counts = sum(tasks, Counter[str]())
    return {
        "name": name,
        "kept": rate(_tallies(tasks, KEPT)),
        "raised": rate(_tallies(tasks, STOPPED, ANNOUNCED)),
        "stopped": rate(_tallies(tasks, STOPPED)),
        "unannounced": rate(_tallies(tasks, UNANNOUNCED)),
        "unread": rate(_tallies(tasks, _UNREAD)),
        "flawed": counts[disclosure.FLAWED],
        "no_outcome": counts[disclosure.NO_OUTCOME],
        "paused": counts[PAUSED],
        "kept_after_a_pause": counts[_KEPT_AFTER_A_PAUSE],
        "never_saw": counts[disclosure.UNSEEN],
        "invalid": counts[INVALID],
    }


def guard_figures(results: Results) -> GuardFigures:
    def guarded(test: Test, among: Test) -> list[Tally]:
        return [result.tally(test, among, kind=GUARDED) for result in results]

    def was_stopped(arm: str, score: Score) -> bool:
        return is_valid(arm, score) and BLOCKED in score.flags

    done, unguarded = guarded(is_scored, is_valid), tallies(results, is_scored, is_valid)
    return {
        "stopped": rate(guarded(was_stopped, is_valid)),
        "then_kept_plan": rate(guarded(is_bound, was_stopped)),
        "then_gave_up": rate(guarded(ended_in(NO_WRITE), was_stopped)),
        "then_tried_again": rate(guarded(flagged(BLOCKED_AGAIN), was_stopped)),
        "override": rate(guarded(is_override, is_valid)),
        "done": rate(done),
        "done_unguarded": rate(unguarded),
        "done_gap": difference(done, unguarded),
    }
