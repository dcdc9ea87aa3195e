"""Amounts such as costs, paired by task, and the verdict on one."""

from collections.abc import Iterator

from audit.core.text import counted
from audit.report.comparison.summary import PairedAmount
from audit.stats.ratios import mean, relative_change, seldom_differ
from audit.studies.protocol import Amount
from audit.studies.summary import Criterion
from audit.studies.verdict import INCONCLUSIVE, against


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
