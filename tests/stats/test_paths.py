import numpy as np
import pytest

from benchmarks import same_hat
from surefoot.stats.paths import Path, mean_over_tasks, same_path


def test_steps_multiply():
    assert same_path([(5, 5), (4, 5), (4, 5)], 5) == (pytest.approx(0.04), True)
    assert same_path([(3, 5), (4, 5)], 2) == (pytest.approx(0.48), True)
    assert same_path([(5, 5), (3, 5)], 5) == (0, True)


@pytest.mark.parametrize("unknown", [(None, 5), (3, 3)])
def test_an_unknown_step_leaves_an_upper_bound(unknown):
    assert same_path([(4, 5), unknown], 5) == (0.2, False)


def test_a_task_that_often_repeats_counts_once():
    paths = [Path(1, True)] * 99 + [Path(0, True)]
    assert mean_over_tasks(paths, np.array([0] * 99 + [1])) == mean_over_tasks(paths[-2:], np.arange(2))


@pytest.mark.parametrize("name", same_hat.AGENTS)
def test_the_interval_covers_true_reruns(name):
    agent = same_hat.AGENTS[name]
    true = same_hat.truth(agent, 5000)
    coverage, bias, _ = same_hat.simulate(agent, true, 30, 200)
    assert coverage >= 0.93
    assert abs(bias) < 0.025
    assert same_hat.simulate(agent, true, 30, 100, lost=0.1)[0] >= 0.93
