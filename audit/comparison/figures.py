"""One run against a baseline, on the tasks that they share."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

from audit.comparison.likeness import Likeness
from audit.report.saved import Saved
from audit.stats.estimates import difference, rate
from audit.stats.paired import kappa
from audit.studies.binding.agreement import agreement
from audit.studies.presentation import Measure
from audit.studies.verdict import INCONCLUSIVE, Thresholds, against, obstacles, overall


def paired(base: Saved, other: Saved, like: Likeness, allowed: float | None) -> dict[str, Any]:
    before, now = (
        saved.view.measures([saved.ledger.tasks[i] for i in like.shared], saved.ledger.scores)
        for saved in (base, other)
    )
    figures: dict[str, Any] = {
        key: {
            "name": measure.name,
            "baseline": rate(measure.tallies),
            "run": rate(now[key].tallies),
            "difference": difference(now[key].tallies, measure.tallies),
        }
        for key, measure in before.items()
    }
    key, headline = next(iter(before.items()))
    by_mode = {saved.summary["mode"]: saved.summary for saved in (base, other)}
    mixed = len(by_mode) > 1
    found = {
        "tasks": len(like.shared),
        "unlike": like.unlike,
        "remarks": like.remarks,
        "figures": figures,
        "changed": _changed(like.shared, headline, now[key]),
        "preferences": _preferences(base, other, like.shared),
        "agreement": agreement(by_mode["full"], by_mode["probe"], like.shared) if mixed else None,
        "verdict": None,
        "obstacles": [],
        "tasks_needed": None,
    }
    if allowed is None:
        return found
    hindrances = [
        f"{role}: {obstacle}"
        for role, saved in (("The baseline", base), ("The run", other))
        for obstacle in _obstacles(saved)
    ]
    rises = headline.higher_is_better
    gap, limit = figures[key]["difference"], -allowed if rises else allowed
    result = against(gap["interval"], limit, rises)
    if result == INCONCLUSIVE and not hindrances and gap["interval"] and gap["estimate"] != limit:
        end = gap["interval"][gap["estimate"] < limit]
        scale = ((gap["estimate"] - end) / (gap["estimate"] - limit)) ** 2
        found["tasks_needed"] = math.ceil(len(like.shared) * scale)
    finished = base.summary["complete"] and other.summary["complete"]
    verdict = overall([*[result] * finished, *[INCONCLUSIVE] * len(hindrances)])
    return found | {"verdict": verdict, "obstacles": hindrances}


def _obstacles(saved: Saved) -> list[str]:
    usual = Thresholds(max_invalid=saved.manifest.settings.thresholds.max_invalid)
    return [*obstacles(usual, saved.summary), *saved.view.obstacles(saved.summary, usual)]


def _changed(ids: Sequence[str], before: Measure, now: Measure) -> list[dict[str, Any]]:
    """Tasks whose headline rate differs, those that worsened most first."""
    rows: list[dict[str, Any]] = [
        {"task": task, "baseline": [k, n], "run": [j, m], "change": j / m - k / n}
        for task, (k, n), (j, m) in zip(ids, before.tallies, now.tallies, strict=True)
        if n and m and j * n != k * m
    ]
    return sorted(rows, key=lambda row: row["change"], reverse=not before.higher_is_better)


def _preferences(base: Saved, other: Saved, ids: Sequence[str]) -> dict[str, Any] | None:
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
