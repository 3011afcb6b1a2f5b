"""A quick version of the published simulation."""

import numpy as np
import pytest

from benchmarks import intervals
from benchmarks.intervals import POPULATIONS, TYPICAL

IDENTICAL = POPULATIONS["typical, no effect"]


@pytest.mark.parametrize("name", POPULATIONS)
@pytest.mark.parametrize("tasks", [5, 20, 100])
def test_intervals_cover(name, tasks):
    assert min(intervals.coverage(POPULATIONS[name], tasks, 3000).values()) >= 0.94


@pytest.mark.parametrize("tasks", [10, 20, 50, 168])
def test_no_less_powerful_than_the_padded_interval(tasks):
    found = intervals.power(TYPICAL, tasks, 2000)
    assert found["Surefoot"] == max(found.values()) > 0


@pytest.mark.parametrize("paired", [True, False])
def test_constant_peeking_names_few_false_winners(paired):
    _, either = intervals.peeking(IDENTICAL, 500, 200, paired=paired)
    assert either[-1] <= 0.05


def test_the_same_peeking_does_fool_a_fixed_size_interval():
    assert intervals.peeking_at_fixed_interval(500, 200) > 0.15


@pytest.mark.slow
def test_live_verdicts_hold_while_tasks_gain_runs():
    false, _ = intervals.growing(IDENTICAL, np.ones(40), 1500, 40, looks=12)
    found, missed = intervals.growing(TYPICAL, np.ones(300), 5000, 20, looks=8)
    assert max(false, missed) <= 0.05
    assert found >= 0.7


def test_the_advised_number_of_tasks_usually_settles_it():
    _, settled = intervals.advice_settles(20, 300)
    assert settled >= 0.7
