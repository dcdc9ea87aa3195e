"""Tests and agreement on paired values, one for each cluster."""

import math
from collections import Counter
from collections.abc import Hashable, Sequence

import numpy as np
from scipy.special import ndtr

from audit.stats.sequential import stopping_size

_STEPS = 144
"""A difference between shares is rounded to this many steps, which is exact up to four trials."""
_MOST_EXACT_WORK = 10**7


def sign_flip_p(differences: Sequence[int]) -> float | None:
    """The two-sided p-value that each difference is as likely to have either sign.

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
    """The sign-flip test of two shares, on the clusters that have both."""
    pairs = zip(first, second, strict=True)
    return sign_flip_p([round(_STEPS * (k / n - j / m)) for (k, n), (j, m) in pairs if n and m])


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Adjusted for the whole family. A test that could not be made still counts in it."""
    if not p_values:
        return []
    from statsmodels.stats.multitest import multipletests

    adjusted = multipletests([1.0 if p is None else p for p in p_values], method="holm")[1]
    return [None if p is None else float(q) for p, q in zip(p_values, adjusted, strict=True)]


def kappa(pairs: Sequence[tuple[Hashable, Hashable]]) -> float | None:
    """Cohen's. None if both sides always give the same one answer."""
    first, second = Counter(a for a, _ in pairs), Counter(b for _, b in pairs)
    by_chance, most = sum(first[answer] * second[answer] for answer in first), len(pairs) ** 2
    agreed = len(pairs) * sum(a == b for a, b in pairs)
    return None if by_chance == most else (agreed - by_chance) / (most - by_chance)
