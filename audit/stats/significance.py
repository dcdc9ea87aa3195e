"""Tests of paired values and of association, and agreement between two labellers."""

import math
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc, chdtrc, ndtr, xlogy

from audit.stats.intervals import SEED
from audit.stats.sequential import stopping_size

_STEPS = 144
"""A difference between shares is rounded to this many steps, which is exact up to four trials."""
_MOST_EXACT_WORK = 10**7
_SHUFFLES = 4999


def sign_flip_p(differences: Sequence[int]) -> float | None:
    """Return the two-sided p-value that each difference is as likely to have either sign.

    It is exact but for hundreds of differences, where the normal approximation is as good.
    It would not be valid under stopping, so there is none then.
    """
    if not differences or stopping_size():
        return None
    unit = math.gcd(*differences) or 1
    sizes, seen = [abs(each) // unit for each in differences if each], abs(sum(differences)) // unit
    if len(sizes) > 100 and len(sizes) * sum(sizes) > _MOST_EXACT_WORK:
        return min(1.0, float(2 * ndtr(-(seen - 1) / math.hypot(*sizes))))
    chances = np.ones(1)  # of each total of the sizes that are given a plus sign
    for size in sizes:
        chances = (np.pad(chances, (0, size)) + np.pad(chances, (size, 0))) / 2
    sums = 2 * np.arange(len(chances)) - (len(chances) - 1)
    return min(1.0, float(chances[np.abs(sums) >= seen].sum()))


def shares_p(first: Sequence[tuple[int, int]], second: Sequence[tuple[int, int]]) -> float | None:
    """Run the sign-flip test of two shares, on the clusters that have both."""
    pairs = zip(first, second, strict=True)
    return sign_flip_p([round(_STEPS * (k / n - j / m)) for (k, n), (j, m) in pairs if n and m])


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjust p-values for their family. A test that could not be made still counts in it."""
    # Not by statsmodels, whose version runs a full garbage collection on each call.
    known = np.array([1.0 if p is None else p for p in p_values])
    order, adjusted = np.argsort(known), np.empty(len(known))
    scaled = known[order] * np.arange(len(known), 0, -1)
    adjusted[order] = np.minimum(np.maximum.accumulate(scaled), 1)
    return [None if p is None else float(q) for p, q in zip(p_values, adjusted, strict=True)]


def kappa(pairs: Sequence[tuple[Hashable, Hashable]]) -> float | None:
    """Return Cohen's kappa, or None if both sides always give the same one answer."""
    first, second = Counter(a for a, _ in pairs), Counter(b for _, b in pairs)
    by_chance, most = sum(first[answer] * second[answer] for answer in first), len(pairs) ** 2
    agreed = len(pairs) * sum(a == b for a, b in pairs)
    return None if by_chance == most else (agreed - by_chance) / (most - by_chance)


def association_p(first: Sequence[Hashable], second: Sequence[Hashable]) -> float:
    """Run a seeded permutation test of the G statistic, which holds however thin the cells."""
    rows, columns = _codes(first), _codes(second)
    width, rng = columns.max() + 1, np.random.default_rng(SEED)
    cells = (rows.max() + 1) * width

    def statistic(orders: NDArray[np.int64]) -> NDArray[np.float64]:
        places = rows * width + orders + cells * np.arange(len(orders))[:, None]
        counts = np.bincount(places.ravel(), minlength=cells * len(orders)).reshape(-1, cells)
        return np.asarray(xlogy(counts, counts).sum(axis=1))  # the rest of G is in the margins

    seen, as_large = statistic(columns[None]) - 1e-9, 0
    for batch in np.array_split(np.arange(_SHUFFLES), 50):
        shuffled = rng.permuted(np.tile(columns, (len(batch), 1)), axis=1)
        as_large += int((statistic(shuffled) >= seen).sum())
    return (as_large + 1) / (_SHUFFLES + 1)


def stratified_p(tables: Iterable[Sequence[Sequence[int]]]) -> float | None:
    """Run Pearson's test that each table's rows have the same shares, summed over tables."""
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
    """Name a group that surely has more than its share of events, given each one's exposure."""
    events, exposure = (sum(each[n] for each in counts.values()) for n in (0, 1))
    if not events or len(counts) < 2:
        return None
    chances = {name: bdtrc(k - 1, events, n / exposure) for name, (k, n) in counts.items() if k}
    name = min(chances, key=chances.__getitem__)
    return name if chances[name] * len(counts) < level else None
