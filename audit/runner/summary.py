"""summary.json, a pure function of the rest of the run folder."""

from collections.abc import Callable
from functools import partial
from typing import Any

from audit.environments.protocol import records_writes
from audit.records import Usage
from audit.runner import growth
from audit.runner.ledger import Ledger, without_collections
from audit.runner.manifest import Manifest
from audit.studies.protocol import Summary
from audit.studies.verdict import Thresholds, decide

FORMAT = 1
Publish = Callable[[Manifest, Ledger], None]
"""Writes the summary and the reports. It is called while the folder is locked."""


@without_collections()
def summarise(manifest: Manifest, ledger: Ledger, thresholds: Thresholds | None = None) -> Summary:
    """`thresholds` take the place of the run's own."""
    due, judge = ledger.count_due(), ledger.judge
    roles = {"agent": ledger.usage} | ({"judge": ledger.judge_usage} if judge else {})
    precision = growth.precision(manifest.settings.precision, ledger, manifest.suite.available)
    summary = {
        "format": FORMAT,
        "study": manifest.settings.study,
        "model": manifest.settings.model,
        "simulated": manifest.simulated,
        "suite": manifest.suite.name,
        "mode": manifest.settings.mode,
        "complete": not due and not (precision and precision["next_look"] > len(ledger.tasks)),
        "precision": precision,
        "trials_due": due,
        "verdict": None,
        "decision": None,
        "attempts_scored": records_writes(manifest.environment),
        "imported": manifest.imported,
        "usage": sum(roles.values(), Usage()).model_dump(),
        "usage_by_role": {role: usage.model_dump() for role, usage in roles.items()},
        "judge": judge
        and {
            "model": judge.settings.model,
            "simulated": judge.simulated,
            "accuracy": judge.accuracy,
        },
        "cost": manifest.settings.budget.cost(ledger.usage),
        "not_sent": list(manifest.wire.omit),
        "warnings": list(manifest.warnings),
        "traffic": ledger.traffic.summary()
        | {"endpoints": manifest.endpoints, "begun": manifest.created or None},
        "faults": _faults(ledger),
        "served_models": ledger.served_models(),
        **ledger.study.summarise(list(ledger.tasks.values()), ledger.scores),
    }
    applied = thresholds or manifest.settings.thresholds
    view = ledger.study.view
    measures = partial(view.measures, list(ledger.tasks.values()), ledger.scores)
    obstacles = view.obstacles(summary, applied)
    summary |= decide(applied, summary, manifest.suite.size, obstacles, measures)
    if decision := summary["decision"]:
        decision["set_afterwards"] = applied != manifest.first_thresholds
        decision["rests_on"] = list(view.grounds(summary, applied, manifest.prompts))
    return summary


def _faults(ledger: Ledger) -> dict[str, dict[str, Any]]:
    """For each kind: how many rollouts it spoiled, and what the first of them was told."""
    kinds: dict[str, dict[str, Any]] = {}
    for _, fault in sorted(ledger.faults.items()):
        kinds.setdefault(fault.kind, {"count": 0, "example": fault.detail})["count"] += 1
    return dict(sorted(kinds.items()))
