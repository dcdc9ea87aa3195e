"""One run against a baseline, on the tasks that they share."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from audit.config.settings import AllThresholds
from audit.report.comparison.amounts import amount_criterion, amount_obstacles, paired_amount
from audit.report.comparison.likeness import Likeness
from audit.report.comparison.summary import ChangedTask, PairedFigure, Pairing, Preferences
from audit.report.saved import Saved
from audit.stats.estimates import Tallies, as_counts, difference, rate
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


def paired(name: str, base: Saved, other: Saved, like: Likeness, allowed: float | None) -> Pairing:
    before, now = _measures(base, other, like.shared)
    figures = {key: _figure(measure, now[key]) for key, measure in before.items() if key in now}
    key = next(iter(figures))
    old, new = (
        s.view.amounts([s.ledger.tasks[i] for i in like.shared], s.ledger.scores)
        for s in (base, other)
    )
    amounts = {name: paired_amount(old[name], new[name]) for name in old}
    by_mode = {saved.summary["mode"]: saved.summary for saved in (base, other)}
    mixed = len(by_mode) > 1
    found: Pairing = {
        "run": name,
        "tasks": len(like.shared),
        "unlike": like.unlike,
        "remarks": like.remarks,
        "figures": figures,
        "amounts": amounts,
        "changed": _changed(like.shared, before[key], now[key]) if like.shared else [],
        "preferences": _preferences(base, other, like.shared),
        "agreement": base.view.agreement(by_mode["full"], by_mode["probe"], like.shared)
        if mixed
        else None,
        "verdict": None,
        "criteria": [],
        "obstacles": [],
        "tasks_needed": None,
    }
    if allowed is None:
        return found
    hindrances = list(_obstacles(base, other, allowed))
    if first := next(iter(amounts), None):
        criteria = [amount_criterion(first, amounts[first], allowed)]
        hindrances += amount_obstacles(old[first], new[first], amounts[first])
    else:
        # A further measure decides only if either run has a rollout that counts towards it.
        criteria = [
            _criterion(figure, before[figure], now[figure], allowed)
            for figure, each in figures.items()
            if figure == key
            or (before[figure].must_not_regress and (each["baseline"]["n"] or each["run"]["n"]))
        ]
        if criteria[0]["result"] != FAIL:
            hindrances += _worse_parts(before[key], now[key], allowed)
    finished = base.summary["complete"] and other.summary["complete"]
    verdict, needed = decide(criteria, hindrances, finished)
    return {
        **found,
        "verdict": verdict,
        "criteria": criteria,
        "obstacles": hindrances,
        "tasks_needed": needed,
    }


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


def _measures(base: Saved, other: Saved, shared: Sequence[str]) -> list[dict[str, Measure]]:
    """With no shared task they are two samples, and each counts nothing on the other's tasks."""
    if shared:
        return [
            s.view.measures([s.ledger.tasks[i] for i in shared], s.ledger.scores)
            for s in (base, other)
        ]
    first, second = (
        saved.view.measures(saved.tasks, saved.ledger.scores) for saved in (base, other)
    )
    ahead, behind = ([(0, 0)] * len(saved.tasks) for saved in (base, other))
    return [
        {key: _padded(each, [], behind) for key, each in first.items()},
        {key: _padded(each, ahead, []) for key, each in second.items()},
    ]


def _padded(measure: Measure, ahead: Tallies, behind: Tallies) -> Measure:
    return measure._replace(tallies=[*ahead, *measure.tallies, *behind])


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


def _obstacles(base: Saved, other: Saved, allowed: float) -> Iterator[str]:
    """The baseline must be sound evidence. The run must also have done nothing that bars a pass."""

    def usual(saved: Saved) -> AllThresholds:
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


def _preferences(base: Saved, other: Saved, ids: Sequence[str]) -> Preferences | None:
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
