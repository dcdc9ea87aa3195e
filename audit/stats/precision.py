"""How narrow an interval is, and how many clusters would make it narrow enough."""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence

import numpy as np

from audit.stats.intervals import Bounds, grouped_interval

_FEWEST = 30
_LEAST_STEP = 10
_MOST_CLUSTERS = 10**8
Projection = Callable[[float], Bounds | None]
"""The interval, if there were this many times as many clusters of each kind."""


def half_width(interval: Sequence[float]) -> float:
    return (interval[1] - interval[0]) / 2


def clusters_needed(
    clusters: int, projected: Projection, is_enough: Callable[[Bounds], bool]
) -> int | None:
    """Count the fewest clusters like these whose interval would be enough. None if none do."""

    def suffices(count: int) -> bool:
        interval = projected(count / clusters)
        return interval is not None and is_enough(interval)

    most = clusters
    while not suffices(most):
        if (most := 2 * most) > _MOST_CLUSTERS:
            return None
    return bisect_left(range(most), True, lo=min(2, most), key=suffices)


def first_look(target: float) -> int:
    """Count the clusters that meet, 19 times in 20, a kind that is as common as the target.

    With fewer, a variance that is small by luck would end too many samples early.
    """
    return max(2 * math.ceil(round(1.5 / target, 6)), _FEWEST)


def next_look(clusters: int, interval: Sequence[float] | None, target: float) -> int:
    """Choose the size at which to look again, which is `clusters` if it is time to stop.

    With no interval by the first look, more of the same would be money wasted.
    """
    if clusters < first_look(target):
        return first_look(target)
    if interval is None or half_width(interval) <= target:
        return clusters
    # Half of the way by the square-root law, and at most as many again, since that is noisy.
    step = clusters * ((half_width(interval) / target) ** 2 - 1) / 2
    return 2 * math.ceil((clusters + max(min(step, clusters), _LEAST_STEP)) / 2)


def reachable(p: float, clusters: int, size: int) -> list[float]:
    """Return the half-width if a cluster's trials are independent, and if they all end alike."""
    return [half_width(_expected(p, trials)(clusters)) for trials in (size, 1)]


def clusters_for(p: float, size: int, target: float) -> list[int]:
    """Count the clusters that reach a half-width, with independent trials and with like ones."""
    found = (
        clusters_needed(1, _expected(p, trials), lambda ends: half_width(ends) <= target)
        for trials in (size, 1)
    )
    return [max(count or _MOST_CLUSTERS, first_look(target)) for count in found]


def _expected(p: float, size: int) -> Callable[[float], Bounds]:
    """Return the interval of so many clusters, each of `size` independent trials."""
    shares = np.ones(1)
    for _ in range(size):
        shares = np.convolve(shares, [1 - p, p])
    rows = np.column_stack([np.arange(size + 1.0), np.full(size + 1, size)])
    return lambda clusters: grouped_interval(rows, shares * clusters)
