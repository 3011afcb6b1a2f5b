"""Learning from where imported runs part, with no probe first."""

import json

import pytest

from tests.upstream import calls, says, system, user

REFUND, ESCALATE = calls("refund", order="A17"), calls("escalate")
LOOK_UP = [calls("get_order"), {"role": "tool", "tool_call_id": "call_1", "content": "Order A17 came late."}]
GOOD = [user("Order A17 came late, refund it please"), REFUND]
TOOLS = [{"type": "function", "function": {"name": name}} for name in ("get_order", "refund", "escalate")]


@pytest.fixture
def learn_from(cli, upstream, tmp_path, monkeypatch):
    monkeypatch.setenv("SUREFOOT_UPSTREAM", upstream.url)
    monkeypatch.setenv("SUREFOOT_STEADY__READS", '["refund", "escalate"]')
    monkeypatch.setenv("SUREFOOT_PROBE__LEARNING_SHARE", "1")
    monkeypatch.setenv("SUREFOOT_LEARN__FORMS", '["evidence"]')
    upstream.script = lambda body: REFUND if "<guidelines>" in str(body["messages"]) else ESCALATE

    def learn(passing, failing, *options, arm="control", tools=TOOLS):
        lines = [
            {
                "task": "late",
                "passed": passed,
                "arm": arm if passed else "control",
                "tools": tools,
                "messages": [system("Help."), *messages],
            }
            for passed, messages in ((True, passing), (False, failing))
        ]
        (path := tmp_path / "runs.jsonl").write_text("\n".join(map(json.dumps, lines)))
        assert cli("import", path, "--model", "model").code == 0
        return cli("learn", "--json", *options).json

    return learn


def test_the_passing_decision_is_tried_at_the_failing_step_though_the_words_differ(learn_from, cli):
    failing = [
        user("Hello"),
        says("How can I help you today?"),
        user("I want my money back for A17"),
        ESCALATE,
    ]
    learned = learn_from(GOOD, failing)["learned"]
    first = learned[0]
    assert (first["decision"], first["status"], first["verified"]) == (REFUND, "active", True)
    source = cli("runs", "show", first["sources"][0]["run"], "--json").json
    assert (source["outcome"]["passed"], source["steps"][1]["id"]) == (False, first["sources"][0]["step"])
    assert [guideline["decision"] for guideline in learned] == [REFUND] * 2
    assert cli("learn", "--json").json["spent"]["calls"] == 0


def test_the_trial_still_decides(learn_from, upstream):
    upstream.script = lambda body: ESCALATE
    result = learn_from(GOOD, [user("I want my money back for A17"), ESCALATE])
    assert (result["learned"], set(result["steps"])) == ([], {"rejected"})


@pytest.mark.parametrize(
    ("passing", "failing"),
    [
        (GOOD, [user("I want my money back"), ESCALATE]),
        ([user("Refund A17"), *LOOK_UP, REFUND], [user("Please refund A17"), calls("refund", order="B2")]),
    ],
    ids=["an id that the failing run never saw", "a look-up that it never made"],
)
def test_a_decision_that_cannot_be_made_at_a_step_is_not_taught_there(learn_from, cli, passing, failing):
    for guideline in learn_from(passing, failing)["learned"]:
        for source in guideline["sources"]:
            assert cli("runs", "show", source["run"], "--json").json["outcome"]["passed"]
    assert sum(cli("learn", "--json").json["steps"].values()) == 1


def test_arms_that_differ_teach_nothing(learn_from):
    result = learn_from(GOOD, [user("I want my money back for A17"), ESCALATE], arm="other")
    assert (result["steps"], result["spent"]["calls"]) == ({}, 0)


def test_filters_choose_the_tasks(learn_from):
    assert (
        learn_from(GOOD, [user("I want my money back for A17"), ESCALATE], "--task", "other")["steps"] == {}
    )


def test_a_goodbye_does_not_stand_for_doing_nothing(learn_from):
    passing = [
        user("Refund A17"),
        says("It is too late for that, I am afraid."),
        user("OK"),
        says("Have a good day, then."),
    ]
    failing = [user("Please refund A17"), says("Are you sure that you want that?"), user("Yes"), REFUND]
    assert learn_from(passing, failing)["steps"] == {}
