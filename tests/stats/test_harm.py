import pytest

from benchmarks.retirement import simulate
from surefoot.stats.harm import Observation, effects


def runs(prefix, count, guided_pass, control_pass):
    return [
        Observation(f"{prefix}{n}", n % 2 == 0, guided_pass if n % 2 == 0 else control_pass, 0.5)
        for n in range(count)
    ]


@pytest.mark.slow
def test_the_harmful_one_is_retired_and_the_helpful_one_kept():
    results = [simulate(seed, look_every=250) for seed in range(20)]
    assert sum("harmful" in retired for retired in results) >= 19
    assert sum("helpful" in retired for retired in results) <= 1


def test_a_guideline_is_not_blamed_for_its_company():
    ruined, fine = runs("a", 200, False, True), runs("b", 40, True, True)
    found = effects({"harmful": ruined, "bystander": ruined[:150] + fine})
    assert (found["harmful"].verdict, found["bystander"].verdict) == ("harms", "unclear")
    assert found["bystander"].guided_runs == 20


def test_more_guidelines_need_more_evidence():
    few = effects({"one": runs("a", 30, False, True)})["one"]
    many = effects(
        {"one": runs("a", 30, False, True)} | {str(n): runs(f"{n}-", 2, True, True) for n in range(99)}
    )
    assert few.high < many["one"].high


def test_one_arm_alone_measures_nothing():
    effect = effects({"one": [Observation("a", True, False, 0.5)] * 50})["one"]
    assert (effect.difference, effect.verdict) == (None, "unclear")
