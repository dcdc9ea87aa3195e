"""Write results/strategy.md: the demo's figures, and how well intervals cover skewed costs."""

import tempfile
from pathlib import Path

import numpy as np
import yaml
from numpy.typing import NDArray

import audit
from audit.report.formats import as_markdown
from audit.stats.ratios import margins
from audit.studies.presentation import Table
from audit.studies.strategy.settings import MODES

RESULT = Path(__file__).parents[1] / "results" / "strategy.md"
REPLICATES, SAMPLES, SIZES = 6, 4000, (24, 54, 108)


def coverage(values: NDArray[np.float64], size: int) -> float:
    """A sample whose values are all alike has no interval, and counts as a miss."""
    covered = 0
    for sample in np.random.default_rng(0).choice(values, (SAMPLES, size)):
        if np.ptp(sample):
            below, above = margins((sample - sample.mean()) / size)
            covered += sample.mean() - below <= values.mean() <= sample.mean() + above
    return covered / SAMPLES


def coverage_table(folder: Path) -> Table:
    bank = yaml.safe_load(audit.load_suite("grid").path.read_text("utf-8"))
    bank["factors"] |= {"replicates": REPLICATES, "seed": 1}
    (path := folder / "large.yaml").write_text(yaml.safe_dump(bank), "utf-8")
    rollouts, _ = audit.demo(folder / "large", study="strategy", suite=str(path)).frames()
    regret, cost = (
        rollouts.pivot(index="task", columns="condition", values=key) for key in ("regret", "cost")
    )
    figures = {f"regret, {mode}": regret[mode] for mode in MODES}
    figures["cost, sequential - predefined"] = cost["sequential"] - cost["predefined"]
    rows = [
        (name, *(f"{coverage(each.dropna().to_numpy(float), size):.2f}" for size in SIZES))
        for name, each in figures.items()
    ]
    return Table("scenarios", ("", *map(str, SIZES)), rows)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        demo = str(audit.demo(Path(scratch, "demo"), study="strategy"))
        table = coverage_table(Path(scratch))
    parts = [
        "# The strategy study (simulated)",
        "Made by `python -m analysis.strategy`. The planner is a few fixed rules, so nothing here "
        "is a finding about a model.",
        "## The demo",
        "Its live figures are those of a loopback server, and change from run to run.",
        f"```text\n{demo}\n```",
        "## Coverage of the 95% interval",
        f"A bank of {108 * REPLICATES} other scenarios stands for the truth, and {SAMPLES:,} "
        "samples of each size are drawn from it. A few bad days make most of the cost, and a "
        "small sample often has none.",
        as_markdown(table),
    ]
    RESULT.write_text("\n\n".join(parts) + "\n", "utf-8")


if __name__ == "__main__":
    main()
