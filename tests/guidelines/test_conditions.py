"""The facts of a step, and the conditions that are fitted to them."""

import json
import random

import pytest

from surefoot.config import SteadySettings
from surefoot.guidelines.conditions import (
    around,
    clear_of_failures,
    hold,
    in_words,
    leading_to,
    within_policy,
)
from surefoot.guidelines.facts import facts_of
from surefoot.protocols.history import History
from surefoot.protocols.user_text import answer_in
from surefoot.records import Request
from surefoot.steadying.context import Context
from tests.upstream import calls, system, user


def facts(result):
    answer = {"role": "tool", "tool_call_id": "call_1", "content": result}
    rules = [system("Today is 2026-03-31. Gold plans come first.")]
    request = Request("chat", "m", system=rules, messages=[user("Hi"), calls("get"), answer])
    return facts_of(Context(request, SteadySettings()), History(request))


@pytest.mark.parametrize(
    ("result", "fact", "value"),
    [
        ('{"order": {"total": "$1,250.50"}}', "get.order.total", 1250.5),
        ("{'paid': True}", "get.paid", True),
        ('{"delivered": "2026-03-01T10:00:00Z"}', "the age in days of get.delivered", 30),
        ('{"items": [{"size": "S"}, {"size": "S"}]}', "get.items[].size", "S"),
        ('{"items": [{"size": "S"}, {"size": "M"}]}', "get.items[].size", "mixed"),
        ("status: delivered, total: 20", "get.status", "delivered"),
        ("It arrived 12 days ago.", "the number of days in get", 12),
        ('{"order_id": 1234}', "get.order_id", None),
        *((f'{{"customer": "{name}"}}', "get.customer", None) for name in ("Ana", "Bo", "李明")),
        ('{"plan_name": "gold"}', "get.plan_name", "gold"),
        ('{"total": NaN}', "get.total", None),
    ],
)
def test_facts_in_a_result(result, fact, value):
    assert facts(result).get(fact) == value


def test_no_result_breaks_the_reading():
    dice = random.Random(0)
    parts = [
        "{",
        "}",
        "[",
        "]",
        '"a"',
        ":",
        ",",
        " ",
        "1e999",
        "-",
        "$",
        "2026-13-45",
        "9" * 400,
        "\ud800",
        "x=1",
    ]
    for text in ("[" * 5000, *("".join(dice.choices(parts, k=dice.randint(0, 12))) for _ in range(500))):
        assert json.dumps(facts(text), allow_nan=False)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("Yes, please go ahead", "yes"),
        ("No problem, do it", "yes"),
        ("Yes, but only the lamp", "other"),
        ("OK, how much is it?", "other"),
        ("Please don’t", "no"),
        ("Yes... wait, no", "no"),
    ],
)
def test_a_confirmation_is_read_for_what_it_means(text, answer):
    assert answer_in(text) == answer


def orders(dice, count):
    return [
        {"days": float(dice.randint(0, 60)), "plan": dice.choice("ABC"), "noise": dice.random()}
        for _ in range(count)
    ]


@pytest.mark.parametrize("seed", range(20))
def test_fitted_conditions_admit_no_new_case_that_the_true_rule_refuses(seed):
    dice = random.Random(seed)
    limit = dice.randint(15, 45)

    def owed(order):
        return order["days"] <= limit and order["plan"] != "C"

    seen = orders(dice, 300)
    examples, others = [each for each in seen if owed(each)], [each for each in seen if not owed(each)]
    path = leading_to(examples[0], [(each, owed(each)) for each in seen])
    conditions, stated = around(examples, path, others)
    fresh = orders(dice, 500)
    admitted = [each for each in fresh if hold(conditions, each)]
    assert all(map(owed, admitted))
    assert len(admitted) >= 0.8 * sum(map(owed, fresh))
    assert sorted(in_words(stated))[1] == 'plan is "A" or "B"'


def test_few_examples_do_not_reach_past_all_that_made_the_decision():
    gifts = [{"gift": True, "total": total} for total in (20.0, 470.0)]
    late, dear = {"gift": False, "total": 490.0}, {"gift": False, "total": 510.0}
    conditions, _ = around(gifts, {"gift": [True]}, [late, dear], anywhere=[late])
    assert [hold(conditions, {"gift": True, "total": total}) for total in (480.0, 520.0)] == [True, False]


def test_few_steps_give_no_room_for_a_value_that_none_had():
    plans = ["A"] * 9 + ["B"]
    seen = [{"total": 50.0 * at, "plan": plan} for at, plan in enumerate(plans)]
    conditions, _ = around(seen, {}, [])
    fresh = ((300.0, "B"), (520.0, "A"), (300.0, "C"))
    assert [hold(conditions, {"total": total, "plan": plan}) for total, plan in fresh] == [True, False, False]


def test_a_range_of_amounts_is_widened_but_not_below_zero():
    conditions, _ = around([{"total": 10.0 + at} for at in range(200)], {}, [])
    assert [hold(conditions, {"total": total}) for total in (-5.0, 0.0, 250.0)] == [False, True, True]


@pytest.mark.parametrize(
    ("failed", "expected"),
    [
        ({"days": 40.0}, {"days": {"max": 20.0}}),
        ({"plan": "C"}, {"plan": ["A", "B"]}),
        ({"it mentions gift": True, "it mentions lamp": True}, {"it mentions gift": [None]}),
        ({"name": "Zed"}, {}),
    ],
)
def test_a_failed_case_is_kept_out_by_what_sets_it_apart(failed, expected):
    usual = {"days": 10.0, "plan": "A"}
    cases = [(usual | failed, False), ({"days": 5.0, "plan": "A"}, True), ({"days": 20.0, "plan": "B"}, True)]
    cases += [({"days": 35.0, "plan": plan, "name": f"N{at}"}, None) for at, plan in enumerate("ABC" * 9)]
    assert clear_of_failures(cases, "Never refund a gift.") == expected


@pytest.mark.parametrize(
    ("test", "passed", "expected"),
    [
        ({"max": 40.0}, 24.0, {"max": 30.0}),
        ({"max": 40.0}, 35.0, {"max": 40.0}),
        ({"max": 28.0}, 24.0, {"max": 28.0}),
        ({"min": 900.0}, 2000.0, {"min": 1500.0}),
        ({"min": 2.0}, 24.0, {"min": 2.0}),
    ],
)
def test_a_range_goes_past_a_limit_in_the_policy_only_as_far_as_a_run_has_passed(test, passed, expected):
    policy = "Refund within 30 days. Escalate above $1,500."
    assert within_policy({"n": test}, [{"n": passed}], policy) == {"n": expected}


def test_noise_seldom_gives_a_condition():
    dice = random.Random(0)
    trials = ([(each, dice.random() < 0.6) for each in orders(dice, 100)] for _ in range(200))
    assert sum(bool(leading_to(cases[0][0], cases)) for cases in trials) <= 8
