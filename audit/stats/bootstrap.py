"""The seeded percentile bootstrap over clusters."""

import numpy as np

from audit.stats.intervals import Bounds, Counts

DRAWS = 10_000
SEED = 0


def bootstrap(first: Counts, second: Counts | None = None) -> Bounds | None:
    """The 95% interval of a pooled rate or, given `second`, of first minus second.

    Clusters with no trial at all are left out, and so are draws with an empty denominator.
    """
    sides = [first] if second is None else [first, second]
    if any(np.count_nonzero(side[:, 1]) < 2 for side in sides):
        return None
    table = np.hstack(sides)
    table = table[table[:, 1::2].any(axis=1)]
    # Clusters with equal counts are interchangeable, so a draw is one multinomial over the few
    # distinct rows. That is quick, and the order of the clusters cannot change the result.
    rows, frequency = np.unique(table, axis=0, return_counts=True)
    drawn = np.random.default_rng(SEED).multinomial(len(table), frequency / len(table), DRAWS)
    totals = drawn.astype(float) @ rows
    totals = totals[totals[:, 1::2].all(axis=1)]
    rates = totals[:, 0::2] / totals[:, 1::2]
    values = rates[:, 0] if second is None else rates[:, 0] - rates[:, 1]
    low, high = np.quantile(values, [0.025, 0.975])
    return float(low), float(high)
