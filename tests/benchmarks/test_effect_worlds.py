"""The effect benchmark's tasks, worlds and agent."""

import itertools
from collections import Counter
from types import SimpleNamespace

import pytest

from benchmarks.effect.agent import action_in, attempt
from benchmarks.effect.tasks import FOREIGN, LEARNED, tasks
from benchmarks.effect.worlds import WORLDS

SPLITS = ("learning", "tuning", "unseen")
EVERY_TASK = [task for split in SPLITS for task in tasks(split, WORLDS)]


def saying(*replies):
    left = iter(replies)
    return lambda **_: SimpleNamespace(choices=[SimpleNamespace(message=SimpleNamespace(content=next(left)))])


def test_no_sentence_is_in_two_tasks():
    texts = [fact.text.lower() for task in EVERY_TASK for fact in task.facts.values()]
    assert len(set(texts)) == len(texts)


def test_the_sizes_of_the_splits():
    assert [len(tasks(split)) for split in SPLITS] == [72, 36, 60]
    assert [len(tasks(split, [FOREIGN])) for split in SPLITS] == [0, 12, 20]
    assert [len(tasks("unseen", [family])[0].facts) for family in LEARNED] == [3, 3, 2]


@pytest.mark.parametrize(("split", "family"), list(itertools.product(SPLITS, LEARNED)))
def test_no_answer_is_commoner_than_another(split, family):
    dealt = tasks(split, [family])
    for name in dealt[0].facts:
        counts = Counter(task.facts[name].value for task in dealt).values()
        assert len(counts) >= 3
        assert max(counts) - min(counts) <= 1


def endings(task, taken=()):
    """Every sequence of actions played to its end, whether it passed, and whether it was called lost."""
    world, lost = WORLDS[task.family](task), False
    for action in taken:
        world.act(action)
        lost |= world.lost
    if (turn := world.turn()) is None:
        return [(taken, world.passed, lost)]
    return [ending for action in turn.actions for ending in endings(task, (*taken, action))]


def test_only_the_right_actions_pass_and_stopping_early_changes_no_outcome():
    for task in EVERY_TASK:
        played = endings(task)
        right = tuple(fact.value for fact in task.facts.values())
        assert [taken for taken, passed, _ in played if passed] == [right]
        assert all(passed != lost for _, passed, lost in played)


def test_the_instructions_explain_every_action():
    for task in EVERY_TASK:
        for fact in task.facts.values():
            assert f"\n- {fact.value}: " in WORLDS[task.family].instructions


def test_an_attempt_ends_at_its_first_mistake():
    task = tasks("learning")[0]
    first, second, third = (fact.value for fact in task.facts.values())
    wrong = "clothing" if second != "clothing" else "furniture"
    assert attempt(saying(first, second, third), "m", task) == (True, 3)
    assert attempt(saying(first, wrong), "m", task) == (False, 2)
    assert attempt(saying(first, second, "No idea."), "m", task) == (False, 3)
    assert attempt(saying(None), "m", task) == (False, 1)


@pytest.mark.parametrize(
    ("reply", "action"),
    [
        ("**Refund**, not an exchange.", "refund"),
        ("<think>A refund?</think>Offer store credit.", "credit"),
        ("This is one for exchanges.", "exchange"),
        ("It is nonrefundable.", None),
    ],
)
def test_a_free_reply_is_read_for_its_action(reply, action):
    task = tasks("learning")[0]
    assert action_in(reply, WORLDS[task.family](task).turn()) == action
