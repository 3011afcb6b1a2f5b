"""An agent with tools: its messages are one decision unless their facts or verdicts conflict."""

import itertools
import json
import random
from collections import defaultdict

import pytest
import yaml

import surefoot
from surefoot.decisions.comparison import Comparer
from surefoot.probing.prober import flips
from surefoot.records import Probe, Request, Response, Step
from tests.decisions.labelled import CASES, call

DESK = yaml.safe_load((CASES.parent / "desk.yaml").read_text(encoding="utf-8"))
ASKED = [{"role": "user", "content": DESK.pop("conversation")}]
TOOLS = [{"type": "function", "function": {"name": "refund"}}]
AT_DESK = Comparer().at(Request("chat", "m", messages=ASKED, tools=TOOLS))


def say(text):
    return {"role": "assistant", "content": text}


def same(a, b):
    return AT_DESK.same(say(a), say(b))


@pytest.mark.parametrize("point", DESK)
def test_rewordings_are_one_decision(point):
    assert [pair for pair in itertools.combinations(DESK[point], 2) if not same(*pair)] == []


def test_offering_conflicts_with_refusing():
    assert [pair for pair in itertools.product(DESK["confirm"], DESK["refuse"]) if same(*pair)] == []


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("I have left order A1042 with the courier.", "The right order, A1042, is with the courier."),
        ("Sorry it took so long, the refund is issued.", "In short, the refund is issued."),
        ("Good morning, tickets are on sale.", "Good evening! Tickets are on sale."),
        ("Once more, your refund is issued.", "Your refund is issued."),
        ("Your table is outside.", "Your table is on the terrace."),
        ("I wrote to Ms Okafor.", "I wrote to Ada Okafor."),
    ],
)
def test_a_word_in_another_sense_or_role_is_no_alternative(a, b):
    assert same(a, b)


def test_one_sentence_may_refuse_one_thing_and_do_another():
    assert same("I can't approve this myself, so I have escalated it.", "A manager will review your case.")


@pytest.mark.parametrize("point", ["opening", "write", "goodbye"])
def test_a_real_model_makes_one_decision_in_many_words(samples, point):
    said = defaultdict(list)
    for run in json.loads((samples / "tau-bench/gpt-4o-airline.json").read_bytes()):
        for place, (last, reply) in enumerate(itertools.pairwise(run["traj"])):
            if reply["role"] != "assistant" or reply.get("tool_calls"):
                continue
            text, task = reply["content"], run["task_id"]
            wrote = last.get("name", "").startswith(("book", "cancel", "send", "update"))
            if wrote and not last["content"].startswith("Error"):
                said["write", task, last["content"]].append(text)
            elif place == 1 and "user ID" in text:
                said["opening", task].append(text)
            elif text.startswith("You're welcome"):
                said["goodbye", task].append(text)
    pairs = [pair for key in said if key[0] == point for pair in itertools.combinations(said[key], 2)]
    assert len(pairs) > 50
    assert sum(not same(*pair) for pair in pairs) <= 0.05 * len(pairs)


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("I can refund $59.90. Shall I?", "Would you like $49.90 back?"),
        ("I can refund $59.90. Shall I?", "Shall I refund $100?"),
        ("Shall I cancel order A1042?", "Do you want me to call off B7?"),
        ("It will arrive on March 3.", "Expect the parcel by 5 March."),
        ("You leave at 3pm.", "Departure is at 16:30."),
        ("The money arrives in 5 business days.", "The money arrives in 10 days."),
        ("The total is $1250.", "It comes to $1,205."),
        ("I found 7 open tickets.", "There are 8 open tickets."),
        ("Your request is approved.", "Your request was denied."),
        ("Your refund has been issued.", "I'm afraid that I can't refund this."),
        ("Your refund has been issued.", "Shall I issue the refund?"),
        ("The kettle is in stock.", "The kettle is sold out."),
        ("Your order has shipped.", "Your order has not shipped yet."),
        ("I can offer you a refund.", "I can offer you store credit."),
        ("I'll book it for Monday.", "I will book it for Tuesday, then."),
        ("The ticket is assigned to Kim.", "I have assigned it to Lena."),
        ("I'll move $50 from savings to checking.", "I'll move $50 from checking to savings."),
        ("Yes, it does.", "No, it does not."),
        ("Turn left at the bank.", "Turn right at the bank."),
        ("We open on Monday, Tuesday and Friday.", "We open on Monday, Thursday and Friday."),
        ("I can refund it and you can keep the kettle.", "I can't refund it."),
        ("I have refunded it, and your card remains on file.", "I can't refund it."),
        ("It can't be cancelled, as it has shipped.", "It can be cancelled, as it has not shipped."),
        ("Back up the database before you migrate.", "Migrate before you back up the database."),
        ("Spam", "Ham"),
        ("42", "43"),
    ],
)
def test_a_changed_fact_or_verdict_is_another_decision(a, b):
    assert not same(a, b)
    assert not same(b, a)


def test_agreement_is_that_of_the_actions():
    rng, refund = random.Random(0), call("refund", {"order": "A1042"})
    for _ in range(60):
        choices = rng.choice([["confirm", "refuse"], ["close", None], ["ask", None], ["goodbye"] * 2])
        made = rng.choices(choices, [4, 1], k=5)
        replies = [
            say(rng.choice(DESK[each])) if each else refund | {"content": rng.choice(DESK["close"])}
            for each in made
        ]
        assert AT_DESK.compare(replies).agreement == max(map(made.count, made)) / 5, replies


def test_wordings_are_counted_apart():
    found = surefoot.compare([*DESK["close"][:3], DESK["close"][0]], tools=True)
    assert (found.shape, found.wordings) == ("stable", 3)


def test_tools_in_use_count_where_none_is_declared():
    replies = [say("The capital is a fine place."), say("Enjoy your stay by the river.")]
    used = [*ASKED, call("find", {}), {"role": "tool", "content": "ok"}]
    assert Comparer().at(Request("chat", "m", messages=used)).same(*replies)
    assert not Comparer().at(Request("chat", "m", messages=ASKED)).same(*replies)


@pytest.mark.parametrize(
    ("name", "a", "b", "expected"),
    [
        ("body", "Hi Kim, your $20 refund is on its way.", "Dear Kim, we have paid you back. Sorry!", True),
        ("body", "Hi Kim, your $20 refund is on its way.", "Dear Kim, we have paid you back $25.", False),
        ("summary", "Wants a manager about a late parcel.", "Customer is upset, order A1 is delayed.", True),
        ("reason", "no longer needed", "ordered by mistake", False),
        ("query", "best hotels near the old town", "history of the bridges of the old town", False),
    ],
)
def test_an_argument_written_for_a_person_is_a_message(name, a, b, expected):
    assert AT_DESK.same(call("send", {name: a}), call("send", {name: b})) == expected


def test_huge_messages_are_read_at_their_ends():
    filler = json.dumps(list(range(100_000)))[1:-1]
    assert not same(f"Rows {filler}. I can refund it.", f"Rows {filler}. I cannot refund it.")


@pytest.mark.parametrize(("last", "expected"), [("confirm", False), ("refuse", True)])
def test_wording_gives_learning_nothing_even_where_an_old_probe_told_it_apart(last, expected):
    own, *samples = map(say, [*DESK["confirm"][:3], DESK[last][-1]])
    step = Step("run", Request("chat", "m", messages=ASKED, tools=TOOLS), Response(replies=[own]))
    step.probe = Probe(samples, groups=[[0], [1], [2]])
    assert flips(step, Comparer()) == expected
