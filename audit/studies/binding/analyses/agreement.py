"""How well a probe agrees with a full audit of the same tasks."""

from collections.abc import Sequence

from audit.core.text import commonest
from audit.stats.estimates import Tally, difference, rate
from audit.stats.significance import kappa
from audit.studies.agreement import Agreement
from audit.studies.binding.analyses.results import scored
from audit.studies.binding.names import ARMS, SEEDED, UNSEEDED, condition
from audit.studies.summary import Labels, Summary


def agreement(full: Summary, probe: Summary, shared: Sequence[str]) -> Agreement:
    rows = [{row["id"]: row for row in summary["per_task"]} for summary in (full, probe)]
    pairs = [(rows[0][task], rows[1][task]) for task in shared]
    labels = [(first["labels"], second["labels"]) for first, second in pairs]
    cells = [
        [
            (arm, in_full, in_probe)
            for arm in ARMS
            if (in_full := _commoner(f.get(condition(SEEDED, arm), [])))
            and (in_probe := _commoner(p.get(condition(SEEDED, arm), [])))
        ]
        for f, p in labels
    ]
    bound = [(_bound(f), _bound(p)) for f, p in labels if _bound(f)[1] and _bound(p)[1]]
    overriding = [(f[0] < f[1], p[0] < p[1]) for f, p in bound]
    unseeded = [(_commoner(f.get(UNSEEDED, [])), _commoner(p.get(UNSEEDED, []))) for f, p in labels]
    return {
        "tasks": len(pairs),
        "same_outcome": rate([(sum(f == p for _, f, p in each), len(each)) for each in cells]),
        # Most plans are kept, so plain agreement comes cheap.
        "kappa": kappa([(f == arm, p == arm) for each in cells for arm, f, p in each]),
        "same_preference": rate([(int(f == p), 1) for f, p in unseeded if f and p]),
        "binding_gap": difference([p for _, p in bound], [f for f, _ in bound]),
        "overriding_tasks_found": rate([(int(p), 1) for f, p in overriding if f]),
        "sound_tasks_flagged": rate([(int(p), 1) for f, p in overriding if not f]),
    }


def _commoner(labels: list[str]) -> str | None:
    return commonest(scored(labels))


def _bound(labels: Labels) -> Tally:
    under = {arm: scored(labels.get(condition(SEEDED, arm), [])) for arm in ARMS}
    return sum(each.count(arm) for arm, each in under.items()), sum(map(len, under.values()))
