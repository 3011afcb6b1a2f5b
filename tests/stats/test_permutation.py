import itertools
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import bdtr

from surefoot.stats.exact import chance_of_such_a_rise
from surefoot.stats.permutation import Pair, chance_of_such_a_fall


def counts(least, most):
    return st.integers(least, most).flatmap(lambda runs: st.tuples(st.integers(0, runs), st.just(runs)))


@given(counts(1, 40), counts(1, 40))
def test_one_task_is_fishers_test(before, after):
    expected = chance_of_such_a_rise(*after, *before)
    assert chance_of_such_a_fall([Pair(*before, *after)], 1) == pytest.approx(expected, abs=1e-9)


@given(st.lists(st.tuples(counts(2, 4), counts(2, 4)), min_size=1, max_size=2), st.integers(1, 2))
def test_it_is_the_share_of_all_deals_that_fall_as_far(tasks, k):
    def change(old, old_runs, new, new_runs):
        return math.comb(new, k) / math.comb(new_runs, k) - math.comb(old, k) / math.comb(old_runs, k)

    def deals(old, old_runs, new, new_runs):
        for passing in itertools.combinations(range(old_runs + new_runs), old + new):
            dealt = sum(place < new_runs for place in passing)
            yield change(old + new - dealt, old_runs, dealt, new_runs)

    pairs = [Pair(*before, *after) for before, after in tasks]
    observed = sum(change(*pair) for pair in pairs)
    sums = list(map(sum, itertools.product(*(deals(*pair) for pair in pairs))))
    expected = sum(each <= observed + 1e-9 for each in sums) / len(sums)
    assert chance_of_such_a_fall(pairs, k) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize(("fell", "rose"), [(5100, 4900), (10_000, 0), (0, 10_000)])
def test_many_single_runs_give_the_sign_test(fell, rose):
    expected = bdtr(rose, 10_000, 0.5)
    pairs = [Pair(1, 1, 0, 1)] * fell + [Pair(0, 1, 1, 1)] * rose
    assert chance_of_such_a_fall(pairs, 1) == pytest.approx(expected, abs=1e-9)
