import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from audit.stats.estimates import as_counts, difference, rate
from audit.stats.sequential import fewest_more, first_decision, sides, under_stopping
from audit.stats.significance import sign_flip_p

tallies = st.lists(
    st.integers(0, 2).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))), max_size=60
)
limits = st.sampled_from([0.3, 0.5, 0.8, 0.9])


def ends(tasks):
    with under_stopping(2):
        return rate(tasks)["interval"]


@pytest.mark.parametrize(("limit", "tasks"), [(0.8, 24), (0.9, 51), (0.95, 105)])
def test_a_perfect_agent_clears_a_threshold_in_so_many_tasks(limit, tasks):
    assert first_decision(sides(as_counts([(2, 2)] * 200), limit, 2)) == (tasks, 1)
    assert ends([(2, 2)] * (tasks - 1))[0] < limit <= ends([(2, 2)] * tasks)[0]


@given(tallies, limits)
def test_the_interval_leaves_out_a_value_exactly_when_the_test_does(tasks, limit):
    low, high = ends(tasks) or (0, 1)
    assert (low >= limit) - (high < limit) == [0, *sides(as_counts(tasks), limit, 2)][-1]


@given(tallies)
def test_an_override_never_raises_an_end(tasks):
    better, worse = ends([(2, 2), (1, 1), *tasks]), ends([(1, 2), (1, 1), *tasks])
    assert worse[0] <= better[0]
    assert worse[1] <= better[1]


@given(tallies, tallies, limits)
def test_no_verdict_can_come_before_the_next_look(so_far, later, limit):
    step = min(fewest_more(as_counts(so_far), limit, 2, 100))
    assert not sides(as_counts(so_far + later), limit, 2)[len(so_far) :][: max(step - 1, 0)].any()


@pytest.mark.parametrize("alike", [False, True])
def test_at_the_threshold_it_is_rarely_wrong_however_often_it_looks(alike):
    rng, found = np.random.default_rng(1), []
    for _ in range(600):
        kept = 2 * rng.binomial(1, 0.8, 300) if alike else rng.binomial(2, 0.8, 300)
        found.append(first_decision(sides(np.column_stack([kept, np.full(300, 2)]), 0.8, 2))[1])
    assert max(found.count(1), found.count(-1)) <= 0.025 * 600


def test_under_stopping_nothing_of_a_fixed_sample_is_given():
    first, second = [(2, 2)] * 15 + [(1, 2)] * 5, [(0, 2)] * 20
    with under_stopping(2):
        stopped, p = difference(first, second), sign_flip_p([1] * 20)
    fixed = difference(first, second)
    assert (stopped["bootstrap"], p) == (None, None)
    assert 0 < stopped["interval"][0] < fixed["interval"][0]
