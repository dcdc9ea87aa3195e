"""Means and ratios of real amounts, with the cluster as the unit."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import stdtrit

from audit.stats.bootstrap import DRAWS, SEED
from audit.stats.estimates import Estimate

_AT_ONCE = 2_000_000


def mean(clusters: Iterable[Sequence[float]]) -> Estimate:
    """Of all the values. If none is negative, the interval stops at 0."""
    kept = list(clusters)
    found = ratio([(sum(each), len(each)) for each in kept])
    if found["interval"] and all(value >= 0 for each in kept for value in each):
        found["interval"][0] = max(found["interval"][0], 0.0)
    return found


def ratio(pairs: Sequence[tuple[float, float]]) -> Estimate:
    """The sum of the firsts over that of the seconds, which is a mean if those are counts.

    `interval` is Student's on the linearised ratio. It is None if every cluster has the same
    ratio, since the data then say nothing of how much another could differ.
    """
    table = np.array(sorted(pair for pair in pairs if any(pair)), dtype=float).reshape(-1, 2)
    count, (top, bottom) = len(table), table.sum(axis=0)
    found: Estimate = {"tasks": count, "estimate": None, "bootstrap": None, "interval": None}
    if not bottom:
        return found
    found["estimate"] = value = float(top / bottom)
    residuals = (table[:, 0] - value * table[:, 1]) / bottom
    if count < 2 or np.abs(residuals).max() < 1e-12:
        return found
    margin = float(stdtrit(count - 1, 0.975) * np.sqrt(residuals @ residuals * count / (count - 1)))
    rng, size = np.random.default_rng(SEED), max(_AT_ONCE // count, 1)
    chunks = (
        rng.integers(count, size=(min(size, DRAWS - done), count)) for done in range(0, DRAWS, size)
    )
    totals = np.vstack(
        [np.column_stack([side[drawn].sum(axis=1) for side in table.T]) for drawn in chunks]
    )
    totals = totals[totals[:, 1] != 0]
    ends = np.quantile(totals[:, 0] / totals[:, 1], [0.025, 0.975])
    return found | {"bootstrap": ends.tolist(), "interval": [value - margin, value + margin]}
