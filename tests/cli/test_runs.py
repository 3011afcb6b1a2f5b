import pytest

from tests.scripted import Model, asker
from tests.upstream import calls, system, user

HOSTILE = "[bold red]x[/] \x1b[2J \x1b]0;title\x07 :smile:"


@pytest.fixture
def runs(open_surefoot):
    with open_surefoot(probe={"rate": 1}) as sf:
        ask = asker(sf, Model(lambda messages: calls("refund", order="A1")))
        with sf.run(task="refund", id="first") as run:
            opening = [system("Be kind."), user("Refund A1")]
            ask(*opening, ask(*opening), {"role": "tool", "tool_call_id": "call_1", "content": "Done"})
            run.outcome(passed=True)
        with sf.run(task=HOSTILE, id="second", tags=["odd"]):
            ask(user(HOSTILE))


def test_list(runs, cli):
    listed = [(run["id"], run["steps"]) for run in cli("runs", "list", "--json").json]
    assert listed == [("second", 1), ("first", 2)]
    assert [run["id"] for run in cli("runs", "list", "--tag", "odd", "--since", "1h", "--json").json] == [
        "second"
    ]
    assert "The newest 1 of 2 runs" in cli("runs", "list", "--limit", 1).err


def test_show_prints_each_message_once(runs, cli):
    shown = cli("runs", "show", "first").out
    assert (shown.count("Be kind."), shown.count("Refund A1"), shown.count("tool: Done")) == (1, 1, 1)
    assert shown.count("probe: stable, agreement 100%") == 2
    assert cli("runs", "show", "first", "--json").json["outcome"]["passed"] is True


@pytest.mark.parametrize("command", [["list"], ["show", "second"]])
def test_recorded_text_stays_text(runs, cli, command):
    out = cli("runs", *command).out
    assert "[bold red]x[/]" in out
    assert "\x1b" not in out


@pytest.mark.parametrize("command", [["show", "nope"], ["list", "--since", "yesterday"]])
def test_bad_input_exits_2(cli, command):
    result = cli("runs", *command)
    assert (result.code, command[-1] in result.err) == (2, True)
