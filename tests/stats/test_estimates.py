import itertools

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from audit.stats.estimates import difference, rate
from audit.stats.intervals import difference_interval, rate_interval
from audit.stats.significance import sign_flip_p

tally = st.integers(0, 6).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))
CLUSTERED = [(4, 4), (2, 4), (0, 3), (4, 4), (3, 4), (1, 1), (4, 4), (0, 2), (4, 4), (2, 2)]


def by_sampling(tops, bottoms, level):
    weights = np.random.default_rng(0).exponential(size=(400_000, len(tops)))
    return pytest.approx(np.quantile(weights @ tops / (weights @ bottoms), level), abs=0.003)


def test_the_interval_is_the_bayesian_bootstrap_with_a_worst_case_task():
    k, n = map(list, zip(*CLUSTERED, strict=True))
    ends = [by_sampling([*k, 0], [*n, 4], 0.025), by_sampling([*k, 4], [*n, 4], 0.975)]
    assert rate(CLUSTERED)["interval"] == ends


def test_a_difference_gives_each_task_one_weight():
    other = [(n - k if place % 3 else k, n) for place, (k, n) in enumerate(CLUSTERED)]
    gaps, n = [a[0] - b[0] for a, b in zip(CLUSTERED, other, strict=True)], [n for _, n in other]
    ends = [by_sampling([*gaps, -4], [*n, 4], 0.025), by_sampling([*gaps, 4], [*n, 4], 0.975)]
    assert difference(CLUSTERED, other)["interval"] == ends


@pytest.mark.parametrize("n", [2, 5, 68, 3000])
def test_with_one_rollout_a_task_it_is_clopper_and_pearsons(n):
    for k in {0, 1, n // 3, n - 1, n}:
        expected = pytest.approx(proportion_confint(k, n, method="beta"), rel=1e-3)
        assert rate([(1, 1)] * k + [(0, 1)] * (n - k))["interval"] == expected


def test_a_perfect_run_has_a_higher_lower_end_than_one_with_slips():
    ends = [rate([(3, 4)] * slips + [(4, 4)] * (68 - slips))["interval"][0] for slips in (0, 1, 3)]
    assert ends == pytest.approx([0.947, 0.943, 0.935], abs=0.001)


def slipped(tallies, place):
    kept = [number for number, (k, _) in enumerate(tallies) if k]
    assume(kept)
    chosen = kept[place % len(kept)]
    return [(k - (number == chosen), n) for number, (k, n) in enumerate(tallies)]


@settings(max_examples=500)
@given(st.lists(tally, min_size=2, max_size=12), st.sampled_from([0, 5, 60, 2000]), st.integers())
def test_a_slip_never_raises_either_end_of_a_rate(tallies, perfect, place):
    tallies += [(4, 4)] * perfect
    before, after = (rate_interval(np.array(each)) for each in (tallies, slipped(tallies, place)))
    assume(before)
    assert after[0] <= before[0]
    assert after[1] <= before[1]


scored = st.integers(1, 4).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


@settings(max_examples=120)
@given(st.lists(st.tuples(scored, scored), min_size=8, max_size=20), st.booleans(), st.integers())
def test_a_slip_never_raises_either_end_of_a_difference(rows, alike, place):
    first, second = [row[0] for row in rows], [row[0 if alike else 1] for row in rows]
    before, after = (
        difference_interval(np.array(each), np.array(second))
        for each in (first, slipped(first, place))
    )
    assert after[0] <= before[0]
    assert after[1] <= before[1]


def test_identical_arms_do_not_give_an_interval_of_no_width():
    arm = [(2, 2), (0, 2)] * 10
    margin = proportion_confint(0, 20, method="beta")[1]
    assert difference(arm, arm)["interval"] == pytest.approx([-margin, margin], rel=1e-4)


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
        pooled, gap = rate_interval(first + second), difference_interval(first, second)
        if pooled and gap:
            covered.append((pooled[0] <= 0.175 <= pooled[1], gap[0] <= 0.25 <= gap[1]))
    shares = np.mean(covered, axis=0)
    assert min(shares) >= 0.95
    assert tasks < 62 or max(shares) <= 0.995  # nor are they needlessly wide


@given(st.lists(st.integers(-3, 3), min_size=2, max_size=8))
def test_the_sign_flip_test_is_exact(differences):
    sums = [sum(signed) for signed in itertools.product(*((d, -d) for d in differences))]
    expected = np.mean(np.abs(sums) >= abs(sum(differences)))
    assert sign_flip_p(differences) == pytest.approx(expected)
