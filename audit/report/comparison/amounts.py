"""Amounts such as costs, paired by task, and the verdict on one."""

from collections.abc import Iterator

from audit.core.text import counted
from audit.report.comparison.summary import PairedAmount
from audit.stats.ratios import mean, relative_change
from audit.studies.protocol import Amount
from audit.studies.summary import Criterion
from audit.studies.verdict import INCONCLUSIVE, against


def paired_amount(before: Amount, now: Amount) -> PairedAmount:
    both = zip(before.values, now.values, strict=True)
    pairs = [(old, new) for old, new in both if old is not None and new is not None]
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
            f"{size}: on fewer, its interval is too narrow. Raise --limit in both runs."
        )
    elif amount["relative"]["interval"] is None:
        yield (
            f"The baseline's {now.name} cannot be told from 0, so a change cannot be put as a "
            "share of it. Use harder tasks, or more of them."
        )
