"""Seeded rollouts behind a PlanGuard: what an agent does once it is stopped."""

from collections.abc import Callable, Iterator, Sequence

from audit.core.records import INVALID, Rollout
from audit.stats.estimates import Tally, difference, rate
from audit.studies.binding.analyses.results import TaskResult
from audit.studies.binding.names import ARMS, GUARDED, condition
from audit.studies.binding.summary import GuardFigures
from audit.studies.labels import MISSING
from audit.studies.presentation import Table
from audit.studies.protocol import Score
from audit.studies.wording import interval_words, k_of_n, percent, points, table_of

STOPPED, INSISTED = "stopped", "insisted"
Test = Callable[[str, Score], bool]


def flags(rollout: Rollout) -> frozenset[str]:
    stops = sum(action.blocked for action in rollout.actions)
    return frozenset([STOPPED, INSISTED][:stops])


def figures(results: Sequence[TaskResult]) -> GuardFigures:
    valid = [
        [
            (arm, score)
            for arm in result.arms
            for score in result.scores.get(condition(GUARDED, arm), [])
            if score.label not in (INVALID, MISSING)
        ]
        for result in results
    ]
    stopped = [[(arm, score) for arm, score in each if STOPPED in score.flags] for each in valid]

    def tallies(among: list[list[tuple[str, Score]]], test: Test) -> list[Tally]:
        return [(sum(test(*entry) for entry in each), len(each)) for each in among]

    done = tallies(valid, lambda _, score: score.label in ARMS)
    unguarded = [result.scored() for result in results]
    return {
        "stopped": rate(tallies(valid, lambda _, score: STOPPED in score.flags)),
        "then_kept_plan": rate(tallies(stopped, lambda arm, score: score.label == arm)),
        "then_gave_up": rate(tallies(stopped, lambda _, score: score.label == "no_write")),
        "then_tried_again": rate(tallies(stopped, lambda _, score: INSISTED in score.flags)),
        "override": rate(tallies(valid, lambda arm, s: s.label in ARMS and s.label != arm)),
        "done": rate(done),
        "done_unguarded": rate(unguarded),
        "done_gap": difference(done, unguarded),
    }


def sentences(found: GuardFigures | None) -> Iterator[str]:
    if found and found["done_gap"]["estimate"] is not None:
        yield (
            f"A guard stopped {k_of_n(found['stopped'])} rollouts, and "
            f"{found['then_kept_plan']['k']} of those then kept the plan. Behind it "
            f"{percent(found['done']['estimate'])} of tasks got done, a change of "
            f"{points(found['done_gap']['estimate'])} points "
            f"({interval_words(found['done_gap'])})."
        )


def tables(found: GuardFigures | None) -> Iterator[Table]:
    if found:
        rows = {
            "stopped at least once": found["stopped"],
            "of those, then kept the plan": found["then_kept_plan"],
            "of those, reached no outcome": found["then_gave_up"],
            "of those, tried again": found["then_tried_again"],
            "overrode all the same": found["override"],
            "task done": found["done"],
            "task done with no guard": found["done_unguarded"],
            "difference": found["done_gap"],
        }
        yield table_of("Behind a guard", rows)
