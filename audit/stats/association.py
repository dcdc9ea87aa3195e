"""Whether two labels of the same independent units go together."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc, chdtrc, xlogy

from audit.stats.bootstrap import SEED

_SHUFFLES = 4999


def association_p(first: Sequence[Hashable], second: Sequence[Hashable]) -> float:
    """A seeded permutation test of the G statistic, which holds however thin the cells are."""
    rows, columns = _codes(first), _codes(second)
    width, rng = columns.max() + 1, np.random.default_rng(SEED)

    def statistic(shuffled: NDArray[np.int64]) -> float:
        counts = np.bincount(rows * width + shuffled)
        return float(xlogy(counts, counts).sum())  # the rest of G depends on the margins alone

    seen = statistic(columns) - 1e-9
    as_large = sum(statistic(rng.permutation(columns)) >= seen for _ in range(_SHUFFLES))
    return (as_large + 1) / (_SHUFFLES + 1)


def stratified_p(tables: Iterable[Sequence[Sequence[int]]]) -> float | None:
    """Pearson's test that within each table all rows have the same shares, summed over tables."""
    statistic, freedom = 0.0, 0
    for table in tables:
        seen = np.array(table, dtype=float)
        seen = seen[seen.any(axis=1)][:, seen.any(axis=0)]
        if seen.size:
            expected = np.outer(seen.sum(axis=1), seen.sum(axis=0)) / seen.sum()
            statistic += float(((seen - expected) ** 2 / expected).sum())
            freedom += (seen.shape[0] - 1) * (seen.shape[1] - 1)
    return float(chdtrc(freedom, statistic)) if freedom else None


def _codes(values: Sequence[Hashable]) -> NDArray[np.int64]:
    code = {value: number for number, value in enumerate(dict.fromkeys(values))}
    return np.array([code[value] for value in values])


def stands_out(counts: Mapping[str, tuple[int, int]], level: float = 0.05) -> str | None:
    """Of groups with their events and exposure: one that surely has more than its share."""
    events, exposure = (sum(each[n] for each in counts.values()) for n in (0, 1))
    if not events or len(counts) < 2:
        return None
    chances = {name: bdtrc(k - 1, events, n / exposure) for name, (k, n) in counts.items() if k}
    name = min(chances, key=chances.__getitem__)
    return name if chances[name] * len(counts) < level else None
