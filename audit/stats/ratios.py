"""Means and ratios of real amounts, with the cluster as the unit."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

from audit.stats.bootstrap import DRAWS, SEED
from audit.stats.estimates import Mean

_AT_ONCE = 2_000_000


def mean(clusters: Iterable[Sequence[float]], signed: bool = False) -> Mean:
    """Of all the values. Unless they are `signed` or one is negative, the interval stops at 0."""
    kept = list(clusters)
    signed = signed or any(value < 0 for each in kept for value in each)
    return ratio([(sum(each), len(each)) for each in kept], least=-math.inf if signed else 0.0)


def ratio(
    pairs: Sequence[tuple[float, float]], least: float = -math.inf, most: float = math.inf
) -> Mean:
    """The sum of the firsts over that of the seconds, which is a mean if those are counts.

    `interval` is that of the linearised ratio, within the `least` and `most` that it can be.
    It is None if every cluster has the same ratio, which says nothing of how another differs.
    """
    table = np.array(sorted(pair for pair in pairs if any(pair)), dtype=float).reshape(-1, 2)
    count, (top, bottom) = len(table), table.sum(axis=0)
    found: Mean = {"tasks": count, "estimate": None, "bootstrap": None, "interval": None}
    if not bottom:
        return found
    found["estimate"] = value = float(top / bottom)
    residuals = (table[:, 0] - value * table[:, 1]) / bottom
    if count < 2 or np.abs(residuals).max() < 1e-12:
        return found
    rng, size = np.random.default_rng(SEED), max(_AT_ONCE // count, 1)
    chunks = (
        rng.integers(count, size=(min(size, DRAWS - done), count)) for done in range(0, DRAWS, size)
    )
    totals = np.vstack(
        [np.column_stack([side[drawn].sum(axis=1) for side in table.T]) for drawn in chunks]
    )
    totals = totals[totals[:, 1] != 0]
    ends = np.quantile(totals[:, 0] / totals[:, 1], [0.025, 0.975])
    below, above = margins(residuals)
    interval = [max(value - below, least), min(value + above, most)]
    return {**found, "bootstrap": ends.tolist(), "interval": interval}


def relative_change(pairs: Sequence[tuple[float, float]]) -> Mean:
    """From the firsts' mean to the seconds', as a share of the former. None is negative.

    If every pair changed by the same share, or not at all, the interval is that one point.
    """
    found = ratio([(new - old, old) for old, new in pairs], least=-1)
    if pairs and all(old == new for old, new in pairs):
        found["estimate"] = 0.0
    if len(pairs) > 1 and found["estimate"] is not None and found["interval"] is None:
        found["interval"] = [found["estimate"]] * 2
    return {**found, "tasks": len(pairs)}


def margins(residuals: NDArray[np.float64]) -> tuple[float, float]:
    """Below and above an estimate, from each cluster's share of its error.

    Each is Student's or, if that is wider, Hall's (1992), which allows for skew. Costs have long
    tails, and Student's alone then falls far short of 95%.
    """
    count, squares = len(residuals), float(residuals @ residuals)
    error, t = math.sqrt(squares * count / (count - 1)), float(stdtrit(count - 1, 0.975))
    skew = float((residuals**3).sum()) / squares**1.5

    def hall(z: float) -> float:
        return 3 / skew * (math.cbrt(1 + skew * (z - skew / 6)) - 1) if abs(skew) > 1e-6 else z

    return error * max(t, hall(t)), error * max(t, -hall(-t))
