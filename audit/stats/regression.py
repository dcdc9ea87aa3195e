"""Logistic regression on clustered counts, which stays finite and honest under separation."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypedDict

import numpy as np
from scipy.special import stdtr, stdtrit

from audit.stats.sequential import Floats

LEAST_CLUSTERS = 10
_MOST_ROUNDS = 100


class Term(TypedDict):
    estimate: float
    interval: list[float]
    p_value: float


class Regression(TypedDict):
    terms: dict[str, Term | None]
    separated: bool
    n: int
    tasks: int


def clustered_logit(
    columns: Mapping[str, Sequence[float]],
    tallies: Sequence[tuple[int, int]],
    clusters: Sequence[int],
) -> Regression | None:
    """Fit Firth's logit with an intercept. Too few clusters or only one result gives None.

    A column that earlier ones determine gets None. Under separation the sandwich variance shrinks
    towards zero, so each term takes the larger of it and the model's own.
    """
    k, n = np.array(tallies, dtype=float).reshape(-1, 2).T
    count = len(set(clusters))
    if count < LEAST_CLUSTERS or k.sum() in (0, n.sum()):
        return None
    design, names = np.ones((len(n), 1)), ["intercept"]
    for name, column in columns.items():
        wider = np.column_stack([design, column])
        if np.linalg.matrix_rank(wider) > len(names):
            design, names = wider, [*names, name]

    from statsmodels.stats.sandwich_covariance import cov_cluster

    fit = _firth(design, k, n)
    robust = cov_cluster(fit, np.unique(clusters, return_inverse=True)[1])
    errors = np.sqrt(np.maximum(np.diag(robust), np.diag(fit.cov_params())))
    margins = stdtrit(count - 1, 0.975) * errors
    terms: dict[str, Term] = {
        name: {
            "estimate": float(value),
            "interval": [float(value - margin), float(value + margin)],
            "p_value": float(2 * stdtr(count - 1, -abs(value / error))),
        }
        for name, value, error, margin in zip(names, fit.params, errors, margins, strict=True)
    }
    return {
        "terms": {name: terms.get(name) for name in ("intercept", *columns)},
        "separated": _is_separated(design, k, n),
        "n": int(n.sum()),
        "tasks": count,
    }


def _firth(design: Floats, k: Floats, n: Floats) -> Any:
    """Add each row's leverage as further trials, half of them successes, until that settles."""
    from statsmodels.genmod.families import Binomial
    from statsmodels.genmod.generalized_linear_model import GLM

    leverage = np.full(len(n), design.shape[1] / len(n))
    for _ in range(_MOST_ROUNDS):
        shares, weights = (k + leverage / 2) / (n + leverage), n + leverage
        with warnings.catch_warnings(action="ignore"):  # a perfect fit is no fault here
            fit = GLM(shares, design, Binomial(), var_weights=weights).fit()
        scaled = design * np.sqrt(n * fit.mu * (1 - fit.mu))[:, None]
        before, leverage = leverage, np.square(np.linalg.qr(scaled)[0]).sum(axis=1)
        if np.abs(leverage - before).sum() < 1e-6:
            break
    return fit


def _is_separated(design: Floats, k: Floats, n: Floats) -> bool:
    """Tell whether some direction has every success on one side and every failure on the other."""
    from scipy.optimize import linprog

    signed = np.unique(np.vstack([design[k > 0], -design[k < n]]), axis=0)
    best = linprog(-signed.sum(axis=0), A_ub=-signed, b_ub=np.zeros(len(signed)), bounds=(-1, 1))
    return bool(best.fun < -1e-6)
