"""What must not keep a guideline from the runs that it is meant for, and what must."""

import json

import pytest

from surefoot.guidelines.agent_version import prompt_hash
from tests.guidelines.conftest import ALSO_LATE, LATE, RIGHT
from tests.scripted import Model, asker
from tests.upstream import calls, says, system, user

NOTES = "Use four spaces. Run the linter before a commit. Branches are named after tickets.\n" * 60


@pytest.mark.parametrize(
    "opening",
    [
        [user(f"<system-reminder>\n{NOTES}</system-reminder>\n{LATE}")],
        [
            user(
                [
                    {"type": "text", "text": f"<system-reminder>{NOTES}</system-reminder>"},
                    {"type": "text", "text": LATE},
                ]
            )
        ],
        [user(f"# AGENTS.md instructions for /repo\n\n<INSTRUCTIONS>\n{NOTES}</INSTRUCTIONS>"), user(LATE)],
        [user(f"# AGENTS.md\n{NOTES}\n---\n{LATE}")],
    ],
)
def test_harness_text_does_not_hide_the_request(add_guideline, sf, recorded, opening):
    add_guideline("Apologise.", LATE)
    model = Model()
    asker(sf, model)(*opening)
    asker(sf, model)(user(LATE))
    assert ["Apologise." in str(messages) for messages in model.seen] == [True, True]
    first, second = recorded(sf)
    # Where nothing marks the file's end, a wrong guess at it would pool different tasks.
    assert (first.run.task == second.run.task) == ("---" not in str(opening))


@pytest.mark.parametrize(
    "later",
    [
        [user("Summary of the conversation so far: a courier was asked for news. Continue.")],
        [user("Carry on."), says("Earlier, I asked the courier for news."), user("And?")],
    ],
)
def test_a_named_run_keeps_its_guideline_after_a_summary(add_guideline, sf, later):
    add_guideline("Apologise.", LATE)
    model = Model()
    with sf.run():
        for messages in ([user(LATE)], later):
            asker(sf, model)(system("Help."), *messages)
    assert [str(messages).count("Apologise.") for messages in model.seen] == [1, 1]


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("Refund within 30 days.", "Refund within 14 days.", False),
        ("Escalate over $500.", "Escalate over $5,000.", False),
        ("A fee of 2.5% applies.", "A fee of 3.5% applies.", False),
        ("Now: 2026-01-05T09:00:00Z. 30 days.", "Now: 2026-11-15T17:42:10Z. 30 days.", True),
        ("It is Monday, March 3rd, 9am.", "It is Friday, April 12th, 11pm.", True),
        ("Session 4812. Time: 1767000000.", "Session 77. Time: 1767000999.", True),
    ],
)
def test_a_policy_number_changes_a_prompt_and_a_clock_does_not(old, new, same):
    assert (prompt_hash(old) == prompt_hash(new)) == same


def test_a_write_with_no_neighbours_to_try_it_on_gives_no_guideline(world, learn, monkeypatch):
    monkeypatch.delenv("SUREFOOT_STEADY__READS")
    world.record(RIGHT, passed=True)
    assert learn()["steps"] == {"too_few": 1}


def test_a_write_whose_neighbours_are_far_keeps_to_its_own_words(world, learn, monkeypatch):
    monkeypatch.delenv("SUREFOOT_STEADY__READS")
    for text in ("Opening hours?", "Do you sell tea?", "I lost my password", "Is the shop in Oslo?"):
        world.record(calls("track"), passed=True, text=text)
    world.record(RIGHT, passed=True)
    learn()
    assert [world.is_guided(text) for text in (LATE, ALSO_LATE[2])] == [True, False]


def test_one_that_changes_a_write_nearby_is_narrowed(world, learn, upstream):
    credit, usual = "My parcel is late and I want store credit", upstream.script
    upstream.script = lambda body: (
        calls("credit") if credit in str(body) and "<guidelines>" not in str(body) else usual(body)
    )
    world.refunds_are_writes()
    world.record(calls("credit"), passed=None, text=credit)
    world.record(RIGHT, passed=True)
    learn()
    assert [world.is_guided(text) for text in (LATE, f"{credit}, please")] == [True, False]


def test_an_import_without_tools_is_learned_from_once_they_are_known(world, learn, cli, tmp_path, upstream):
    usual = upstream.script
    upstream.script = lambda body: usual(body) if body.get("tools") else "I would refund that."
    tools = [{"type": "function", "function": {"name": name}} for name in ("refund", "escalate")]
    for run, known in (("a", {}), ("b", {"tools": tools})):
        line = {"id": run, "task": run, "passed": True, "messages": [user(LATE), RIGHT], **known}
        (tmp_path / "runs.jsonl").write_text(json.dumps(line))
        cli("import", "runs.jsonl", "--model", "m")
        steps = learn()["steps"]
    assert steps == {"no_tools": 1, "learned": 1}


def test_one_bad_reply_from_the_writing_model_is_not_the_end(world, learn, monkeypatch):
    monkeypatch.setenv("SUREFOOT_LEARN__FORMS", '["written"]')
    text, world.author["write"] = world.author["write"], ""
    world.record(RIGHT, passed=True)
    assert learn()["steps"] == {"undecided": 1}
    world.author["write"] = text
    assert learn()["steps"] == {"learned": 1}
