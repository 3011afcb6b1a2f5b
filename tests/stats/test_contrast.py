import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from surefoot.stats.contrast import MIN_LIVE_TASKS, Outcomes, contrast, depths

rows = st.lists(st.tuples(st.integers(0, 7), st.booleans(), st.booleans()), max_size=120)


def outcomes(runs, live=False):
    task, candidate, passed = np.array(runs, dtype=int).reshape(-1, 3).T
    return Outcomes(task, candidate == 1, passed * 1.0, np.full(len(runs), 0.5) if live else None)


@given(rows, st.booleans(), st.integers(1, 6))
def test_the_method_does_not_depend_on_outcomes(runs, live, k):
    def method(found):
        return found and (found.paired, found.metric, found.depth, found.deciding.tasks)

    failures = [(task, arm, False) for task, arm, _ in runs]
    assert method(contrast(outcomes(runs, live), k)) == method(contrast(outcomes(failures, live), k))


@given(rows, st.booleans(), st.integers(1, 6))
def test_swapping_the_arms_mirrors_the_interval(runs, live, k):
    found = contrast(outcomes(runs, live), k)
    mirror = contrast(outcomes([(task, not arm, passed) for task, arm, passed in runs], live), k)
    assert (found is None) == (mirror is None) == (len({arm for _, arm, _ in runs}) < 2)
    if found:
        main = found.deciding
        assert (mirror.deciding.low, mirror.deciding.high) == pytest.approx((-main.high, -main.low))
        assert main.low <= main.difference <= main.high
        assert found.more_tasks()[0] >= 1


def test_a_live_interval_is_not_moved_by_a_counted_tasks_later_runs():
    early = [(task, arm, arm or task % 3 == 0) for _ in range(5) for task in range(40) for arm in (0, 1)]
    later = [(task, arm, task % 2) for task in range(40) for arm in (0, 1)]
    before, after = (contrast(outcomes(runs, live=True), 5) for runs in (early, early + later))
    assert before.depth == after.depth == 5
    assert (before.mean.low, before.mean.high) == (after.mean.low, after.mean.high)
    assert before.mean.difference != after.mean.difference


@pytest.mark.parametrize("live", [False, True])
def test_one_busy_task_counts_once(live):
    rare = [(task, task % 2, task % 4 < 2) for task in range(1, 201)]
    busy = [(0, run % 2, run % 2) for run in range(5000)]
    found = contrast(outcomes(rare + busy, live), 5)
    assert (found.paired, found.mean.tasks, found.finding) == (False, 201, "unclear")
    assert found.mean.difference == pytest.approx(0.01, abs=0.001)


def test_the_fewest_live_tasks_can_give_a_verdict():
    flips = [(task, arm, arm) for task in range(MIN_LIVE_TASKS) for arm in (0, 1)]
    assert contrast(outcomes(flips, live=True), 5).finding == "better"
    assert contrast(outcomes(flips[2:], live=True), 5).mean.low < 0


def test_depths_rise_through_k():
    assert depths(5) == [1, 2, 4, 5, 10, 20, 40]
    assert depths(4) == [1, 2, 4, 8, 16, 32]
    assert depths(1) == [1, 2, 4, 8]
