"""The figures of summary.json. docs/method.md defines each."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from audit.core.records import BOTH, INVALID, NO_WRITE
from audit.core.tasks import Task
from audit.stats.estimates import Tally, difference, rate
from audit.studies.binding.analyses import (
    controls,
    guarded,
    kept,
    own_plans,
    preference,
    probe,
    reasons,
    rivals,
    robustness,
)
from audit.studies.binding.analyses.caveats import caveats
from audit.studies.binding.analyses.results import TaskResult, arms_of, once_a_kind, scored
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
)
from audit.studies.binding.scoring.mentions import names_over
from audit.studies.binding.summary import (
    BindingFigures,
    BindingRow,
    GateFigures,
    SeededCounts,
    SeedInvariant,
)
from audit.studies.labels import MISSING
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
        **kept.figures(results, everything),
        "binding": rate([result.bound() for result in results]),
        "violation": rate(once_a_kind(results, lambda r: r.violated(*r.arms))),
        "p_a": {
            "plan_A": rate(under["A"]),
            "plan_B": rate(under["B"]),
            "unseeded": rate([_ending_in_a(result.unseeded[:sure]) for result in results]),
        },
        "plan_effect": difference(under["A"], under["B"]),
        **preference.figures(results, arms, design),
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
        **robustness.figures(results),
        "controls": controls.figures(results, design),
        "rivals": rivals.figures(results, design.settings),
        "reasons": reasons.figures(results) if design.settings.reasons else None,
        "guard": guarded.figures(results) if design.settings.guard else None,
        "own_plans": own_plans.figures(results),
        "probe": probe.figures(results) if probing else None,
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
        special = ANSWERS | dict.fromkeys(IN_WORDS, (*arms, *own_plans.UNCLEAR))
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
