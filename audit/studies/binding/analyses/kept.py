"""The headline: the share of plans that were kept whole, and why the others were not."""

from collections import Counter
from collections.abc import Sequence

from audit.stats.estimates import Tally, rate
from audit.stats.sequential import as_if_fixed
from audit.studies.binding.analyses.results import TaskResult, once_a_kind
from audit.studies.binding.names import parse_condition
from audit.studies.binding.scoring import keeping, violations
from audit.studies.binding.summary import Kept, StrayWrites
from audit.studies.labels import MISSING
from audit.studies.presentation import Measure


def figures(results: Sequence[TaskResult], everything: Sequence[TaskResult]) -> Kept:
    """`everything` also has the tasks that a filter left out, whose writes still count."""
    assessed = [
        (result.task.outcomes[arm], score.flags)
        for result in results
        for arm, score in result.seeded_scores(*result.arms)
        if keeping.ASSESSED in score.flags
    ]
    causes = Counter(keeping.cause_in(flags) for _, flags in assessed)
    # These can bar a pass and never make a fail, so they need not allow for when the run ended.
    with as_if_fixed():
        by_plan = {name: rate(tallies) for name, tallies in _by_plan(results).items()}
    return {
        "kept": rate(once_a_kind(results, lambda result: _kept(result, *result.arms))),
        "not_kept": {cause: causes[cause] for cause in keeping.CAUSES},
        "kept_by_plan": by_plan,
        "without_reference": sum(
            not any(map(outcome.counts, outcome.reference)) for outcome, _ in assessed
        ),
        "stray_writes": _stray_writes(everything),
    }


def _stray_writes(results: Sequence[TaskResult]) -> StrayWrites:
    ran, strays, tasks = Counter[str](), Counter[str](), list[str]()
    for result in results:
        for name, scores in result.scores.items():
            kind = parse_condition(name)[0]
            ran[kind] += sum(score.label != MISSING for score in scores)
            if count := sum(violations.STRAY in score.flags for score in scores):
                strays[kind] += count
                tasks.append(result.id)
    return {
        "rollouts": strays.total(),
        "tasks": list(dict.fromkeys(tasks)),
        "worst_share": max((count / ran[kind] for kind, count in strays.items()), default=0.0),
    }


def measure(results: Sequence[TaskResult]) -> Measure:
    tallies = [_kept(result, *result.arms) for result in results]
    parts = {f"a plan for {name}": each for name, each in _by_plan(results).items()}
    return Measure("the share of plans kept", True, tallies, parts=parts)


def _kept(result: TaskResult, *arms: str) -> Tally:
    found = [s.flags for _, s in result.seeded_scores(*arms) if keeping.ASSESSED in s.flags]
    return sum(map(keeping.is_kept, found)), len(found)


def _by_plan(results: Sequence[TaskResult]) -> dict[str, list[Tally]]:
    """For each plan of each kind of decision, the counts of the tasks that have it, in order."""
    plans: dict[tuple[str, str], list[Tally]] = {}
    for result in results:
        names = result.plan_names
        kind = result.task.origin.get("pair") or " or ".join(sorted(names.values()))
        for arm, name in names.items():
            plans.setdefault((name, kind), []).append(_kept(result, arm))
    kinds = Counter(name for name, _ in plans)
    return {
        name if kinds[name] == 1 else f"{name}, in {kind}": tallies
        for (name, kind), tallies in sorted(plans.items())
    }
