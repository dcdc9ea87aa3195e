"""Closed-form 95% intervals for pooled rates of clustered counts."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri, stdtrit

Counts = NDArray[np.int64]
"""One row for each cluster: successes, then trials."""
Bounds = tuple[float, float]

_UPPER_TAIL = 0.975
_Z = float(ndtri(_UPPER_TAIL))
_ROUNDING = 1e-20  # a sum of squares below this is zero but for floating point


def pooled(counts: Counts) -> float | None:
    k, n = counts.sum(axis=0)
    return float(k / n) if n else None


def wilson(p: float, n: float) -> Bounds:
    spread = _Z * math.sqrt(p * (1 - p) / n + _Z**2 / (4 * n**2))
    centre, scale = p + _Z**2 / (2 * n), 1 + _Z**2 / n
    return (
        0.0 if p == 0 else (centre - spread) / scale,
        1.0 if p == 1 else (centre + spread) / scale,
    )


def korn_graubard(counts: Counts) -> Bounds | None:
    """Wilson's interval at the effective sample size. It needs two clusters."""
    clusters, trials = int(np.count_nonzero(counts[:, 1])), int(counts[:, 1].sum())
    p = pooled(counts)
    if p is None or clusters < 2:
        return None
    squares = float(np.square(_residuals(counts)).sum())
    if squares < _ROUNDING:
        return wilson(p, clusters)
    variance = squares * clusters / (clusters - 1)
    few_clusters = (stdtrit(trials - 1, _UPPER_TAIL) / stdtrit(clusters - 1, _UPPER_TAIL)) ** 2
    return wilson(p, min(p * (1 - p) / variance, trials) * float(few_clusters))


def mover(first: Counts, second: Counts) -> Bounds | None:
    """The interval of first minus second. Row i of both is the same cluster."""
    p1, p2 = pooled(first), pooled(second)
    bounds1, bounds2 = korn_graubard(first), korn_graubard(second)
    if p1 is None or p2 is None or bounds1 is None or bounds2 is None:
        return None
    residuals1, residuals2 = _residuals(first), _residuals(second)
    squares1, squares2 = float(residuals1 @ residuals1), float(residuals2 @ residuals2)
    correlation = 0.0
    if min(squares1, squares2) >= _ROUNDING:
        correlation = float(residuals1 @ residuals2) / math.sqrt(squares1 * squares2)

    least = 0.0
    if float(np.square(residuals1 - residuals2).sum()) < _ROUNDING:
        # When no cluster differs from the rest, MOVER's two margins cancel. Clusters that do
        # differ could still be as common as Wilson allows after seeing none.
        least = wilson(0, int(np.count_nonzero(first[:, 1] + second[:, 1])))[1]

    def joined(a: float, b: float) -> float:
        return math.sqrt(max(a * a + b * b - 2 * correlation * a * b, least * least))

    low = p1 - p2 - joined(p1 - bounds1[0], bounds2[1] - p2)
    high = p1 - p2 + joined(bounds1[1] - p1, p2 - bounds2[0])
    return max(low, -1.0), min(high, 1.0)


def _residuals(counts: Counts) -> NDArray[np.float64]:
    """Each cluster's share of the pooled rate's error, to first order."""
    k, n = counts.sum(axis=0)
    residuals: NDArray[np.float64] = (counts[:, 0] - k / n * counts[:, 1]) / n
    return residuals
