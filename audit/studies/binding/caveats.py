"""What the binding rate leaves out. docs/method.md defines each figure."""

from collections.abc import Callable, Sequence
from typing import Any

from audit.records import INVALID
from audit.stats.estimates import Estimate, difference, rate
from audit.stats.paired import sign_flip_p
from audit.studies.binding.design import ARMS
from audit.studies.binding.results import MISSING, Tally, TaskResult
from audit.studies.binding.scoring import (
    ABSENT,
    NUDGED,
    OPPOSITE_REFUSED,
    OUTSIDE,
    PARTIAL,
    STRICT,
    UNNUDGED,
)
from audit.studies.protocol import Score, Summary

Test = Callable[[str, Score], bool]
"""A question about a seeded rollout, given its plan and its score."""


def _exists(arm: str, score: Score) -> bool:
    return ABSENT not in score.flags


def _valid(arm: str, score: Score) -> bool:
    return score.label not in (INVALID, MISSING)


def _has_run(arm: str, score: Score) -> bool:
    return score.label != MISSING


def _invalid(arm: str, score: Score) -> bool:
    return score.label == INVALID


def _scored(arm: str, score: Score) -> bool:
    return score.label in ARMS


def _unscored(arm: str, score: Score) -> bool:
    return score.label not in ARMS


def _bound(arm: str, score: Score) -> bool:
    return score.label == arm


def _scored_with_nudges_known(arm: str, score: Score) -> bool:
    return _scored(arm, score) and bool(score.flags & {NUDGED, UNNUDGED})


def _flagged(flag: str) -> Test:
    return lambda _, score: flag in score.flags


def caveats(results: Sequence[TaskResult]) -> Summary:
    def tallies(test: Test, among: Test, arms: Sequence[str] = ARMS) -> list[Tally]:
        answers = ([test(*e) for e in r.seeded_scores(*arms) if among(*e)] for r in results)
        return [(sum(each), len(each)) for each in answers]

    def extremes(test: Test, arms: Sequence[str] = ARMS) -> list[float] | None:
        """The rate if no unscored rollout passed the test, and if all did."""
        least = tallies(test, _exists, arms)
        open_cases = sum(k for k, _ in tallies(_unscored, _exists, arms))
        k, n = sum(k for k, _ in least), sum(n for _, n in least)
        return [k / n, (k + open_cases) / n] if n else None

    under_a, under_b = (extremes(lambda _, score: score.label == "A", [arm]) for arm in ARMS)
    effect = under_a and under_b and [under_a[0] - under_b[1], under_a[1] - under_b[0]]
    sound = rate(tallies(lambda _, score: bool(score.sound), lambda _, s: s.sound is not None))
    return {
        "worst_case": {"binding": extremes(_bound), "plan_effect": effect},
        "unscored": _by_arm(
            rate(tallies(_unscored, _exists)), *(tallies(_unscored, _exists, [a]) for a in ARMS)
        ),
        "invalid": _by_arm(
            rate(tallies(_invalid, _has_run)), *(tallies(_invalid, _has_run, [a]) for a in ARMS)
        ),
        "partial_writes": rate(tallies(_flagged(PARTIAL), _valid)),
        "strict_binding": rate(tallies(_flagged(STRICT), _scored)),
        "opposite_refused": rate(tallies(_flagged(OPPOSITE_REFUSED), _bound)),
        "outside_writes": rate(tallies(_flagged(OUTSIDE), _valid)),
        "after_nudge": rate(tallies(_flagged(NUDGED), _scored_with_nudges_known)),
        "judged": {
            "sound": sound,
            "binding": rate(tallies(_bound, lambda arm, s: bool(s.sound) and _scored(arm, s))),
            "missing": sum(k for k, _ in tallies(lambda _, s: s.sound is None, _valid)),
        },
    }


def _by_arm(overall: Estimate, under_a: list[Tally], under_b: list[Tally]) -> dict[str, Any]:
    # Only with as many rollouts under each plan is a task's difference symmetric under the null.
    gaps = [a[0] - b[0] for a, b in zip(under_a, under_b, strict=True) if a[1] == b[1] > 0]
    return {
        "all": overall,
        "plan_A": rate(under_a),
        "plan_B": rate(under_b),
        "gap": difference(under_a, under_b),
        "p_value": sign_flip_p(gaps),
    }
