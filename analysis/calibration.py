"""Do the intervals hold the truth as often as they say? Writes a table and a plot."""

import argparse
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import joblib
import pandas as pd
from matplotlib.figure import Figure

from analysis.simulated_audits import POOL, WORLDS, Cell, simulate
from audit.report.formats import as_markdown
from audit.studies.presentation import Table

TASKS = (5, 10, 16, 30, 62, 150, 600)
BINDING = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)
TARGETS = (0.1, 0.05, 0.03)
GAPS = (0.0, 0.1, 0.2, 0.3)
GOAL = 0.94
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7")


def cells() -> Iterator[Cell]:
    grids = {"coverage": (TASKS, BINDING), "precision": (TARGETS, BINDING), "gap": (TASKS, GAPS)}
    for measure, (sizes, values) in grids.items():
        yield from (Cell(measure, *rest) for rest in product(WORLDS, sizes, values))


def results(draws: int, bootstrap_draws: int, jobs: int) -> Any:
    grid = list(cells())
    found = joblib.Parallel(jobs)(
        joblib.delayed(simulate)(cell, draws, bootstrap_draws, seed)
        for seed, cell in enumerate(grid)
    )
    rows = [c._asdict() | {"world": c.world.name} | f for c, f in zip(grid, found, strict=True)]
    return pd.DataFrame(rows)


def _table(rows: Any, column: str, how: str, names: tuple[str, str], digits: int = 3) -> str:
    grid = rows.pivot_table(index="value", columns="size", values=column, aggfunc=how)
    header = [" / ".join(names), *(f"{size:g}" for size in grid.columns)]
    body = [[f"{value:g}", *(f"{x:.{digits}f}" for x in row)] for value, row in grid.iterrows()]
    return as_markdown(Table("", header, body))


def page(frame: Any, draws: int, bootstrap_draws: int) -> str:
    fixed, stopped, gap = (frame[frame.measure == m] for m in ("coverage", "precision", "gap"))
    by_tasks, by_target = ("binding", "tasks"), ("binding", "target")
    null = gap[gap.value == 0]
    alarms = null.rename(columns={"alarm": "interval_alarm"})
    alarm_rows = [
        [name, *(f"{x:.3f}" for x in alarms.groupby("size")[f"{key}_alarm"].max())]
        for key, name in (
            ("interval",) * 2,
            ("bootstrap",) * 2,
            ("test", "one control's test, before Holm"),
        )
    ]
    missed = frame[frame.interval < GOAL]
    misses = [
        [row.measure, row.world, f"{row.size:g}", f"{row.value:g}", f"{row.interval:.3f}"]
        for row in missed.itertuples()
    ]
    error = 2 * (GOAL * (1 - GOAL) / draws) ** 0.5
    rough = error * (draws / bootstrap_draws) ** 0.5
    blocks = [
        "# Calibration (simulated)",
        f"Made by `python -m analysis.calibration`: {draws:,} simulated audits a cell, so a "
        f"coverage is good to about ±{error:.3f}. The bootstrap and the test run on "
        f"{bootstrap_draws:,} of them, so theirs are good to only ±{rough:.2f}. A task has two "
        "seeded rollouts for each plan, unless its world says one. Every figure is the worst of "
        f"these worlds, which makes it err on the bad side: {'; '.join(w.name for w in WORLDS)}. "
        "Unequal tasks have a "
        "correlation of 0.3 between their rollouts, and very unequal ones 0.7. Rollouts go missing "
        "at random, more in some tasks than in others. [Every cell](calibration.csv).",
        "![Coverage, false alarms and power](calibration.png)",
        f"## Cells where `interval` covers less than {GOAL}",
        f"{len(missed)} of {len(frame)}. The lowest coverage is {frame.interval.min():.3f}.",
        as_markdown(Table("", ["measure", "world", "size", "truth", "coverage"], misses))
        * bool(misses),
        "## Coverage of binding",
        "`interval`:",
        _table(fixed, "interval", "min", by_tasks),
        "`bootstrap`:",
        _table(fixed, "bootstrap", "min", by_tasks),
        "## Under `--precision`",
        "`interval`:",
        _table(stopped, "interval", "min", by_target),
        "`bootstrap`:",
        _table(stopped, "bootstrap", "min", by_target),
        f"Mean tasks taken, of at most {POOL}:",
        _table(stopped, "tasks", "max", by_target, digits=0),
        "## The conflict gap",
        "Overrides are 10% where the plan agrees, and each task's preference is taken as known. "
        "False alarms, when there is no gap:",
        as_markdown(Table("", ["tasks", *map(str, TASKS)], alarm_rows)),
        "Power, as the share of intervals that leave out 0:",
        _table(gap[gap.value > 0], "alarm", "min", ("gap", "tasks")),
        "Coverage of `interval`:",
        _table(gap, "interval", "min", ("gap", "tasks")),
    ]
    return "\n\n".join(block.strip() for block in blocks if block) + "\n"


def plot(frame: Any) -> Figure:
    figure = Figure(figsize=(12, 3.8), layout="constrained")
    fixed, stopped, power = figure.subplots(1, 3)
    for axis, measure, x in ((fixed, "coverage", "size"), (stopped, "precision", "value")):
        rows = frame[frame.measure == measure].groupby(x)
        for key, colour, mark in zip(("interval", "bootstrap"), _COLOURS, "os", strict=False):
            axis.plot(rows[key].min(), marker=mark, color=colour, label=f"{key}, worst cell")
            low, high = rows[key].min(), rows[key].max()
            axis.fill_between(low.index, low, high, color=colour, alpha=0.15, linewidth=0)
        axis.axhline(GOAL, color="grey", linestyle=":", label=f"target, {GOAL}")
        axis.set(ylabel="coverage of the 95% interval", ylim=(0.6, 1.005))
    gap = frame[frame.measure == "gap"]
    for value, colour, mark in zip(GAPS, _COLOURS, "os^D", strict=True):
        worst = gap[gap.value == value].groupby("size").alarm.agg("min" if value else "max")
        power.plot(worst, marker=mark, color=colour, label=f"gap {value:g}" if value else "no gap")
    power.axhline(0.05, color="grey", linestyle=":")
    for axis in (fixed, power):
        axis.set(xscale="log", xlabel="tasks")
        axis.set_xticks(TASKS, map(str, TASKS))
        axis.minorticks_off()
    fixed.set_title("Binding, at a fixed size")
    stopped.set(title="Binding, under --precision", xlabel="true binding")
    power.set(title="Conflict gap found, worst world", ylabel="share of audits")
    for axis in (fixed, stopped, power):
        axis.legend(frameon=False)
    figure.suptitle("Simulated audits")
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2000, help="audits a cell")
    parser.add_argument("--bootstrap-draws", type=int, default=250, help="of those")
    parser.add_argument("--jobs", type=int, default=-1)
    parser.add_argument("--out", type=Path, default=Path("results"))
    chosen = parser.parse_args()
    frame = results(chosen.draws, chosen.bootstrap_draws, chosen.jobs)
    chosen.out.mkdir(parents=True, exist_ok=True)
    frame.to_csv(chosen.out / "calibration.csv", index=False, float_format="%.4g")
    text = page(frame, chosen.draws, chosen.bootstrap_draws)
    (chosen.out / "calibration.md").write_text(text, encoding="utf-8")
    plot(frame).savefig(chosen.out / "calibration.png", dpi=100)


if __name__ == "__main__":
    main()
