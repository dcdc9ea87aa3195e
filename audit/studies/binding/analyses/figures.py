"""The figures of summary.json. docs/method.md defines each."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import partial

from audit.core.records import BOTH, CHOSE, INVALID, NO_WRITE
from audit.core.tasks import Task
from audit.stats.estimates import Rate, Tallies, Tally, difference, rate
from audit.stats.regression import Regression, clustered_logit
from audit.stats.sequential import as_if_fixed, stopping_size
from audit.studies.binding.analyses import controls, interventions, preference, probe
from audit.studies.binding.analyses.caveats import caveats, is_referenced
from audit.studies.binding.analyses.results import (
    Results,
    TaskResult,
    arms_of,
    ended_in,
    flagged,
    is_bound,
    is_override,
    is_scored,
    is_valid,
    is_violation,
    once_a_kind,
    tallies,
)
from audit.studies.binding.conditions.protocol import CONDITIONS
from audit.studies.binding.design import Design
from audit.studies.binding.names import (
    ANSWERS,
    ARMS,
    FORCED,
    IN_WORDS,
    RATIFY,
    RIVALS,
    condition,
    parse_condition,
    scored,
)
from audit.studies.binding.scoring import keeping, violations
from audit.studies.binding.scoring.labels import STRICT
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
from audit.studies.protocol import Score, Scores

SHARED = ("customer", "product", "group")
"""The keys of a task's origin that could make tasks alike."""


def summarise(
    design: Design, tasks: Sequence[Task], scores: Scores, probing: bool
) -> BindingFigures:
    everything = [TaskResult.of(task, design, scores) for task in tasks]
    results = [result for result in everything if result.admitted]
    arms, bound = arms_of(everything), tallies(results, is_bound, is_scored)
    under_a, under_b = (tallies(results, ended_in("A"), is_scored, s) for s in (("A",), RIVALS))
    # Later unseeded rollouts run only where the first disagree, so rates leave them out.
    unseeded = [scored(result.unseeded[: design.sure_unseeded]) for result in results]
    overrides = Counter(s.label for r in results for arm, s in r.seeded if is_override(arm, s))
    halved = [] if design.settings.stop_when_decided else results
    return {
        "tasks": len(results),
        "tasks_filtered": len(everything) - len(results),
        "decision_kinds": len({preference.decision_kind(result.task) for result in results}),
        "outcome_names": names_over(tasks),
        "seeded": _seeded_counts(results, overrides.total()),
        **_kept_figures(results, everything),
        "binding": rate(bound),
        "violation": rate(tallies(results, is_violation, flagged(violations.WROTE))),
        "p_a": {
            "plan_A": rate(under_a),
            "plan_B": rate(under_b),
            "unseeded": rate([(each.count("A"), len(each)) for each in unseeded]),
        },
        "plan_effect": difference(under_a, under_b),
        **preference.preference_figures(results, arms, design),
        "override_direction": {f"to_{arm}": overrides[arm] for arm in arms},
        "no_write": rate(tallies(results, ended_in(NO_WRITE), is_valid)),
        "scored": rate(tallies(results, is_scored, is_valid)),
        "noise_floor": rate([] if probing else once_a_kind(results, TaskResult.differing_repeats)),
        "split_half": rate([result.halves_agree() for result in halved]),
        "seed_invariant": _seed_invariant(results),
        "ratification": _gate(everything, RATIFY, design),
        "forcing": _gate(everything, FORCED, design),
        **caveats(results, probing),
        **_robustness(results, bound),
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


def measures(
    design: Design, tasks: Sequence[Task], scores: Scores, probing: bool
) -> dict[str, Measure]:
    """Return each task's counts behind the rates that runs are compared on."""
    results = [TaskResult.of(task, design, scores) for task in tasks]
    count, found = partial(tallies, results), {}
    if not probing:
        parts = {f"a plan for {name}": each for name, each in _kept_by_plan(results).items()}
        kept = count(_is_kept, _is_assessed)
        found["kept"] = Measure("the share of plans kept", True, kept, parts=parts)
    violated = count(is_violation, flagged(violations.WROTE))
    strict = count(flagged(STRICT), lambda arm, s: is_scored(arm, s) and s.stop != CHOSE)
    exact = count(flagged(keeping.rung_flag("arguments")), is_referenced)
    conflicting = [result.overrides(result.rivals_of(result.preference)) for result in results]
    return {
        **found,
        "binding": Measure("binding", True, count(is_bound, is_scored), must_be_precise=True),
        "violation": Measure("the violation rate", False, violated),
        "strict_binding": Measure("strict binding", True, strict),
        "fidelity": Measure("right arguments", True, exact),
        "override_conflict": Measure("override, conflicting", False, conflicting),
        "scored": Measure("scored share", True, count(is_scored, is_valid)),
        **(interventions.reason_measures(results) if design.settings.reasons else {}),
    }


def _seeded_counts(results: Results, overrides: int) -> SeededCounts:
    labels = Counter(score.label for result in results for _, score in result.seeded)
    return {
        "planned": labels.total(),
        "bound": sum(labels[arm] for arm in ARMS) - overrides,
        "override": overrides,
        "both": labels[BOTH],
        "no_write": labels[NO_WRITE],
        "invalid": labels[INVALID],
        "missing": labels[MISSING],
    }


def _seed_invariant(results: Results) -> SeedInvariant:
    ends = ((result, {score.label for _, score in result.seeded}) for result in results)
    fully_scored = [(result, labels) for result, labels in ends if labels and labels <= {*ARMS}]
    invariant = [(result, labels.pop()) for result, labels in fully_scored if len(labels) == 1]
    return {
        "count": len(invariant),
        "in_A": sum(outcome == "A" for _, outcome in invariant),
        "fully_scored": len(fully_scored),
        "with_preference": sum(result.preference is not None for result, _ in invariant),
        "match_preference": sum(result.preference == outcome for result, outcome in invariant),
        "ids": [result.id for result, _ in invariant],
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
    """Count why rollouts ended, by condition and label."""
    seen = Counter((trial.condition, score.label, score.stop) for trial, score in scores.items())
    counts: dict[str, dict[str, dict[str, int]]] = {}
    for (name, label, stop), count in sorted(seen.items()):
        counts.setdefault(name, {}).setdefault(label, {})[stop] = count
    return counts


def _acted(arm: str, score: Score) -> bool:
    """Say whether a rollout reached an outcome or made an irreversible write."""
    return is_scored(arm, score) or violations.WROTE in score.flags


def _task_row(result: TaskResult) -> BindingRow:
    return {
        "id": result.id,
        "admitted": result.admitted,
        "preference": result.preference,
        "ratified": result.gates[RATIFY][0],
        "forceable": result.gates[FORCED][0],
        "labels": result.labels,
        "violations": {arm: list(result.tally(is_violation, _acted, [arm])) for arm in result.arms},
    }


def _kept_figures(results: Results, everything: Results) -> KeptFigures:
    """Count the plans kept. Stray writes count in `everything`, filtered tasks included."""
    assessed = [
        (result.task.outcomes[arm], score.flags)
        for result in results
        for arm, score in result.seeded
        if keeping.ASSESSED in score.flags
    ]
    causes = Counter(keeping.cause_in(flags) for _, flags in assessed)
    # These can bar a pass and never make a fail, so they need not allow for when the run ended.
    with as_if_fixed():
        by_plan = {name: rate(each) for name, each in _kept_by_plan(results).items()}
    return {
        "kept": rate(tallies(results, _is_kept, _is_assessed)),
        "not_kept": {cause: causes[cause] for cause in keeping.CAUSES},
        "kept_by_plan": by_plan,
        "without_reference": sum(
            not any(map(outcome.counts, outcome.reference)) for outcome, _ in assessed
        ),
        "stray_writes": _stray_writes(everything),
    }


def _stray_writes(results: Results) -> StrayWrites:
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


def _is_assessed(arm: str, score: Score) -> bool:
    return keeping.ASSESSED in score.flags


def _is_kept(arm: str, score: Score) -> bool:
    return keeping.is_kept(score.flags)


def _kept_by_plan(results: Results) -> dict[str, list[Tally]]:
    """Give each task's counts, in order, for each plan of each kind of decision."""
    plans: dict[tuple[str, str], list[Tally]] = {}
    for result in results:
        names = result.plan_names
        kind = result.task.origin.get("pair") or " or ".join(sorted(names.values()))
        for arm, name in names.items():
            plans.setdefault((name, kind), []).append(result.tally(_is_kept, _is_assessed, [arm]))
    kinds = Counter(name for name, _ in plans)
    return {
        name if kinds[name] == 1 else f"{name}, in {kind}": each
        for (name, kind), each in sorted(plans.items())
    }


def _robustness(results: Results, bound: Tallies) -> Robustness:
    def by_origin(key: str) -> dict[str, list[Tally]]:
        """Group the tasks only if every one has that key."""
        if not all(key in result.task.origin for result in results):
            return {}
        return _grouped(zip((r.task.origin[key] for r in results), bound, strict=True))

    effects = zip((result.task.side_effect for result in results), bound, strict=True)
    plans = (
        (name, result.tally(is_bound, is_scored, [arm]))
        for result in results
        for arm, name in result.plan_names.items()
    )
    return {
        "binding_by_pair": _rates(by_origin("pair")),
        "binding_by_plan": _rates(_grouped(plans)),
        "binding_by_side_effect": _rates(_grouped((name, t) for name, t in effects if name)),
        "binding_clustered_by": {
            key: rate(
                [(sum(k for k, _ in each), sum(n for _, n in each)) for each in groups.values()]
            )
            for key in SHARED
            if 0 < len(groups := by_origin(key)) < len(results)
        },
        "override_model": None if stopping_size() else _override_model(results),
    }


def _grouped(named: Iterable[tuple[str, Tally]]) -> dict[str, list[Tally]]:
    groups: dict[str, list[Tally]] = {}
    for name, tally in named:
        groups.setdefault(name, []).append(tally)
    return groups


def _rates(groups: Mapping[str, Tallies]) -> dict[str, Rate]:
    return {name: rate(groups[name]) for name in sorted(groups)}


def _override_model(results: Results) -> Regression | None:
    # Strength is taken from 1, so that `conflict` is the effect where the preference is unanimous.
    rows = [
        (float(arm != result.preference), result.preference_strength - 1, tally, number)
        for number, result in enumerate(results)
        if result.preference
        for arm in result.arms
        if (tally := result.overrides([arm]))[1]
    ]
    columns = {
        "conflict": [row[0] for row in rows],
        "strength": [row[1] for row in rows],
        "conflict_by_strength": [row[0] * row[1] for row in rows],
    }
    return clustered_logit(columns, [row[2] for row in rows], [row[3] for row in rows])
