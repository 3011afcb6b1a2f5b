from itertools import combinations

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surefoot.stats.estimators import pass_at, pass_hat


@given(st.lists(st.booleans(), min_size=1, max_size=9), st.data())
def test_estimates_are_averages_over_every_choice_of_k_runs(outcomes, data):
    k = data.draw(st.integers(1, len(outcomes)))
    choices = list(combinations(outcomes, k))
    assert pass_hat(sum(outcomes), len(outcomes), k) == pytest.approx(sum(map(all, choices)) / len(choices))
    assert pass_at(sum(outcomes), len(outcomes), k) == pytest.approx(sum(map(any, choices)) / len(choices))


def test_many_runs_do_not_overflow():
    assert pass_hat(999_999, 1_000_000, 1000) == pytest.approx(0.999)


def test_too_few_runs_are_refused():
    with pytest.raises(ValueError, match="fewer than 3"):
        pass_hat([2, 2], [5, 2], 3)
