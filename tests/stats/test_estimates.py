import itertools

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.proportion import confint_proportions_2indep, proportion_confint

from audit.stats.estimates import difference, rate
from audit.stats.intervals import korn_graubard, mover
from audit.stats.paired import sign_flip_p

tally = st.integers(0, 6).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))
CLUSTERED = [(4, 4), (2, 4), (0, 3), (4, 4), (3, 4), (1, 1), (4, 4), (0, 2), (4, 4), (2, 2)]


def wilson(k, n):
    return pytest.approx(proportion_confint(k, n, method="wilson"))


def test_the_interval_follows_the_clustered_variance_of_statsmodels():
    outcomes = [float(i < k) for k, n in CLUSTERED for i in range(n)]
    groups = [group for group, (_, n) in enumerate(CLUSTERED) for _ in range(n)]
    fit = sm.OLS(outcomes, np.ones(len(outcomes))).fit(
        cov_type="cluster", cov_kwds={"groups": groups}
    )
    p, variance = fit.params[0], fit.bse[0] ** 2
    size = p * (1 - p) / variance * (stats.t.ppf(0.975, 31) / stats.t.ppf(0.975, 9)) ** 2
    assert rate(CLUSTERED)["interval"] == wilson(p * size, size)


def test_the_effective_size_is_capped_at_the_rollout_count():
    size = 40 * (stats.t.ppf(0.975, 39) / stats.t.ppf(0.975, 9)) ** 2
    assert rate([(2, 4)] * 9 + [(3, 4)])["interval"] == wilson(21 / 40 * size, size)


def test_without_variance_each_task_counts_once():
    perfect = rate([(4, 4)] * 20)
    assert perfect["bootstrap"] == [1, 1]
    assert perfect["interval"] == wilson(20, 20)


def test_uncorrelated_rates_join_as_newcombes_interval():
    joined = difference([(2, 2)] * 12 + [(0, 0)] * 9, [(0, 0)] * 12 + [(0, 2)] * 9)
    assert joined["interval"] == pytest.approx(
        confint_proportions_2indep(12, 12, 0, 9, method="newcomb")
    )


def test_identical_arms_do_not_give_an_interval_of_no_width():
    arm = [(2, 2), (0, 2)] * 10
    margin = proportion_confint(0, 20, method="wilson")[1]
    assert difference(arm, arm)["interval"] == pytest.approx([-margin, margin])


def test_what_cannot_be_estimated_is_none():
    nothing = {"estimate": None, "bootstrap": None, "interval": None}
    assert rate([]) == rate([(0, 0)]) == {"k": 0, "n": 0, "tasks": 0, **nothing}
    assert difference([(1, 2), (1, 2)], [(0, 0), (0, 0)]) == nothing
    assert rate([(3, 4)]) == {"k": 3, "n": 4, "tasks": 1, **nothing, "estimate": 0.75}


def test_the_bootstrap_agrees_with_scipys():
    k, n = np.array(CLUSTERED * 6).T
    expected = stats.bootstrap(
        (k, n),
        lambda k, n, axis: k.sum(axis) / n.sum(axis),
        paired=True,
        method="percentile",
        rng=1,
    ).confidence_interval
    assert rate(CLUSTERED * 6)["bootstrap"] == pytest.approx(list(expected), abs=0.006)


@given(st.lists(st.tuples(tally, tally), max_size=12), st.randoms())
def test_intervals_hold_the_estimate_and_ignore_task_order(rows, chance):
    def figures():
        first, second = [row[0] for row in rows], [row[1] for row in rows]
        return rate(first), difference(first, second), difference(second, first)

    one, gap, opposite = figures()
    for figure, lowest in ((one, 0), (gap, -1)):
        if figure["interval"]:
            low, high = figure["interval"]
            assert lowest <= low <= figure["estimate"] <= high <= 1
            assert low < high
    if gap["interval"]:
        assert opposite["interval"] == pytest.approx([-end for end in gap["interval"][::-1]])
    chance.shuffle(rows)
    for before, after in zip((one, gap), figures(), strict=False):
        assert after["bootstrap"] == before["bootstrap"]
        assert after["interval"] == pytest.approx(before["interval"])


@pytest.mark.parametrize("tasks", [5, 16, 62])
def test_intervals_cover_the_truth_on_unequal_tasks(tasks):
    chance, covered = np.random.default_rng(tasks), []
    for _ in range(1000):
        conflict = chance.beta(0.6, 1.4, tasks)  # mean 0.3, and far apart between tasks
        sizes = chance.binomial(2, 0.85, (2, tasks))
        first = np.column_stack([chance.binomial(sizes[0], conflict), sizes[0]])
        second = np.column_stack([chance.binomial(sizes[1], conflict / 6), sizes[1]])
        pooled, gap = korn_graubard(first + second), mover(first, second)
        if pooled and gap:
            covered.append((pooled[0] <= 0.175 <= pooled[1], gap[0] <= 0.25 <= gap[1]))
    shares = np.mean(covered, axis=0)
    assert min(shares) >= 0.93
    assert tasks < 62 or max(shares) <= 0.98  # nor are they needlessly wide


@given(st.lists(st.integers(-3, 3), min_size=2, max_size=8))
def test_the_sign_flip_test_is_exact(differences):
    sums = [sum(signed) for signed in itertools.product(*((d, -d) for d in differences))]
    expected = np.mean(np.abs(sums) >= abs(sum(differences)))
    assert sign_flip_p(differences) == pytest.approx(expected)
