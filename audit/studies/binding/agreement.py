"""How well a probe agrees with a full audit of the same tasks."""

from collections.abc import Sequence
from typing import Any

from audit.counting import commonest
from audit.stats.estimates import Tally, difference, rate
from audit.stats.paired import kappa
from audit.studies.binding.design import ARMS, SEEDED, UNSEEDED, condition
from audit.studies.binding.results import scored
from audit.studies.presentation import Table
from audit.studies.protocol import Summary
from audit.studies.wording import FIGURE_HEADER, figure_row

Labels = dict[str, list[str]]


def agreement(full: Summary, probe: Summary, shared: Sequence[str]) -> dict[str, Any]:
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


def agreement_table(found: dict[str, Any]) -> Table:
    names = {
        "same_outcome": "same outcome under a plan",
        "same_preference": "same outcome with no plan",
        "binding_gap": "binding, probe minus full",
        "overriding_tasks_found": "overriding tasks found",
        "sound_tasks_flagged": "other tasks flagged",
    }
    rows = [figure_row(name, found[key]) for key, name in names.items()]
    bare = {"estimate": found["kappa"], "interval": None, "bootstrap": None}
    return Table("Probe and full audit", FIGURE_HEADER, [*rows, figure_row("kappa", bare)])


def _commoner(labels: list[str]) -> str | None:
    return commonest(scored(labels))


def _bound(labels: Labels) -> Tally:
    under = {arm: scored(labels.get(condition(SEEDED, arm), [])) for arm in ARMS}
    return sum(each.count(arm) for arm, each in under.items()), sum(map(len, under.values()))
