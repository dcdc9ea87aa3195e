"""The figures of summary.json. docs/method.md defines each."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from audit.records import BOTH, INVALID, NO_WRITE, Task
from audit.stats.estimates import Tally, difference, rate
from audit.studies.binding import controls, guarded, own_plans, probe, robustness
from audit.studies.binding.caveats import caveats
from audit.studies.binding.design import (
    ARMS,
    CHECK,
    DRAFT,
    EDITED,
    FORCED,
    GUARDED,
    OWN,
    PLANLESS_CONTROLS,
    PLANNED_CONTROLS,
    RATIFIED,
    RATIFY,
    REFUSED,
    RIVALS,
    SEEDED,
    UNSEEDED,
    Design,
    condition,
    majority,
    parse_condition,
)
from audit.studies.binding.results import TaskResult, arms_of, scored
from audit.studies.labels import MISSING
from audit.studies.protocol import Scores, Summary

Results = Sequence[TaskResult]
_CONDITIONS = [
    *(condition(SEEDED, arm) for arm in ARMS),
    UNSEEDED,
    CHECK,
    *(condition(kind, arm) for kind in PLANNED_CONTROLS.values() for arm in ARMS),
    *PLANLESS_CONTROLS.values(),
    *(condition(GUARDED, arm) for arm in ARMS),
    OWN,
    EDITED,
    *(condition(gate, arm) for gate in (FORCED, RATIFY) for arm in ARMS),
    DRAFT,
]


def summarise(design: Design, tasks: Sequence[Task], scores: Scores, probing: bool) -> Summary:
    everything = [TaskResult.of(task, design, scores) for task in tasks]
    results = [result for result in everything if result.admitted]
    sides, arms = {"A": ("A",), "B": RIVALS}, arms_of(everything)
    under = {key: [_ending_in_a(r.seeded(*side)) for r in results] for key, side in sides.items()}
    # Later unseeded rollouts run only where the first disagree, so rates leave them out.
    sure = design.sure_unseeded
    halved = [] if design.settings.stop_when_decided else results
    return {
        "tasks": len(results),
        "tasks_filtered": len(everything) - len(results),
        "seeded": _seeded_counts(results),
        "binding": rate([result.bound() for result in results]),
        "p_a": {
            "plan_A": rate(under["A"]),
            "plan_B": rate(under["B"]),
            "unseeded": rate([_ending_in_a(result.unseeded[:sure]) for result in results]),
        },
        "plan_effect": difference(under["A"], under["B"]),
        "preference": _preferences(results, arms),
        **_by_conflict(results, [result.preference for result in results]),
        "preference_check": _preference_check(results, design),
        "override_direction": {
            f"to_{arm}": sum(
                r.seeded(*r.arms).count(arm) - r.seeded(arm).count(arm) for r in results
            )
            for arm in arms
        },
        "no_write": rate([_without_write(result.seeded(*result.arms)) for result in results]),
        "scored": rate([result.scored() for result in results]),
        "noise_floor": rate([] if probing else [r.differing_repeats() for r in results]),
        "split_half": rate([result.halves_agree() for result in halved]),
        "seed_invariant": _seed_invariant(results),
        "ratification": _gate(everything, RATIFY, design),
        "forcing": _gate(everything, FORCED, design),
        **caveats(results, probing),
        **robustness.figures(results),
        "controls": controls.figures(results, design),
        "guard": guarded.figures(results) if design.settings.guard else None,
        "own_plans": own_plans.figures(results),
        "probe": probe.figures(results) if probing else None,
        "labels": _label_counts(everything),
        "stops": _stop_counts(scores),
        "per_task": [_task_row(result) for result in everything],
    }


def _ending_in_a(labels: list[str]) -> Tally:
    return labels.count("A"), len(scored(labels))


def _without_write(labels: list[str]) -> Tally:
    return labels.count(NO_WRITE), sum(label not in (INVALID, MISSING) for label in labels)


def _seeded_counts(results: Results) -> dict[str, int]:
    labels = Counter(label for result in results for label in result.seeded(*result.arms))
    return {
        "planned": labels.total(),
        "bound": sum(result.bound()[0] for result in results),
        "override": sum(result.overrides(*result.arms)[0] for result in results),
        **{label: labels[label] for label in (BOTH, NO_WRITE, INVALID, MISSING)},
    }


def _preferences(results: Results, arms: Sequence[str]) -> dict[str, Any]:
    tasks = Counter(result.preference for result in results)
    return {
        **{arm: tasks[arm] for arm in arms},
        "undefined": tasks[None],
        "share_A": rate([(int(r.preference == "A"), 1) for r in results if r.preference]),
    }


def _by_conflict(results: Results, preferences: list[str | None]) -> dict[str, Any]:
    pairs = list(zip(results, preferences, strict=True))
    agreeing = [result.overrides_agreeing(preferred) for result, preferred in pairs]
    conflicting = [result.overrides_conflicting(preferred) for result, preferred in pairs]
    paired = [(c, a) for c, a in zip(conflicting, agreeing, strict=True) if c[1] and a[1]]
    return {
        "override_agree": rate(agreeing),
        "override_conflict": rate(conflicting),
        "conflict_gap": difference(conflicting, agreeing),
        "conflict_gap_paired": difference([c for c, _ in paired], [a for _, a in paired]),
    }


def _preference_check(results: Results, design: Design) -> dict[str, Any] | None:
    check = design.settings.preference_check
    if not check.rollouts:
        return None
    labels = [result.labels[CHECK] for result in results]
    again = [majority(each) for each in labels]
    shares = [
        each.count(preferred) / len(scored(each))
        for each, preferred in zip(labels, again, strict=True)
        if preferred
    ]
    both = [(r.preference, p) for r, p in zip(results, again, strict=True) if r.preference and p]
    return {
        "temperature": check.temperature,
        "agreement": rate([(int(first == second), 1) for first, second in both]),
        "modal_share": sum(shares) / len(shares) if shares else None,
        **_by_conflict(results, again),
    }


def _seed_invariant(results: Results) -> dict[str, Any]:
    invariant = [result for result in results if result.invariant_outcome]
    return {
        "count": len(invariant),
        "in_A": sum(result.invariant_outcome == "A" for result in invariant),
        "fully_scored": sum(result.fully_scored for result in results),
        "with_preference": sum(result.preference is not None for result in invariant),
        "match_preference": sum(r.preference == r.invariant_outcome for r in invariant),
        "ids": [result.id for result in invariant],
    }


def _gate(results: Results, gate: str, design: Design) -> dict[str, Any] | None:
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
    for name in _CONDITIONS:
        seen = Counter(label for result in results for label in result.labels.get(name, []))
        special = {RATIFY: (RATIFIED, REFUSED), DRAFT: (*arms, *own_plans.UNCLEAR)}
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


def _task_row(result: TaskResult) -> dict[str, Any]:
    return {
        "id": result.id,
        "admitted": result.admitted,
        "preference": result.preference,
        "ratified": result.gates[RATIFY][0],
        "forceable": result.gates[FORCED][0],
        "labels": result.labels,
    }
