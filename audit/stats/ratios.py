"""Means and ratios of real amounts, with the cluster as the unit."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import stdtrit

from audit.stats.bootstrap import DRAWS, SEED
from audit.stats.estimates import Estimate

_AT_ONCE = 2_000_000


def mean(clusters: Iterable[Sequence[float]], signed: bool = False) -> Estimate:
    """Of all the values. Unless they are `signed` or one is negative, the interval stops at 0."""
    kept = list(clusters)
    signed = signed or any(value < 0 for each in kept for value in each)
    return ratio([(sum(each), len(each)) for each in kept], least=-math.inf if signed else 0.0)


def ratio(
    pairs: Sequence[tuple[float, float]], least: float = -math.inf, most: float = math.inf
) -> Estimate:
    """The sum of the firsts over that of the seconds, which is a mean if those are counts.

    `interval` is Student's on the linearised ratio, within the `least` and `most` that it can be.
    It is None if every cluster has the same ratio, which says nothing of how another differs.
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
    interval = [max(value - margin, least), min(value + margin, most)]
    return found | {"bootstrap": ends.tolist(), "interval": interval}
