"""Intervals for a sample that was extended after somebody had seen its verdict.

Each look is a further chance to pass by luck. So the second leaves only 0.2% beyond each end of
an interval, and each later one half of that again: all of them together add at most 0.4%.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from scipy.special import ndtri

from audit.stats.weighted import TAIL

_SECOND_TAIL = 0.002
_LEAST_TAIL = 1e-6
"""The quantiles are not accurate further out."""
_looks: ContextVar[tuple[tuple[int, ...], float]] = ContextVar("looks", default=((), math.inf))


def fewest_to_clear(shares: Collection[float]) -> float:
    """The clusters that a perfect sample needs to be surely above each share."""
    return max((math.log(TAIL) / math.log(share) for share in shares), default=0)


@contextmanager
def after_looks(sizes: Iterable[int], fewest: float | None = None) -> Iterator[None]:
    """Within it, intervals allow for these further looks, each given by its number of clusters.

    A look at fewer than `fewest` could not have passed, and costs nothing.
    """
    earlier, usual = _looks.get()
    token = _looks.set(((*earlier, *sizes), usual if fewest is None else fewest))
    try:
        yield
    finally:
        _looks.reset(token)


def earlier_looks() -> int:
    sizes, fewest = _looks.get()
    return sum(size >= fewest for size in sizes)


def tail() -> float:
    """The chance that an interval may leave beyond each of its ends."""
    count = earlier_looks()
    return max(_SECOND_TAIL / 2.0 ** (count - 1), _LEAST_TAIL) if count else TAIL


def widening(size: int) -> float:
    """About how much wider an interval is for one more look, taken at that many clusters."""
    now = tail()
    with after_looks([size]):
        return float(ndtri(tail()) / ndtri(now))
