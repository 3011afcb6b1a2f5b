import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from surefoot.stats.intervals import amount_bounds, paired_bounds, rate_bounds, unpaired_bounds
from surefoot.stats.sequences import randomised_scores, sequence_bounds


def fifths(lowest):
    return st.lists(st.integers(lowest, 5), min_size=1, max_size=60).map(lambda each: np.array(each) / 5)


@pytest.mark.parametrize(("passes", "tasks"), [(0, 1), (1, 1), (1, 4), (0, 20), (20, 20), (210, 500)])
def test_on_zeros_and_ones_a_rate_has_the_exact_binomial_interval(passes, tasks):
    exact = stats.binomtest(passes, tasks).proportion_ci()
    assert rate_bounds((np.arange(tasks) < passes) * 1.0) == pytest.approx(tuple(exact))


@given(fifths(0), fifths(0))
def test_rate_intervals_hold_their_estimate_and_have_width(before, after):
    low, high = rate_bounds(before)
    assert 0 <= low <= before.mean() <= high <= 1
    assert low < high
    low, high = unpaired_bounds(before, after)
    assert -1 <= low <= after.mean() - before.mean() <= high <= 1
    assert low < high


@given(fifths(-5))
@pytest.mark.parametrize("bounds", [paired_bounds, lambda values: sequence_bounds(values, 1.0, 0.05)])
def test_paired_intervals_hold_their_estimate_and_favour_neither_arm(bounds, differences):
    low, high = bounds(differences)
    assert -1 <= low <= differences.mean() <= high <= 1
    assert low < high
    assert bounds(-differences) == pytest.approx((-high, -low))


def test_amounts_have_student_and_welch_intervals():
    before, after = np.random.default_rng(0).lognormal(size=(2, 12))
    student = stats.ttest_rel(after, before).confidence_interval()
    welch = stats.ttest_ind(after[:7], before, equal_var=False).confidence_interval()
    assert amount_bounds(before, after, paired=True) == pytest.approx(tuple(student))
    assert amount_bounds(before, after[:7], paired=False) == pytest.approx(tuple(welch))
    assert amount_bounds(before, after, paired=True, live=True).low < student.low


def test_a_share_raised_as_traffic_gets_easier_is_not_an_effect():
    random = np.random.default_rng(0)
    chance, rate = np.repeat([0.1, 0.9], 4000), np.repeat([0.4, 0.9], 4000)
    candidate, passed = random.random(8000) < chance, (random.random(8000) < rate) * 1.0
    assert passed[candidate].mean() - passed[~candidate].mean() > 0.3
    scores, limit = randomised_scores(candidate, passed, chance)
    low, high = sequence_bounds(scores, limit, 0.05)
    assert np.all(np.abs(scores) <= limit + 1e-12)
    assert -0.15 < low < 0 < high < 0.15
