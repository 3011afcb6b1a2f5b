import itertools
import random
from pathlib import Path

import numpy as np
import pytest

from surefoot.stats import judging
from surefoot.stats.judging import Votes
from tests.upstream import Refuse

SCALE = {"rubric": "Right?", "anchors": {1: "Wrong.", 5: "Right."}, "pass_score": 3, "model": "judge"}


@pytest.fixture
def evaluated(sf, model, monkeypatch):
    def run(agent, tasks, k):
        model.script = lambda body: "SCORE: 5"
        rows = [{"id": name, "input": f"task {name}"} for name in tasks]
        sf.evaluate(rows, agent, k=k, arms=["control"], grader=SCALE)
        model.requests.clear()

    return run


@pytest.fixture
def sf(model, open_surefoot):
    return open_surefoot()


def prompt(body):
    return body["messages"][0]["content"]


@pytest.mark.slow
def test_known_noise_is_found_and_a_steady_agent_is_not_blamed(cli, model, evaluated, recorded):
    evaluated(str, range(12), k=5)
    before, chance = recorded(), random.Random(0)
    model.script = lambda body: (
        "" if chance.random() < 0.2 else f"SCORE: {1 if chance.random() < 0.15 else 5}"
    )
    found = cli("audit", "--concurrency", 1, "--json").json
    assert (found["answers"], found["runs"], found["repeats"]) == (12, 60, 15)
    audited = found["rubrics"]["recorded"]
    for name, truth in (("flips", 0.15), ("unusable_replies", 0.2), ("failures", 0.2**3)):
        assert audited[name]["low"] <= truth <= audited[name]["high"] < truth + 0.15
    split = audited["inconsistency"]
    assert (split["agent"], split["judge_share"], split["flaky_by_majority"]) == (0, 1, 0)
    assert split["flaky_tasks"] > 0
    assert {body["model"] for body in model.requests} == {"judge"}
    assert found["spent"]["calls"] == len(model.requests)
    assert recorded() == before


def test_an_unsteady_agent_is_not_excused_by_a_steady_judge(cli, model, evaluated):
    answers = itertools.cycle(["apples", "pears"])
    evaluated(lambda text: next(answers), "a", k=4)
    model.script = lambda body: f"SCORE: {5 if 'apples' in prompt(body) else 1}"
    split = cli("audit", "--repeats", 3, "--json").json["rubrics"]["recorded"]["inconsistency"]
    assert (split["total"], split["judge_share"]) == (pytest.approx(4 / 6), 0)


@pytest.mark.slow
def test_two_modes_are_told_from_jitter_and_rubrics_are_compared(cli, model, evaluated):
    evaluated(str, "abc", k=1)
    scores = {"a": itertools.cycle([1, 5]), "b": itertools.cycle([4, 5]), "c": itertools.repeat(5)}
    model.script = lambda body: (
        "SCORE: 1" if "Clear" in prompt(body) else f"SCORE: {next(scores[prompt(body).split('task ')[2][0]])}"
    )
    Path("clear.yaml").write_text("rubric: Clear enough?")
    arguments = ("audit", "--repeats", 6, "--rubric", "clear.yaml", "--concurrency", 1)
    found = cli(*arguments, "--json").json
    old, new = found["rubrics"]["recorded"], found["rubrics"]["clear.yaml"]
    assert [(each["task"], each["two_modes"]) for each in old["answers"]] == [
        ("a", True),
        ("b", False),
        ("c", False),
    ]
    assert (old["median_spread"], old["worst_spread"], new["worst_spread"]) == (0.25, 1, 0)
    assert (found["comparison"]["difference"], found["comparison"]["same_verdict"]) == (-0.2, 2)
    text = " ".join(cli(*arguments).out.split())
    assert "3× 1, 3× 5 two modes" in text
    assert "Neither rubric is shown to be steadier" in text


@pytest.mark.slow
def test_limits_and_failures(cli, model, evaluated):
    assert "No eval is recorded" in cli("audit").err
    evaluated(str, "abcd", k=2)
    model.script = lambda body: ""
    found = cli("audit", "--repeats", 2, "--max-answers", 3, "--json").json
    assert (found["answers"], found["runs_left_out"]) == (3, 2)
    assert (
        found["rubrics"]["recorded"]["failures"]["rate"],
        found["rubrics"]["recorded"]["flips"]["rate"],
    ) == (1, None)
    assert cli("audit", "--repeats", 2, "--max-answers", 1).code == 0

    def refuse(body):
        raise Refuse(401, "bad key")

    model.script = refuse
    assert "bad key" in cli("audit").err


@pytest.mark.parametrize("truth", [0.02, 0.15, 0.35, 0.5])
@pytest.mark.parametrize(("answers", "repeats"), [(5, 15), (50, 15), (50, 4)])
def test_the_flip_rates_interval_covers(truth, answers, repeats):
    draws = np.random.default_rng(0).binomial(repeats, truth, (300, answers))
    found = (judging.flip_rate([Votes(int(count), repeats) for count in row]) for row in draws)
    assert np.mean([low <= truth <= high for _, low, high in found]) >= 0.93


def test_the_parts_of_inconsistency_are_unbiased():
    chances = np.tile([0.9, 0.5], 2000)
    votes = [Votes(int(count), 5) for count in np.random.default_rng(0).binomial(5, chances)]
    parts = judging.inconsistency([[n, n + 1] for n in range(0, 4000, 2)], votes)
    assert parts == pytest.approx((0.09 + 0.25, 0.4**2), abs=0.02)


@pytest.mark.parametrize(
    ("scores", "scale", "expected"),
    [
        ([1] * 7 + [4, 5] * 4, 4, True),
        ([1] + [5] * 14, 4, False),
        ([2, 3, 4] * 5, 4, False),
        ([0] * 6 + [1] * 9, 1, True),
        ([0] * 3 + [1] * 12, 1, False),
        ([70] * 7 + [75] * 8, 100, False),
    ],
)
def test_two_modes(scores, scale, expected):
    assert judging.has_two_modes(scores, scale) is expected
