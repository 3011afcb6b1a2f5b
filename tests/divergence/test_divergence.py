import itertools
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from surefoot.divergence.analysis import MAX_RUNS, find_divergence
from tests.reports.runs import acted, call

LOOK, FIND, REFUND = call("get_order", id=7), call("find_user", id=1), call("refund", id=7, amount=20)
ESCALATE = call("escalate", summary="The customer wants their money back.")


def diverged(*made, **options):
    return find_divergence([acted("t", mark, *replies) for mark, *replies in made], **options)


def branches(found):
    return [(branch.decision, branch.passed, len(branch.places)) for branch in found.branches]


def test_chat_and_reads_do_not_hide_a_different_tool():
    found = diverged(
        ("P", "Hello, what is your order?", LOOK, FIND, "Shall I refund it now?", REFUND, "It is done now."),
        ("P", FIND, LOOK, LOOK, REFUND, "All done for you."),
        ("F", LOOK, "One moment for me, please.", FIND, ESCALATE, "I have passed it on."),
        ("F", FIND, call("think", thought="hm"), LOOK, call("escalate", summary="Wants a refund of it.")),
    )
    assert (found.kind, found.separates) == ("tool", True)
    assert branches(found) == [("escalate", 0, 2), ("refund", 2, 2)]
    assert [[place.number for place in branch.places] for branch in found.branches] == [[4, 4], [5, 4]]


def test_only_the_arguments_that_differ_are_named():
    wrong = call("refund", id=7, amount=200, note="They asked for all of it.")
    found = diverged(("P", LOOK, REFUND), ("F", LOOK, wrong), ("F", wrong))
    assert (found.kind, found.arguments) == ("arguments", ("amount",))
    assert branches(found) == [("refund(amount=200)", 0, 2), ("refund(amount=20)", 1, 1)]


def test_a_run_that_does_not_act_is_placed_where_it_had_the_chance():
    made = [
        acted("t", "P", LOOK, REFUND, "It is on its way."),
        acted("t", "F", "What is the order number?", LOOK, "It cannot be refunded.", "Goodbye for now then."),
    ]
    found = find_divergence(made)
    assert (found.kind, branches(found)) == ("action", [("no call to refund", 0, 1), ("refund", 1, 1)])
    assert [(place.run, place.step) for branch in found.branches for place in branch.places] == [
        (made[1].run.id, made[1].steps[2].id),
        (made[0].run.id, made[0].steps[1].id),
    ]


def test_on_few_runs_a_write_beats_an_earlier_read_and_on_many_it_does_not():
    good, bad = ("P", FIND, LOOK, REFUND), ("F", LOOK, call("refund", id=7, amount=5))
    assert diverged(good, bad).tool == "refund"
    assert diverged(*[good, bad] * 5).tool == "find_user"


def test_the_first_of_two_changes_is_named():
    bad = ("F", call("cancel", id=8), call("refund", id=8))
    assert diverged(("P", call("cancel", id=7), call("refund", id=7)), bad).tool == "cancel"


def test_changes_match_in_any_order():
    a, b, c = (call("cancel", id=name) for name in "abc")
    found = diverged(("P", a, b), ("P", b, a), ("F", b, c), ("F", c, b))
    assert branches(found) == [('cancel(id="c")', 0, 2), ('cancel(id="a")', 2, 2)]


def test_order_counts_when_nothing_else_differs():
    found = diverged(("P", LOOK, REFUND), ("F", REFUND, LOOK))
    assert found.summary == "Failing runs call refund before get_order, and passing runs do not."


def test_doing_it_twice_differs_from_once():
    found = diverged(("P", REFUND), ("F", REFUND, REFUND))
    assert found.branches[0].decision == "refund(id=7, amount=20) again"


def test_any_change_against_none():
    found = diverged(("P", LOOK), ("P", LOOK), ("F", LOOK, REFUND), ("F", LOOK, ESCALATE))
    assert branches(found) == [("refund", 0, 1), ("escalate", 0, 1), ("changes nothing", 2, 2)]


def test_a_call_that_its_tool_refused_changed_nothing():
    refused = (call("refund", id=7, amount=999), "Error: more than was paid")
    assert diverged(("P", refused, REFUND), ("F", REFUND)) is None
    assert diverged(("P", refused, LOOK), ("F", refused[0], LOOK)).kind == "action"


@pytest.mark.parametrize(
    ("made", "summary"),
    [
        (
            [("P", (REFUND, "Error: too late"), LOOK), ("F", REFUND, LOOK)],
            "Failing runs call refund successfully where passing runs do not.",
        ),
        (
            [("P", REFUND, call("refund", id=8)), ("F", REFUND)],
            "Passing runs make a certain call to refund that failing runs do not.",
        ),
        (
            [("P", REFUND), ("P", REFUND), ("F", REFUND), ("F", LOOK)],
            "Runs that call refund pass more often than the others.",
        ),
        ([("P", "Yes"), ("F", LOOK)], "Passing runs give a certain answer that failing runs do not."),
    ],
)
def test_the_summary_claims_no_more_than_every_run_bears_out(made, summary):
    assert diverged(*made).summary == summary


def test_ignored_and_ever_new_arguments():
    made = [(mark, call("log", at=at), call("pay", to=mark)) for at, mark in enumerate("PFFF")]
    assert diverged(*made).tool == "pay"
    assert diverged(*made, ignore=["at", "pay.to"]) is None


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (["Yes", "yes.", "No", "no"], [("No", 0, 2), ("Yes", 2, 2)]),
        (
            ['{"a": 1, "b": 2}', '{"b": 3, "a": 1}', '{"a": 5, "b": 2}', '{"a": 5, "b": 3}'],
            [('{"a": 5}', 0, 2), ('{"a": 1}', 2, 2)],
        ),
        (["4", "4", "", ""], [("(an empty answer)", 0, 2), ("4", 2, 2)]),
    ],
)
def test_stated_answers(answers, expected):
    found = find_divergence(
        [acted("t", mark, answer=text) for mark, text in zip("PPFF", answers, strict=True)]
    )
    assert (found.kind, branches(found)) == ("answer", expected)
    assert found.branches[0].places[0].step is None


def test_prose_answers_diverge_at_their_figures():
    found = diverged(
        ("P", "Your order comes to $40 in all."),
        ("P", "You will have to pay 40 dollars for it."),
        ("F", "Your order comes to $45 in all."),
        ("F", "It will cost you 45 dollars altogether."),
    )
    assert (found.kind, found.separates, found.weight) == ("answer", True, pytest.approx(1 / 6))
    assert [len(branch.places) for branch in found.branches] == [2, 2]


def test_goodbyes_crashes_and_empty_records_are_no_decisions():
    assert (
        diverged(
            ("P", "Hello, how can I help?", REFUND, "Bye for now, then."),
            ("F", "How may I be of help?", REFUND, "Have a very good day."),
        )
        is None
    )
    assert diverged(("P", LOOK, REFUND), ("E", LOOK), ("?", LOOK), ("F",)) is None


def test_arms_are_not_mixed():
    with pytest.raises(ValueError, match="arms"):
        find_divergence([acted("t", "P", REFUND), acted("t", "F", ESCALATE, arm="guided")])


def test_a_rare_failure_is_among_the_runs_compared():
    found = diverged(("F", ESCALATE), *[("P", REFUND)] * 100)
    assert branches(found) == [("escalate", 0, 1), ("refund", MAX_RUNS - 1, MAX_RUNS - 1)]


def test_one_against_one_is_no_evidence():
    assert diverged(("P", REFUND), ("F", ESCALATE)).chance == 1


def test_the_chance_bounds_what_luck_does():
    """Over every way to deal outcomes to the same runs, the chance is at most x no more often than x."""
    draw = random.Random(0)
    plans = [[call(f"do_{tool}", n=draw.randrange(2)) for tool in draw.sample("abcde", 2)] for _ in range(9)]
    chances = []
    for passing in itertools.combinations(range(9), 4):
        found = diverged(*[("P" if at in passing else "F", *plan) for at, plan in enumerate(plans)])
        chances.append(found.chance if found else 1)
    assert min(chances) < 0.2
    for level in set(chances):
        assert sum(chance <= level for chance in chances) / len(chances) <= level + 1e-9


REPLIES = [
    LOOK,
    FIND,
    REFUND,
    ESCALATE,
    call("refund", id=8),
    "Yes",
    '{"a": 1}',
    "It costs 4 dollars now.",
    "```python\nf(1)\n```",
    "",
]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.sampled_from("PF"),
            st.lists(st.sampled_from(REPLIES), min_size=1, max_size=4),
            st.sampled_from([None, None, "a", '{"a": 1, "b": 2}']),
        ),
        max_size=6,
    )
)
def test_every_run_is_on_one_branch_at_a_step_of_its_own(plans):
    made = [acted("t", mark, *replies, answer=answer) for mark, replies, answer in plans]
    if found := find_divergence(made):
        places = [place for branch in found.branches for place in branch.places]
        assert sorted(place.run for place in places) == sorted(each.run.id for each in made)
        owners = {step.id: step.run_id for each in made for step in each.steps}
        assert all(owners[place.step] == place.run for place in places if place.step)
        first, last = found.branches[0], found.branches[-1]
        assert first.passed / len(first.places) < last.passed / len(last.places)
        assert len({branch.decision for branch in found.branches}) == len(found.branches)
