"""95% intervals for pooled rates of clustered counts, and for differences between them.

Each is the Bayesian bootstrap with one more cluster, which is as large as the largest and goes
wholly against the end being computed (Gaffke; Learned-Miller and Thomas). Within
`under_stopping` it is a confidence sequence instead, and within `after_looks` it is wider.
"""

import functools
import math
from collections import Counter

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from audit.stats import looks
from audit.stats.sequential import sequence_ends, stopping_size
from audit.stats.weighted import TAIL, Floats, lower_quantile

Counts = NDArray[np.int64]
"""One row for each cluster: successes, then trials."""
Bounds = tuple[float, float]
Groups = tuple[tuple[tuple[int, ...], int], ...]
"""The distinct rows that have a trial, in order, each with how many there are of it."""

KEPT = 4096
"""Results to remember, since many of a summary's rates have the same counts."""
_Z = float(ndtri(1 - TAIL))


def pooled(counts: Counts) -> float | None:
    k, n = counts.sum(axis=0)
    return float(k / n) if n else None


def wilson(p: float, n: float) -> Bounds:
    """For independent trials, as the paper prints it."""
    spread = _Z * math.sqrt(p * (1 - p) / n + _Z**2 / (4 * n**2))
    centre, scale = p + _Z**2 / (2 * n), 1 + _Z**2 / n
    return (
        0.0 if p == 0 else (centre - spread) / scale,
        1.0 if p == 1 else (centre + spread) / scale,
    )


def rate_interval(counts: Counts, growth: float = 1) -> Bounds | None:
    """It needs two clusters. With `growth`, as if there were that many copies of each."""
    if np.count_nonzero(counts[:, 1]) < 2:
        return None
    if size := stopping_size():
        return _under_stopping(grouped(counts), growth, size, TAIL)
    return _of_a_rate(grouped(counts), growth, looks.tail())


@functools.lru_cache(maxsize=KEPT)
def _under_stopping(groups: Groups, growth: float, size: int, tail: float) -> Bounds:
    rows, copies = as_arrays(groups)
    return sequence_ends(rows, copies * growth, size, tail)


@functools.lru_cache(maxsize=KEPT)
def _of_a_rate(groups: Groups, growth: float, tail: float) -> Bounds:
    rows, copies = as_arrays(groups)
    return grouped_interval(rows, copies * growth, tail)


def grouped_interval(rows: Floats, copies: Floats, tail: float = TAIL) -> Bounds:
    """Of a rate, from each kind of cluster and how many there are of it."""
    k, n = rows.T
    sizes, copies = np.append(n, n.max()), np.append(copies, 1)
    low, shortfall = (lower_quantile(np.append(top, 0), sizes, copies, tail) for top in (k, n - k))
    return low, 1 - shortfall


def difference_interval(first: Counts, second: Counts, growth: float = 1) -> Bounds | None:
    """Of first minus second. Row i of both is the same cluster, and has one weight.

    It is exact if each cluster has the same share of both sides' trials, and else to first order.
    """
    if min(np.count_nonzero(side[:, 1]) for side in (first, second)) < 2:
        return None
    if size := stopping_size():  # each side has half of the chance to be wrong
        one, other = (_under_stopping(grouped(s), growth, size, TAIL / 2) for s in (first, second))
        return one[0] - other[1], one[1] - other[0]
    return _of_a_difference(grouped(np.hstack([first, second])), growth, looks.tail())


@functools.lru_cache(maxsize=KEPT)
def _of_a_difference(groups: Groups, growth: float, tail: float) -> Bounds:
    rows, copies = as_arrays(groups)
    one, other = rows[:, :2], rows[:, 2:]
    rest = copies, growth, tail
    return _least_gap(one, other, *rest), -_least_gap(other, one, *rest)


def _least_gap(first: Floats, second: Floats, copies: Floats, growth: float, tail: float) -> float:
    (k1, n1), (k2, n2) = copies @ first, copies @ second
    first = np.vstack([first, [0, first[:, 1].max()]]) / n1
    second = np.vstack([second, [second[:, 1].max()] * 2]) / n2
    errors = (first @ [1, -k1 / n1]) - (second @ [1, -k2 / n2])
    sizes = (first[:, 1] + second[:, 1]) / 2
    shift = lower_quantile(errors, sizes, np.append(copies * growth, 1), tail)
    return max(float(k1 / n1 - k2 / n2) + shift, -1.0)


def grouped(table: Counts) -> Groups:
    rows = Counter(zip(*table.T.tolist(), strict=True))
    return tuple(sorted((row, copies) for row, copies in rows.items() if any(row[1::2])))


def as_arrays(groups: Groups) -> tuple[Floats, Floats]:
    rows, copies = zip(*groups, strict=True)
    return np.array(rows, dtype=float), np.array(copies, dtype=float)
