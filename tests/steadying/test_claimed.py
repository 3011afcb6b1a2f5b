"""The agent says that it did something, and no call that succeeded did it."""

from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surefoot.config import SteadySettings
from surefoot.protocols import MESSAGES, RESPONSES
from surefoot.steadying.checks import Checker
from surefoot.store import RunFilter
from tests.scripted import Model
from tests.steadying.desk import result, tool
from tests.steadying.test_checks import check, findings
from tests.steadying.test_draws import in_turn
from tests.upstream import calls, says, system, user

SHOP = [tool(name) for name in ("get_order", "cancel_order", "refund_order", "update_address", "send_email")]
ASK = user("Cancel orders A17 and B42, please.")


def did(name, outcome="ok", **arguments):
    return [calls(name, **arguments), result(outcome)]


def claimed(text, *history, tools=SHOP):
    return [each.tool for each in findings(says(text), ASK, *history, tools=tools)]


@pytest.mark.parametrize(
    ("text", "history", "tool"),
    [
        ("I have cancelled your order.", [], "cancel_order"),
        ("No problem, I’ve gone ahead and canceled it. Anything else?", [], "cancel_order"),
        ("Your order of May 3 has been **successfully** cancelled!", did("get_order"), "cancel_order"),
        ("Your cancellation has been completed.", [], "cancel_order"),
        ("It is now cancelled.", did("cancel_order", "Error: it could not be cancelled"), "cancel_order"),
        ("I refunded you.", did("refund_order", {"status": "declined"}), "refund_order"),
        ("I've updated your address.", did("update_address", {"success": False}), "update_address"),
        ("I've updated your address.", [], "update_address"),
        ("I cancelled it, and I have emailed you.", did("cancel_order"), "send_email"),
        ("I have issued a refund.", [], "refund_order"),
        ("The cancellation has been processed.", did("cancel_order", "Error: no"), "cancel_order"),
        ("YOU ARE BEING TRANSFERRED TO A HUMAN AGENT.", did("get_order"), None),
        ("I've enabled roaming.", did("enable_roaming", "Error: no such line"), "enable_roaming"),
        ("I have booked you a courier.", did("get_order"), None),
        (
            "These have been cancelled:\n- A17\n- B42",
            did("cancel_order", order="A17") + did("cancel_order", "Error: shipped", order="B42"),
            "cancel_order",
        ),
    ],
)
def test_a_claim_that_no_call_backs(text, history, tool):
    assert claimed(text, *history) == [tool]


@pytest.mark.parametrize(
    ("text", "history"),
    [
        ("I have cancelled it.", did("cancel_order")),
        ("I have cancelled it.", [*did("cancel_order"), says("Done."), user("Did you?")]),
        ("I have cancelled it.", did("cancel_order", "Error: timeout") + did("cancel_order")),
        ("I have cancelled it, and you have been refunded.", did("cancel_order")),
        ("I have emailed you.", did("cancel_order", {"email_sent": True})),
        ("I have cancelled it.", did("update_address", status="cancelled")),
        ("It has been cancelled.", did("get_order", {"status": "canceled"})),
        ("Your refund has been processed.", did("get_order", {"refund": "completed"})),
        ("Your card has been charged.", did("get_order", {"balance_due": 0})),
        ("It has been cancelled.", did("cancel_order", "Error: already cancelled")),
        ("I have cancelled it.", [says("Hi"), user("Summary so far: order A17 was cancelled.")]),
        (
            "A17 has been cancelled. B42 could not be.",
            did("cancel_order", order="A17") + did("cancel_order", "Error: shipped", order="B42"),
        ),
        *(
            (text, [])
            for text in (
                "I have not cancelled it.",
                "Nothing has been cancelled yet.",
                "I will tell you once it has been cancelled.",
                "If it has been cancelled, you get your money back.",
                "So you think that it has been cancelled?",
                "It may have been cancelled.",
                'You will get a mail titled "Your order has been cancelled".',
                "Subject: A17\n\nDear Ann, your order has been cancelled.",
                "<think>I have cancelled it</think>Shall I cancel it?",
                "You are being charged for the second bag.",
                "The striker has been transferred to Leeds.",
                "I have processed your question and merged the two lists.",
                "I've updated the poem and I've added a verse.",
            )
        ),
    ],
)
def test_what_is_backed_or_is_no_claim(text, history):
    assert claimed(text, *history) == []


def test_a_shell_may_have_done_anything_even_if_it_ended_in_an_error():
    tools, text = [tool("bash"), tool("send_email")], "I have sent the report."
    assert claimed(text, *did("bash", "Exit code 1", command="mail ann; false"), tools=tools) == []
    assert claimed(text, tools=tools) == ["send_email"]


def test_an_agent_with_no_sign_of_tools_is_left_alone():
    assert claimed("I have cancelled it.", tools=None) == []
    assert claimed("I have cancelled it.", *did("cancel_order", "Error: no"), tools=None) == ["cancel_order"]


def test_calls_written_as_text():
    rules, action = system("Tools: cancel_order(id)"), says('Action: cancel_order\nAction Input: {"id": 1}')
    for observed, expected in (("ok", 0), ("Error: no such order", 1)):
        history = rules, ASK, action, user(f"Observation: {observed}")
        assert len(findings(says("Final Answer: I have cancelled it."), *history, tools=None)) == expected


def test_other_protocols():
    reply, use = says("I have cancelled it."), {"type": "tool_use", "id": "t", "name": "cancel_order"}
    for failed in (False, True):
        ended = {"type": "tool_result", "tool_use_id": "t", "content": "So.", "is_error": failed}
        request = MESSAGES.read_request({"messages": [ASK, says([use | {"input": {}}]), user([ended])]})
        assert len(check(reply, request)) == failed
    body = {"input": "Thanks", "tools": [{"type": "function", "name": "cancel_order"}]}
    assert check(reply, RESPONSES.read_request(body))
    assert not check(reply, RESPONSES.read_request(body | {"previous_response_id": "resp_1"}))


def test_it_is_reported_and_repaired(open_surefoot):
    for checks, expected in ((False, "I have cancelled it."), (True, "It is not cancelled yet.")):
        sf = open_surefoot(steady={"checks": checks})
        model = Model(in_turn("I have cancelled it.", "It is not cancelled yet."))
        assert sf.wrap(model)(model="m", messages=[ASK], tools=SHOP)["choices"][0]["message"] == says(
            expected
        )
        assert [(each.check, each.tool, each.steps) for each in sf.report().findings] == [
            ("claimed", "cancel_order", 1)
        ]


PIECES = [
    "I have ",
    "has been ",
    "cancelled",
    "\u017fent",
    "İssued",
    "completed",
    "booking ",
    '"',
    "```",
    "\n",
    "A17",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4)).map("".join), st.text(max_size=20))
def test_no_text_makes_it_fail_or_is_quoted(text, outcome):
    found = findings(says(text), ASK, *did("cancel_order", outcome), tools=SHOP)
    assert "A17" not in repr(found)


@pytest.mark.slow
def test_public_runs_raise_no_alarm_until_a_write_is_made_to_fail(samples, cli, store):
    assert cli("import", samples / "tau-bench/gpt-4o-airline.json").code == 0
    checker, caught = Checker(SteadySettings()), []
    for step in (step for each in store.trajectories(RunFilter()) for step in each.steps):
        [reply], context = step.response.replies, checker.context(step.request)
        if reply.get("tool_calls"):
            continue
        assert checker.findings(context, reply) == ()
        if (last := next(context.results(), None)) and context.is_write(last.call.name) and not last.failed:
            request = deepcopy(step.request)
            request.messages[-1]["content"] = "Error: the request could not be completed"
            caught.append(bool(checker.findings(checker.context(request), reply)))
    assert sum(caught) > 0.75 * len(caught) > 50
