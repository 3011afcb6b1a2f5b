"""What is redacted reaches no file, and conversations are followed all the same."""

import itertools
import json
from contextlib import nullcontext, suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import surefoot
from surefoot.config import RedactSettings
from surefoot.privacy.redaction import Redactor
from surefoot.records import Request, Response, Step
from tests.faults.trouble import counts, files_holding, locked
from tests.formats import logs
from tests.guidelines.conftest import LATE, RIGHT, WRONG, world  # noqa: F401
from tests.scripted import Model, asker
from tests.upstream import calls, says, system, user

ADDRESS = "ada@private.example"
PATTERNS = [r"[\w.]+@[\w.]+", r"\b\d{16}\b"]


def hide(text):
    return text.replace(ADDRESS, "[redacted address]")


def message(given, **settings):
    step = Step("r", Request("chat", "m", messages=[given]), Response())
    return Redactor(RedactSettings(**settings or {"patterns": PATTERNS})).step(step).request.messages[0]


@pytest.fixture
def redacting(monkeypatch):
    monkeypatch.setenv("SUREFOOT_REDACT__PATTERNS", json.dumps(PATTERNS))


@pytest.mark.sqlite
@pytest.mark.parametrize("how", [{"patterns": PATTERNS}, {"function": "tests.privacy.test_redaction:hide"}])
@pytest.mark.parametrize("spooled", [False, True])
def test_nothing_that_is_stored_holds_it(open_surefoot, data, cli, recorded, how, spooled, monkeypatch):
    monkeypatch.setattr("surefoot.store.writer._LOCK_SECONDS", 0.02)
    sf = open_surefoot(redact=how | {"labels": True}, probe={"rate": 0 if spooled else 1})
    model = Model(lambda messages: calls("mail", to=ADDRESS))
    messages = [system(f"Help {ADDRESS}"), user(f"I am {ADDRESS}")]
    tools = [{"type": "function", "function": {"name": "mail", "description": f"Such as {ADDRESS}"}}]

    def refuse(**_):
        raise ValueError(f"No such user {ADDRESS}")

    with locked(data) if spooled else nullcontext():
        with suppress(ValueError), sf.run(task=f"help {ADDRESS}", tags=[ADDRESS]) as run:
            reply = sf.wrap(model)(model="m", messages=messages, tools=tools, user=ADDRESS)
            run.outcome(passed=False, note=f"{ADDRESS} complained")
            sf.wrap(refuse)(model="m", messages=[user("again")])
        sf.close()
        assert files_holding(ADDRESS, data) == []
    sf.outcome(run.id, passed=False, note=f"{ADDRESS} complained again")
    assert all(seen == messages for seen in model.seen)
    assert ADDRESS in str(reply)
    [found] = recorded(sf)
    assert [step.redacted for step in found.steps] == [True, True]
    assert spooled or len(found.steps[0].probe.samples) == 5
    assert files_holding(ADDRESS, data) == []
    assert "redacted, so not exactly" in cli("runs", "show", run.id).out


def test_only_a_changed_step_is_marked_and_the_mark_travels(redacting, sf, cli, tmp_path):
    for text in ("hello", ADDRESS):
        asker(sf, Model())(user(text))
    sf.close()
    exported = cli("export").out
    assert [json.loads(line)["steps"][0]["redacted"] for line in exported.splitlines()] == [False, True]
    logs.write("runs.jsonl", exported)
    assert cli("import", "runs.jsonl", "--data", tmp_path / "other").code == 0
    assert cli("export", "--data", tmp_path / "other").out == exported


@pytest.mark.parametrize(
    ("arguments", "stored"),
    [
        ('{"to": "a@b.c", "n": 1}', {"to": "[redacted]", "n": 1}),
        ('{"to": "a\\u0040b.c"}', {"to": "[redacted]"}),
        ('{"body": "Hi\\na@b.c"}', {"body": "Hi\n[redacted]"}),
        ('{"card": 4242424242424242}', {"card": "[redacted]"}),
        ('{"inner": "{\\"id\\": \\"a@b.c\\"}"}', {"inner": '{"id": "[redacted]"}'}),
    ],
)
def test_tool_arguments_stay_json(arguments, stored):
    call = {"id": "1234567890123456", "type": "function", "function": {"name": "f", "arguments": arguments}}
    [kept] = message({"role": "assistant", "tool_calls": [call]})["tool_calls"]
    assert (kept["id"], json.loads(kept["function"]["arguments"])) == (call["id"], stored)


def test_a_tools_input_is_data_whatever_its_keys_are_called():
    given = {"id": ADDRESS, "name": ADDRESS, ADDRESS: 1, "b@c.d": 2, "cards": [4242424242424242]}
    use = {"type": "tool_use", "id": "t", "name": "mail", "input": given}
    [kept] = message({"role": "assistant", "content": [use]})["content"]
    assert (kept["name"], len(kept["input"])) == ("mail", 5)
    assert "@" not in str(kept)
    assert "4242" not in str(kept)
    assert message({"role": "user", "name": ADDRESS})["name"] == "[redacted]"


@given(
    st.recursive(
        st.text('ab@. \n\\"é'),
        lambda inner: st.lists(inner) | st.dictionaries(st.text("a@"), inner),
        max_leaves=6,
    )
)
def test_no_match_survives_in_any_json(value):
    kept = message(user(json.dumps([value])), patterns=["a@b"])["content"]
    assert "a@b" not in str(json.loads(kept))
    assert (kept == json.dumps([value])) == ("a@b" not in str(value))


@pytest.mark.parametrize("function", [lambda text: 1 / 0, lambda text: None])
def test_text_that_the_function_fails_on_is_withheld(open_surefoot, recorded, function):
    sf = open_surefoot(redact={"function": function})
    assert asker(sf, Model())(user(ADDRESS)) == says("ok")
    assert recorded(sf)[0].steps[0].request.messages == [user("[redacted]")]
    assert counts(sf)["failures", "redaction"] == 2


def test_conversations_that_take_turns_are_not_redacted_again():
    seen = []
    redactor = Redactor(RedactSettings(function=lambda text: seen.append(text) or text))
    for _ in range(2):
        for run in range(50):
            messages = [user(f"{run}.{turn}") for turn in range(100)]
            redactor.step(Step("r", Request("chat", "m", [system("Be brief.")], messages), Response()))
    assert len(seen) == 1 + 50 * 100


def test_a_bad_pattern_is_refused_at_once():
    with pytest.raises(surefoot.InputError, match=r"redact\.patterns"):
        surefoot.Surefoot(redact={"patterns": ["("]})


def test_tasks_that_differed_stay_different(open_surefoot, recorded):
    sf = open_surefoot(redact={"patterns": PATTERNS, "labels": True})
    for task in ("a@b.c", "d@e.f", "a@b.c"):
        with sf.run(task=task):
            pass
    first, second, third = (each.run.task for each in recorded(sf))
    assert first == third != second
    assert first.startswith("[redacted]#")


@pytest.mark.parametrize("named", [False, True])
@pytest.mark.slow
def test_a_conversation_keeps_its_run_and_its_pins_across_restarts(
    redacting, open_surefoot, add_guideline, recorded, named
):
    add_guideline("Check the purchase date first.", "The customer wants a refund", "--placement", "step")
    numbers = itertools.count()
    model = Model(lambda messages: f"I wrote to {next(numbers)}{ADDRESS}")
    messages = []
    for text in (
        "What is the capital of Peru?",
        "I would like my money back, a refund.",
        "Is it sunny?",
        "Is it far?",
    ):
        sf = open_surefoot()
        messages.append(user(f"{text} Write to {ADDRESS}"))
        with sf.run(id="named") if named else nullcontext():
            messages.append(asker(sf, model)(*messages))
        sf.close()
    assert [len(each.steps) for each in recorded()] == [4]
    assert "purchase date" in str(model.seen[1][2])
    assert all(later[: len(earlier)] == earlier for earlier, later in itertools.pairwise(model.seen))


@pytest.mark.sqlite
def test_imports_are_redacted_and_still_known_a_second_time(redacting, cli, data, recorded):
    logs.write("chat.jsonl", json.dumps({"messages": [user(ADDRESS), says(ADDRESS)], "passed": True}))
    logs.write("table.csv", f"task,passed,answer\na,true,{ADDRESS}\n")
    for _ in range(2):
        assert cli("import", "chat.jsonl", "table.csv").code == 0
    assert sorted([step.redacted for step in each.steps] for each in recorded()) == [[], [True]]
    assert files_holding(ADDRESS, data) == []


@pytest.mark.sqlite
@pytest.mark.slow
def test_learning_sees_only_what_was_stored(redacting, world, cli):  # noqa: F811
    for reply, passed in ((RIGHT, True), (WRONG, False)):
        world.record(reply, passed, f"{LATE}, says {ADDRESS}")
    analysis = cli("analyze", "--json")
    assert (analysis.json["redacted"], "as redacted" in analysis.err) == (2, True)
    assert cli("learn").code == 0
    [guideline] = cli("guidelines", "list", "--json").json
    assert (guideline["status"], "[redacted]" in str(guideline), "@" in str(guideline["text"])) == (
        "active",
        True,
        False,
    )


@pytest.mark.slow
def test_a_guideline_that_would_teach_the_placeholder_is_held(redacting, world, cli, store, monkeypatch):  # noqa: F811
    monkeypatch.setenv("SUREFOOT_LEARN__FORMS", '["written"]')
    world.author["write"] = "When it is late, refund and write to [redacted]."
    for reply, passed in ((RIGHT, True), (WRONG, False)):
        world.record(reply, passed, f"{LATE}, says {ADDRESS}")
    assert cli("analyze").code == cli("learn").code == 0
    [guideline] = store.guidelines.all()
    assert (guideline.status, "placeholder" in guideline.reason) == ("candidate", True)
