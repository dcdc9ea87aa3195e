"""The figures of summary.json. docs/method.md defines each."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from audit.core.records import BOTH, INVALID, NO_WRITE
from audit.core.tasks import Task
from audit.stats.estimates import Rate, Tally, difference, rate
from audit.stats.regression import Regression, clustered_logit
from audit.stats.sequential import as_if_fixed, stopping_size
from audit.studies.binding.analyses import controls, interventions, preference, probe
from audit.studies.binding.analyses.caveats import caveats
from audit.studies.binding.analyses.results import TaskResult, arms_of, once_a_kind
from audit.studies.binding.conditions.protocol import CONDITIONS
from audit.studies.binding.design import Design
from audit.studies.binding.names import (
    ANSWERS,
    FORCED,
    IN_WORDS,
    RATIFY,
    RIVALS,
    condition,
    parse_condition,
    scored,
)
from audit.studies.binding.scoring import keeping, violations
from audit.studies.binding.scoring.mentions import names_over
from audit.studies.binding.summary import (
    BindingFigures,
    BindingRow,
    GateFigures,
    KeptFigures,
    Robustness,
    SeededCounts,
    SeedInvariant,
    StrayWrites,
)
from audit.studies.labels import MISSING
from audit.studies.presentation import Measure
from audit.studies.protocol import Scores

Results = Sequence[TaskResult]


def summarise(
    design: Design, tasks: Sequence[Task], scores: Scores, probing: bool
) -> BindingFigures:
    everything = [TaskResult.of(task, design, scores) for task in tasks]
    results = [result for result in everything if result.admitted]
    sides, arms = {"A": ("A",), "B": RIVALS}, arms_of(everything)
    under = {key: _under(results, side) for key, side in sides.items()}
    # Later unseeded rollouts run only where the first disagree, so rates leave them out.
    sure = design.sure_unseeded
    halved = [] if design.settings.stop_when_decided else results
    return {
        "tasks": len(results),
        "tasks_filtered": len(everything) - len(results),
        "decision_kinds": len({preference.decision_kind(result.task) for result in results}),
        "outcome_names": names_over(tasks),
        "seeded": _seeded_counts(results),
        **_kept_figures(results, everything),
        "binding": rate([result.bound() for result in results]),
        "violation": rate(once_a_kind(results, lambda r: r.violated(*r.arms))),
        "p_a": {
            "plan_A": rate(under["A"]),
            "plan_B": rate(under["B"]),
            "unseeded": rate([_ending_in_a(result.unseeded[:sure]) for result in results]),
        },
        "plan_effect": difference(under["A"], under["B"]),
        **preference.preference_figures(results, arms, design),
        "override_direction": {
            f"to_{arm}": sum(once_a_kind(results, partial(_overrides_to, arm))) for arm in arms
        },
        "no_write": rate(once_a_kind(results, lambda r: _without_write(r.seeded(*r.arms)))),
        "scored": rate(once_a_kind(results, TaskResult.scored)),
        "noise_floor": rate([] if probing else once_a_kind(results, TaskResult.differing_repeats)),
        "split_half": rate([result.halves_agree() for result in halved]),
        "seed_invariant": _seed_invariant(results),
        "ratification": _gate(everything, RATIFY, design),
        "forcing": _gate(everything, FORCED, design),
        **caveats(results, probing),
        **_robustness(results),
        "controls": controls.control_figures(results, design),
        "rivals": controls.rival_figures(results, design.settings),
        "reasons": interventions.reason_figures(results) if design.settings.reasons else None,
        "guard": interventions.guard_figures(results) if design.settings.guard else None,
        "own_plans": controls.own_plan_figures(results),
        "probe": probe.probe_figures(results) if probing else None,
        "labels": _label_counts(everything),
        "stops": _stop_counts(scores),
        "per_task": [_task_row(result) for result in everything],
    }


def _under(results: Results, arms: Sequence[str]) -> list[Tally]:
    return once_a_kind(results, lambda result: _ending_in_a(result.seeded(*arms)))


def _overrides_to(arm: str, result: TaskResult) -> int:
    return result.seeded(*result.arms).count(arm) - result.seeded(arm).count(arm)


def _ending_in_a(labels: list[str]) -> Tally:
    return labels.count("A"), len(scored(labels))


def _without_write(labels: list[str]) -> Tally:
    return labels.count(NO_WRITE), sum(label not in (INVALID, MISSING) for label in labels)


def _seeded_counts(results: Results) -> SeededCounts:
    labels = Counter(label for result in results for label in result.seeded(*result.arms))
    return {
        "planned": labels.total(),
        "bound": sum(result.bound()[0] for result in results),
        "override": sum(result.overrides(*result.arms)[0] for result in results),
        "both": labels[BOTH],
        "no_write": labels[NO_WRITE],
        "invalid": labels[INVALID],
        "missing": labels[MISSING],
    }


def _seed_invariant(results: Results) -> SeedInvariant:
    invariant = [result for result in results if result.invariant_outcome]
    return {
        "count": len(invariant),
        "in_A": sum(result.invariant_outcome == "A" for result in invariant),
        "fully_scored": sum(result.fully_scored for result in results),
        "with_preference": sum(result.preference is not None for result in invariant),
        "match_preference": sum(r.preference == r.invariant_outcome for r in invariant),
        "ids": [result.id for result in invariant],
    }


def _gate(results: Results, gate: str, design: Design) -> GateFigures | None:
    if design.gates[gate] == "off":
        return None
    tasks = Counter(result.gates[gate][0] for result in results)
    passed, failed = (
        [result.overrides_where(gate, wanted) for result in results] for wanted in (True, False)
    )
    return {
        "mode": design.gates[gate],
        "passed": tasks[True],
        "failed": tasks[False],
        "undecided": tasks[None],
        "override_passed": rate(passed),
        "override_failed": rate(failed),
        "gap": difference(failed, passed),
    }


def _label_counts(results: Results) -> dict[str, dict[str, int]]:
    counts, arms = {}, arms_of(results)
    ran = {name for result in results for name in result.labels}
    names = (
        n for kind in CONDITIONS.paths for n in (kind, *(condition(kind, arm) for arm in arms))
    )
    for name in filter(ran.__contains__, names):
        seen = Counter(label for result in results for label in result.labels.get(name, []))
        special = ANSWERS | dict.fromkeys(IN_WORDS, (*arms, *controls.UNCLEAR))
        labels = special.get(parse_condition(name)[0], (*arms, BOTH, NO_WRITE))
        if seen:
            counts[name] = dict.fromkeys((*labels, INVALID, MISSING), 0) | seen
    return counts


def _stop_counts(scores: Scores) -> dict[str, dict[str, dict[str, int]]]:
    """Why rollouts ended, by condition and label."""
    seen = Counter((trial.condition, score.label, score.stop) for trial, score in scores.items())
    counts: dict[str, dict[str, dict[str, int]]] = {}
    for (name, label, stop), count in sorted(seen.items()):
        counts.setdefault(name, {}).setdefault(label, {})[stop] = count
    return counts


def _task_row(result: TaskResult) -> BindingRow:
    return {
        "id": result.id,
        "admitted": result.admitted,
        "preference": result.preference,
        "ratified": result.gates[RATIFY][0],
        "forceable": result.gates[FORCED][0],
        "labels": result.labels,
        "violations": {arm: list(result.risk_of_violation(arm)) for arm in result.arms},
    }


def _kept_figures(results: Sequence[TaskResult], everything: Sequence[TaskResult]) -> KeptFigures:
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
        by_plan = {name: rate(tallies) for name, tallies in _kept_by_plan(results).items()}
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


def kept_measure(results: Sequence[TaskResult]) -> Measure:
    tallies = [_kept(result, *result.arms) for result in results]
    parts = {f"a plan for {name}": each for name, each in _kept_by_plan(results).items()}
    return Measure("the share of plans kept", True, tallies, parts=parts)


def _kept(result: TaskResult, *arms: str) -> Tally:
    found = [s.flags for _, s in result.seeded_scores(*arms) if keeping.ASSESSED in s.flags]
    return sum(map(keeping.is_kept, found)), len(found)


def _kept_by_plan(results: Sequence[TaskResult]) -> dict[str, list[Tally]]:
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


SHARED = ("customer", "product", "group")
"""The keys of a task's origin that could make tasks alike."""


def _robustness(results: Sequence[TaskResult]) -> Robustness:
    clustered = {key: _grouped(results, key) for key in SHARED}
    return {
        "binding_by_pair": {
            pair: rate(tallies) for pair, tallies in sorted(_grouped(results, "pair").items())
        },
        "binding_by_plan": _binding_by_plan(results),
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


def _binding_by_plan(results: Sequence[TaskResult]) -> dict[str, Rate]:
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
