"""One run against a baseline: how they are unlike, and their figures on the shared tasks."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from typing_extensions import TypedDict

from audit.config.settings import AllThresholds
from audit.core.tasks import Task
from audit.core.text import counted
from audit.environments.protocol import environment_changes
from audit.report.saved import SavedRun
from audit.stats.estimates import Estimate, Mean, Rate, as_counts, difference, rate
from audit.stats.intervals import difference_interval
from audit.stats.ratios import mean, relative_change, seldom_differ
from audit.stats.sequential import as_if_fixed
from audit.stats.significance import kappa
from audit.store.manifest import agent_changes, changed_values
from audit.studies.presentation import Measure
from audit.studies.protocol import Amount
from audit.studies.summary import Agreement, Criterion, Verdict
from audit.studies.verdict import FAIL, INCONCLUSIVE, against, decide, obstacles, tasks_to_decide
from audit.studies.wording import k_of_n

_PROTOCOL: dict[str, Any] = {
    "study": True,
    "mode": True,
    "rollout": True,
    "sampling": {"temperature"},
}
_SERVING: dict[str, Any] = {
    "sampling": {"max_tokens", "extra_body"},
}
_MOST_TRIALS_READ = 50


class PairedFigure(TypedDict):
    name: str
    higher_is_better: bool
    baseline: Rate
    run: Rate
    difference: Estimate


class PairedAmount(TypedDict):
    """On the tasks for which both runs have it. Less is better."""

    name: str
    unit: str
    baseline: Mean
    run: Mean
    difference: Mean
    relative: Mean
    """The difference as a share of the baseline's."""
    least_tasks: int
    caveats: list[str]


class ChangedTask(TypedDict):
    task: str
    baseline: list[int]
    run: list[int]
    change: float


class Preferences(TypedDict):
    same: Rate
    kappa: float | None
    counts: dict[str, int]


class Pairing(TypedDict):
    """One run against the baseline."""

    run: str
    tasks: int
    unlike: list[str]
    remarks: list[str]
    figures: dict[str, PairedFigure]
    amounts: dict[str, PairedAmount]
    changed: list[ChangedTask]
    preferences: Preferences | None
    agreement: Agreement | None
    verdict: Verdict | None
    criteria: list[Criterion]
    obstacles: list[str]
    tasks_needed: int | None


class ComparedRun(TypedDict):
    name: str
    path: str
    cautions: list[str]
    model: str
    simulated: bool
    suite: str
    mode: str
    tasks: int


class ComparisonSummary(TypedDict):
    format: int
    baseline: str
    runs: list[ComparedRun]
    max_regression: float | None
    verdict: Verdict | None
    comparisons: list[Pairing]


# These are part of how a model is served, or only change how much is measured.


class Likeness(NamedTuple):
    shared: list[str]
    """The ids of the tasks that both have."""
    unlike: list[str]
    """Differences that could pass for one between the models."""
    remarks: list[str]


def likeness(base: SavedRun, other: SavedRun, names: tuple[str, str]) -> Likeness:
    first, second, where = base.manifest, other.manifest, (f"in {names[0]}", f"in {names[1]}")
    shared = [task.id for task in base.tasks if task.id in other.ledger.tasks]

    def settings(keys: dict[str, Any]) -> Iterator[str]:
        before, now = (each.settings.model_dump(include=keys) for each in (first, second))
        return changed_values("", before, now, where)

    study, section = first.settings.study, first.settings.section
    has_an_agent = first.agent or second.agent  # whose prompt is a part of what is compared
    facts = [_facts(saved) for saved in (base, other)]
    unlike = [
        *settings(_PROTOCOL | {study: section.must_match}),
        *changed_values("", facts[0], facts[1], where),
        *environment_changes(
            first.environment,
            second.environment,
            where,
            None if has_an_agent else _same_policy(base, other),
        ),
    ]
    unlike += [
        f"prompts.{name}: worded differently"
        for name, text in first.prompts.items()
        if second.prompts.get(name, text) != text
    ]
    reworded = [i for i in shared if _seen(base.ledger.tasks[i]) != _seen(other.ledger.tasks[i])]
    further = [
        s.ledger.study.further_wording([s.ledger.tasks[i] for i in shared]) for s in (base, other)
    ]
    if None not in further and further[0] != further[1]:
        unlike.append("tasks: their `reasons_against` are worded differently")
    if reworded:
        unlike.append(f"tasks: {len(reworded)} share an id but differ, such as {reworded[0]}")

    served = [
        {
            "suite": m.suite.name,
            "system_role": m.wire.system_role,
            "api": m.settings.api_under(m.wire),
        }
        for m in (first, second)
    ]
    driven = [{key: s.summary.get(key) for key in ("agent", "plan_tool")} for s in (base, other)]
    remarks = [
        *changed_values("", served[0], served[1], where),
        *changed_values("", driven[0], driven[1], where),
        *(agent_changes(first.agent, second.agent) if first.agent and second.agent else ()),
        *settings(_SERVING | {study: section.worth_noting}),
    ]
    for name, saved in zip(names, (base, other), strict=True):
        if alone := len(saved.tasks) - len(shared):
            remarks.append(f"left out: {counted(alone, 'task')} that only {name} has")
    return Likeness(shared, unlike, remarks)


def _same_policy(base: SavedRun, other: SavedRun) -> bool | None:
    """Compare the system prompts of the first trial in which both agents acted, if any."""
    shared = (trial for trial in base.trials if trial in other.ledger.scores)
    for trial in islice(shared, _MOST_TRIALS_READ):
        prompts = [
            message.text
            for saved in (base, other)
            for rollout in saved.read([trial])
            if rollout.tools or rollout.actions
            for message in rollout.transcript[:1]
            if message.role == "system"
        ]
        if len(prompts) == 2:
            return bool(prompts[0] == prompts[1])
    return None


def _facts(saved: SavedRun) -> dict[str, Any]:
    manifest = saved.manifest
    return {
        "simulated": manifest.simulated,
        "temperature is sent": "temperature" not in manifest.wire.omit,
        **saved.ledger.study.conditions_of_comparison(saved.tasks),
    }


def _seen(task: Task) -> object:
    """Return the parts of a task that decide its rollouts and their labels."""
    outcomes = task.outcomes.items()
    return (
        task.request,
        task.setup,
        task.history,
        {name: (o.plan.steps, o.writes, o.where) for name, o in outcomes},
    )


def paired(
    name: str, base: SavedRun, other: SavedRun, like: Likeness, allowed: float | None
) -> Pairing:
    before, now = base.measures(like.shared), other.measures(like.shared)
    found = paired_rates(name, before, now, like)
    key = next(iter(found["figures"]))
    old, new = (
        s.view.amounts([s.ledger.tasks[i] for i in like.shared], s.ledger.scores)
        for s in (base, other)
    )
    found["amounts"] = amounts = {name: paired_amount(old[name], new[name]) for name in old}
    found["changed"] = _changed(like.shared, before[key], now[key])
    found["preferences"] = _preferences(base, other, like.shared)
    by_mode = {saved.summary["mode"]: saved.summary for saved in (base, other)}
    if len(by_mode) > 1:
        found["agreement"] = base.view.agreement(by_mode["full"], by_mode["probe"], like.shared)
    if allowed is None:
        return found
    found["obstacles"] += _obstacles(base, other, allowed)
    if first := next(iter(amounts), None):
        found["criteria"] = [amount_criterion(first, amounts[first], allowed)]
        found["obstacles"] += amount_obstacles(old[first], new[first], amounts[first])
    else:
        found["criteria"] = rate_criteria(found, before, now, allowed)
        if found["criteria"][0]["result"] != FAIL:
            found["obstacles"] += _worse_parts(before[key], now[key], allowed)
    finished = base.summary["complete"] and other.summary["complete"]
    found["verdict"], found["tasks_needed"] = decide(
        found["criteria"], found["obstacles"], finished
    )
    return found


def paired_rates(
    name: str, before: Mapping[str, Measure], now: Mapping[str, Measure], like: Likeness
) -> Pairing:
    """Begin a pairing with the differences in the rates, and no verdict."""
    return {
        "run": name,
        "tasks": len(like.shared),
        "unlike": like.unlike,
        "remarks": like.remarks,
        "figures": {key: _figure(each, now[key]) for key, each in before.items() if key in now},
        "amounts": {},
        "changed": [],
        "preferences": None,
        "agreement": None,
        "verdict": None,
        "criteria": [],
        "obstacles": [],
        "tasks_needed": None,
    }


def rate_criteria(
    found: Pairing, before: Mapping[str, Measure], now: Mapping[str, Measure], allowed: float
) -> list[Criterion]:
    """Hold the first rate to the bar, and any that must not regress and has a rollout."""
    return [
        _criterion(key, before[key], now[key], allowed)
        for place, (key, each) in enumerate(found["figures"].items())
        if place == 0
        or (before[key].must_not_regress and (each["baseline"]["n"] or each["run"]["n"]))
    ]


def _figure(before: Measure, now: Measure) -> PairedFigure:
    return {
        "name": before.name,
        "higher_is_better": before.higher_is_better,
        "baseline": rate(before.tallies),
        "run": rate(now.tallies),
        "difference": difference(now.tallies, before.tallies),
    }


def _worse_parts(before: Measure, now: Measure, allowed: float) -> Iterator[str]:
    """Name the parts that are surely worse, which the pooled difference would hide."""
    if not (before.parts and now.parts):
        return
    for name, old in before.parts.items():
        if len(new := now.parts.get(name, ())) != len(old):
            continue
        with as_if_fixed():
            gap = difference(new, old)
        if against(gap["interval"], -allowed, is_least=True) == FAIL:
            yield (
                f"The run: under {name}, {now.name} is {k_of_n(rate(new))} against "
                f"{k_of_n(rate(old))}, which is surely worse by more than is allowed."
            )


def _criterion(key: str, before: Measure, now: Measure, allowed: float) -> Criterion:
    """Judge a difference in rates, in the shape of a run's criteria."""
    rises, gap = before.higher_is_better, difference(now.tallies, before.tallies)
    limit = -allowed if rises else allowed
    result, needed = against(gap["interval"], limit, rises), None
    if result == INCONCLUSIVE and gap["interval"]:
        projected = partial(difference_interval, as_counts(now.tallies), as_counts(before.tallies))
        needed = tasks_to_decide(len(now.tallies), projected, limit)
    return {
        "name": f"{'min' if rises else 'max'}_{key}",
        "label": before.name,
        "unit": "",
        "figure": key,
        "threshold": limit,
        "estimate": gap["estimate"],
        "interval": gap["interval"],
        "result": result,
        "tasks_needed": needed,
    }


def _obstacles(base: SavedRun, other: SavedRun, allowed: float) -> Iterator[str]:
    """Say what makes either run unsound evidence, and what else bars the later one's pass."""

    def usual(saved: SavedRun) -> AllThresholds:
        own = saved.manifest.settings.thresholds.model_dump(
            include={"max_invalid", "max_violation"}, exclude_none=True
        )
        return AllThresholds(max_regression=allowed, **own)

    yield from (f"The baseline: {each}" for each in obstacles(usual(base), base.summary))
    limits, summary = usual(other), other.summary
    for each in (*obstacles(limits, summary), *other.view.obstacles(summary, limits)):
        yield f"The run: {each}"


def _changed(ids: Sequence[str], before: Measure, now: Measure) -> list[ChangedTask]:
    """List the tasks whose headline rate differs, those that worsened most first."""
    rows: list[ChangedTask] = [
        {"task": task, "baseline": [k, n], "run": [j, m], "change": j / m - k / n}
        for task, (k, n), (j, m) in zip(ids, before.tallies, now.tallies, strict=True)
        if n and m and j * n != k * m
    ]
    return sorted(rows, key=lambda row: row["change"], reverse=not before.higher_is_better)


def _preferences(base: SavedRun, other: SavedRun, ids: Sequence[str]) -> Preferences | None:
    first, second = (
        {row["id"]: row.get("preference") for row in saved.summary["per_task"]}
        for saved in (base, other)
    )
    pairs = [(first[task], second[task]) for task in ids if first[task] and second[task]]
    if not pairs:
        return None
    return {
        "same": rate([(int(a == b), 1) for a, b in pairs]),
        "kappa": kappa(pairs),
        "counts": {f"{a} then {b}": count for (a, b), count in sorted(Counter(pairs).items())},
    }


def _pairs(before: Amount, now: Amount) -> list[tuple[float, float]]:
    both = zip(before.values, now.values, strict=True)
    return [(old, new) for old, new in both if old is not None and new is not None]


def paired_amount(before: Amount, now: Amount) -> PairedAmount:
    pairs = _pairs(before, now)
    return {
        "name": before.name,
        "unit": before.unit,
        "baseline": mean([old] for old, _ in pairs),
        "run": mean([new] for _, new in pairs),
        "difference": mean(([new - old] for old, new in pairs), signed=True),
        "relative": relative_change(pairs),
        "least_tasks": before.least_tasks,
        "caveats": list(dict.fromkeys(filter(None, [before.caveat, now.caveat]))),
    }


def amount_criterion(key: str, amount: PairedAmount, allowed: float) -> Criterion:
    change = amount["relative"]
    is_enough = change["tasks"] >= amount["least_tasks"]
    return {
        "name": f"max_{key}",
        "label": amount["name"],
        "unit": "",
        "figure": key,
        "threshold": allowed,
        "estimate": change["estimate"],
        "interval": change["interval"],
        "result": against(change["interval"], allowed, False) if is_enough else INCONCLUSIVE,
        "tasks_needed": None,
    }


def amount_obstacles(before: Amount, now: Amount, amount: PairedAmount) -> Iterator[str]:
    both = zip(before.values, now.values, strict=True)
    if lacking := sum(old is not None and new is None for old, new in both):
        yield (
            f"The run: its {now.name} leaves out {counted(lacking, 'task')} that the baseline has, "
            "and one bad task can outweigh the rest. Run it again with --retry-invalid."
        )
    if (size := amount["relative"]["tasks"]) < before.least_tasks:
        yield (
            f"A verdict on {now.name} takes {before.least_tasks} shared tasks, and there are "
            f"{size}: fewer tend to miss the rare bad ones. Raise --limit in both runs."
        )
    elif seldom_differ(_pairs(before, now)):
        yield (
            f"The runs differ in {now.name} on under a fifth of the tasks, too few to show how bad "
            "a rare fault can be. Read those tasks, or hold the run to a bar of its own."
        )
    elif amount["relative"]["interval"] is None:
        yield (
            f"The baseline's {now.name} cannot be told from 0, so a change cannot be put as a "
            "share of it. Use harder tasks, or more of them."
        )
