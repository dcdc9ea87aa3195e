"""The seeded percentile bootstrap over clusters."""

import functools

import numpy as np

from audit.stats.intervals import KEPT, Bounds, Counts, Groups, as_arrays, grouped

DRAWS = 10_000
SEED = 0


def bootstrap(first: Counts, second: Counts | None = None) -> Bounds | None:
    """The 95% interval of a pooled rate or, given `second`, of first minus second.

    Clusters with no trial at all are left out, and so are draws with an empty denominator.
    """
    sides = [first] if second is None else [first, second]
    if any(np.count_nonzero(side[:, 1]) < 2 for side in sides):
        return None
    return _resampled(grouped(np.hstack(sides)))


@functools.lru_cache(maxsize=KEPT)
def _resampled(groups: Groups) -> Bounds:
    # Clusters with equal counts are interchangeable, so a draw is one multinomial over the few
    # distinct rows. That is quick, and the order of the clusters cannot change the result.
    rows, copies = as_arrays(groups)
    count = int(copies.sum())
    totals = np.random.default_rng(SEED).multinomial(count, copies / count, DRAWS) @ rows
    totals = totals[totals[:, 1::2].all(axis=1)]
    rates = totals[:, 0::2] / totals[:, 1::2]
    values = rates[:, 0] if rates.shape[1] == 1 else rates[:, 0] - rates[:, 1]
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)
