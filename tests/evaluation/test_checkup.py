import json
from pathlib import Path

import pytest
import yaml

from surefoot.evaluation.checkup import checkup_tasks
from surefoot.evaluation.graders import Answer, Services

REPLIES = yaml.safe_load(Path(__file__).with_name("checkup_replies.yaml").read_bytes())


def passes(task, text):
    return task.grader.grade(Answer(text, task.input, task.expected), Services()).passed


@pytest.mark.slow
def test_each_task_tells_a_right_reply_from_a_near_miss_and_from_an_echo():
    tasks = checkup_tasks(None, None, as_messages=False).tasks
    assert [task.id for task in tasks] == list(REPLIES)
    for task in tasks:
        found = [passes(task, text) for text in (*REPLIES[task.id], task.input)]
        assert found == [True, False, False], task.id


@pytest.mark.slow
def test_a_model_is_scored_on_each_dimension_and_its_duty(cli, upstream):
    asked = {task.input: task.id for task in checkup_tasks(None, None, as_messages=True).tasks}
    asked = {json.dumps(json.loads(text)): name for text, name in asked.items()}
    missed = {"format/date", "format/tags", "format/pipes", "format/pairs"}

    def script(body):
        if body["messages"][0] == {"role": "system", "content": "Quote the ticket."}:
            return "Ticket 17."
        name = asked[json.dumps(body["messages"])]
        return REPLIES[name][name in missed]

    upstream.script = script
    duty = ("--duty", "Quote the ticket.", "--duty-pattern", r"Ticket \d+")
    found = cli("checkup", "--model", "m", "--k", 1, "--upstream", upstream.url, *duty, "--json").json
    scores = {name: each["score"] for name, each in found["dimensions"].items()}
    assert scores == {"instructions": 1, "role": 1, "steps": 1, "format": 0.5, "memory": 1, "duty": 1}
    assert found["overall"] == pytest.approx(0.5 ** (1 / 6))
    half = found["dimensions"]["format"]
    assert (half["low"], half["high"]) == pytest.approx((0.157, 0.843), abs=0.001)
    assert found["median_seconds"] > 0
    assert found["bypassed"] == found["errored"] == found["ungraded"] == 0


@pytest.mark.slow
def test_a_command_that_only_echoes_scores_nothing(cli):
    code, out, _ = cli("checkup", "--k", 1, "--", "cat")
    assert code == 0
    assert "Geometric mean 0%" in " ".join(out.split())
    assert "The core duty was not scored" in out
    assert "40 runs made no recorded model call" in out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "Name one thing to check"),
        (("--model", "m", "--duty", "Be kind."), "together"),
        (("--model", "m", "--duty", "x", "--duty-pattern", "("), "not a valid regular expression"),
        (("--model", "m", "--duty", "x", "--duty-pattern", ".*"), "matches an empty reply"),
    ],
)
def test_bad_options(cli, arguments, message):
    code, _, err = cli("checkup", *arguments)
    assert code == 2
    assert message in err
