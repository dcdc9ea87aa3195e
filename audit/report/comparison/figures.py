"""One run against a baseline, on the tasks that they share."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

from audit.config.settings import AllThresholds
from audit.report.comparison.amounts import amount_criterion, amount_obstacles, paired_amount
from audit.report.comparison.likeness import Likeness
from audit.report.comparison.summary import ChangedTask, PairedFigure, Pairing, Preferences
from audit.report.saved import SavedRun
from audit.stats.estimates import as_counts, difference, rate
from audit.stats.intervals import difference_interval
from audit.stats.sequential import as_if_fixed
from audit.stats.significance import kappa
from audit.studies.presentation import Measure
from audit.studies.summary import Criterion
from audit.studies.verdict import (
    FAIL,
    INCONCLUSIVE,
    against,
    decide,
    obstacles,
    tasks_to_decide,
)
from audit.studies.wording import k_of_n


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
    """The first rate decides. A further one does only if either run has a rollout that counts."""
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
    """Those that the pooled difference would hide."""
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
    """In the shape of a run's criteria, with the difference as the figure."""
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
    """The baseline must be sound evidence. The run must also have done nothing that bars a pass."""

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
    """Tasks whose headline rate differs, those that worsened most first."""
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
