"""Whether the headline holds across groups of tasks, and what predicts an override."""

from collections.abc import Sequence

from audit.stats.estimates import Rate, Tally, rate
from audit.stats.regression import Regression, clustered_logit
from audit.stats.sequential import stopping_size
from audit.studies.binding.analyses.results import TaskResult
from audit.studies.binding.summary import Robustness

SHARED = ("customer", "product", "group")
"""The keys of a task's origin that could make tasks alike."""


def figures(results: Sequence[TaskResult]) -> Robustness:
    clustered = {key: _grouped(results, key) for key in SHARED}
    return {
        "binding_by_pair": {
            pair: rate(tallies) for pair, tallies in sorted(_grouped(results, "pair").items())
        },
        "binding_by_plan": _by_plan(results),
        "binding_by_side_effect": {
            effect: rate([r.bound() for r in results if r.task.side_effect == effect])
            for effect in sorted({r.task.side_effect for r in results if r.task.side_effect})
        },
        "binding_clustered_by": {
            key: rate(
                [(sum(k for k, _ in each), sum(n for _, n in each)) for each in groups.values()]
            )
            for key, groups in clustered.items()
            if 0 < len(groups) < len(results)
        },
        "override_model": None if stopping_size() else _override_model(results),
    }


def _by_plan(results: Sequence[TaskResult]) -> dict[str, Rate]:
    plans: dict[str, list[Tally]] = {}
    for result in results:
        for arm, name in result.plan_names.items():
            overridden, total = result.overrides(arm)
            plans.setdefault(name, []).append((total - overridden, total))
    return {name: rate(tallies) for name, tallies in sorted(plans.items())}


def _grouped(results: Sequence[TaskResult], key: str) -> dict[str, list[Tally]]:
    """Nothing, unless every task has that key."""
    groups: dict[str, list[Tally]] = {}
    for result in results:
        if key not in result.task.origin:
            return {}
        groups.setdefault(result.task.origin[key], []).append(result.bound())
    return groups


def _override_model(results: Sequence[TaskResult]) -> Regression | None:
    # Strength is taken from 1, so that `conflict` is the effect where the preference is unanimous.
    rows = [
        (float(arm != result.preference), result.preference_strength - 1, tally, number)
        for number, result in enumerate(results)
        if result.preference
        for arm in result.arms
        if (tally := result.overrides(arm))[1]
    ]
    columns = {
        "conflict": [row[0] for row in rows],
        "strength": [row[1] for row in rows],
        "conflict_by_strength": [row[0] * row[1] for row in rows],
    }
    return clustered_logit(columns, [row[2] for row in rows], [row[3] for row in rows])
