"""Quantiles of a ratio whose terms have random exponential weights: the Bayesian bootstrap.

They are computed and not sampled. Sampling noise would let a slip raise an interval's end, and
would make the result depend on the order of the tasks.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

Floats = NDArray[np.float64]

TAIL = 0.025
_STEP = 0.05
_NODES = np.arange(_STEP / 2, 13, _STEP)
# Evenly spaced near 0, and evenly on a log scale beyond it.
_FREQUENCIES, _WEIGHTS = np.sinh(_NODES), _STEP / np.tanh(_NODES) / math.pi
_REACH = 5
"""Standard errors, within which the quantile nearly always lies."""


def lower_quantile(tops: Floats, bottoms: Floats, copies: Floats, tail: float) -> float:
    """The `tail` quantile of Σ w top / Σ w bottom. Row i stands for `copies[i]` equal terms."""
    from scipy.optimize import brentq

    least, total = float((tops / bottoms).min()), float(copies @ bottoms)
    centre = float(copies @ tops) / total
    if centre - least < 1e-12:
        return least

    def excess(value: float) -> float:
        chance = _chance_below_zero(tops - value * bottoms, copies) if value > least else 0
        return float(ndtri(max(chance, 1e-9)) - ndtri(tail))  # nearly a straight line

    error = math.sqrt(copies @ (tops - centre * bottoms) ** 2) / total
    start = centre - _REACH * error
    if start < least or excess(start) > 0:
        start = least
    return float(brentq(excess, start, centre, xtol=1e-6 * error))


def _chance_below_zero(terms: Floats, copies: Floats) -> float:
    """Of Σ w term, by inverting its characteristic function (Gil-Pelaez; Imhof)."""
    scaled = np.outer(terms / math.sqrt(copies @ terms**2), _FREQUENCIES)
    angle, decay = copies @ np.arctan(scaled), copies @ np.log1p(scaled**2) / 2
    return 0.5 - float(_WEIGHTS @ (np.sin(angle) * np.exp(-np.minimum(decay, 50))))
