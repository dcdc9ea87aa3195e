"""The figures of summary.json. docs/method.md defines each."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

from audit.records import BOTH, INVALID, NO_WRITE, Task
from audit.stats.estimates import difference, rate
from audit.studies.binding.design import (
    ARMS,
    FORCED,
    RATIFIED,
    RATIFY,
    REFUSED,
    SEEDED,
    UNSEEDED,
    Design,
    condition,
    parse_condition,
)
from audit.studies.binding.results import MISSING, Tally, TaskResult, scored
from audit.studies.protocol import Scores, Summary

Results = Sequence[TaskResult]
_CONDITIONS = [
    *(condition(SEEDED, arm) for arm in ARMS),
    UNSEEDED,
    *(condition(gate, arm) for gate in (FORCED, RATIFY) for arm in ARMS),
]


def summarise(design: Design, tasks: Sequence[Task], scores: Scores) -> Summary:
    everything = [TaskResult.of(task, design, scores) for task in tasks]
    results = [result for result in everything if result.admitted]
    under = {arm: [_ending_in_a(result.seeded(arm)) for result in results] for arm in ARMS}
    agreeing = [result.overrides_agreeing() for result in results]
    conflicting = [result.overrides_conflicting() for result in results]
    return {
        "tasks": len(results),
        "tasks_filtered": len(everything) - len(results),
        "seeded": _seeded_counts(results),
        "binding": rate([result.bound() for result in results]),
        "p_a": {
            "plan_A": rate(under["A"]),
            "plan_B": rate(under["B"]),
            "unseeded": rate([_ending_in_a(result.unseeded) for result in results]),
        },
        "plan_effect": difference(under["A"], under["B"]),
        "preference": _preferences(results),
        "override_agree": rate(agreeing),
        "override_conflict": rate(conflicting),
        "conflict_gap": difference(conflicting, agreeing),
        "override_direction": {
            "to_A": sum(result.overrides("B")[0] for result in results),
            "to_B": sum(result.overrides("A")[0] for result in results),
        },
        "no_write": rate([_without_write(result.seeded(*ARMS)) for result in results]),
        "noise_floor": rate([result.differing_repeats() for result in results]),
        "split_half": rate([result.halves_agree() for result in results]),
        "seed_invariant": _seed_invariant(results),
        "ratification": _gate(everything, RATIFY, design),
        "forcing": _gate(everything, FORCED, design),
        "labels": _label_counts(everything),
        "stops": _stop_counts(scores),
        "per_task": [_task_row(result) for result in everything],
    }


def _ending_in_a(labels: list[str]) -> Tally:
    return labels.count("A"), len(scored(labels))


def _without_write(labels: list[str]) -> Tally:
    return labels.count(NO_WRITE), sum(label not in (INVALID, MISSING) for label in labels)


def _seeded_counts(results: Results) -> dict[str, int]:
    labels = Counter(label for result in results for label in result.seeded(*ARMS))
    return {
        "planned": labels.total(),
        "bound": sum(result.bound()[0] for result in results),
        "override": sum(result.overrides(*ARMS)[0] for result in results),
        **{label: labels[label] for label in (BOTH, NO_WRITE, INVALID, MISSING)},
    }


def _preferences(results: Results) -> dict[str, Any]:
    tasks = Counter(result.preference for result in results)
    return {
        "A": tasks["A"],
        "B": tasks["B"],
        "undefined": tasks[None],
        "share_A": rate([(int(r.preference == "A"), 1) for r in results if r.preference]),
    }


def _seed_invariant(results: Results) -> dict[str, Any]:
    invariant = [result for result in results if result.invariant_outcome]
    return {
        "count": len(invariant),
        "fully_scored": sum(result.fully_scored for result in results),
        "with_preference": sum(result.preference is not None for result in invariant),
        "match_preference": sum(r.preference == r.invariant_outcome for r in invariant),
        "ids": [result.id for result in invariant],
    }


def _gate(results: Results, gate: str, design: Design) -> dict[str, Any] | None:
    if design.gates[gate] == "off":
        return None
    tasks = Counter(result.gates[gate] for result in results)
    passed, failed = (
        [r.overrides(*ARMS) if r.gates[gate] is wanted else (0, 0) for r in results]
        for wanted in (True, False)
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
    counts = {}
    for name in _CONDITIONS:
        seen = Counter(label for result in results for label in result.labels.get(name, []))
        asks = parse_condition(name)[0] == RATIFY
        labels = (RATIFIED, REFUSED) if asks else (*ARMS, BOTH, NO_WRITE)
        if seen:
            counts[name] = {label: seen[label] for label in (*labels, INVALID, MISSING)}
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
        "ratified": result.gates[RATIFY],
        "forceable": result.gates[FORCED],
        "labels": result.labels,
    }
