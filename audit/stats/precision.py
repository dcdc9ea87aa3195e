"""How narrow an interval is, and how many clusters would make it narrow enough."""

import math
from collections.abc import Sequence

from audit.stats.intervals import wilson

_FEWEST = 30
_LEAST_STEP = 10


def half_width(interval: Sequence[float]) -> float:
    return (interval[1] - interval[0]) / 2


def clusters_needed(clusters: int, interval: Sequence[float], target: float) -> int:
    return math.ceil(clusters * (half_width(interval) / target) ** 2)


def first_look(target: float) -> int:
    """Enough to have met, 19 times in 20, a kind of cluster that is as common as the target.

    With fewer, a variance that is small by luck would end too many samples early.
    """
    return max(2 * math.ceil(round(1.5 / target, 6)), _FEWEST)


def next_look(clusters: int, interval: Sequence[float] | None, target: float) -> int:
    """The size at which to look again, which is `clusters` itself if it is time to stop.

    With no interval by the first look, more of the same would be money wasted.
    """
    if clusters < first_look(target):
        return first_look(target)
    if interval is None or half_width(interval) <= target:
        return clusters
    # Half of the way, and at most as many again, since the projection is itself noisy.
    step = (clusters_needed(clusters, interval, target) - clusters) / 2
    return 2 * math.ceil((clusters + max(min(step, clusters), _LEAST_STEP)) / 2)


def reachable(p: float, clusters: int, size: int) -> tuple[float, float]:
    """The half-width if a cluster's trials are independent, and if they all end alike."""
    return half_width(wilson(p, clusters * size)), half_width(wilson(p, clusters))


def clusters_for(p: float, size: int, target: float) -> tuple[int, int]:
    """How many clusters reach a half-width, in those two cases."""
    low, high = 1, math.ceil(target**-2)
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if half_width(wilson(p, middle)) <= target else (middle + 1, high)
    return max(math.ceil(low / size), first_look(target)), max(low, first_look(target))
