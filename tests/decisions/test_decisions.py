import json

import pytest

from surefoot.decisions.decision import read_decision
from tests.decisions.labelled import call


def read(text):
    return read_decision({"role": "assistant", "content": text})


@pytest.mark.parametrize(
    ("text", "kind", "tools", "description"),
    [
        ('Thought: go.\nAction: refund\nAction Input: {"n": 20}', "calls", ("refund",), "refund(n=20)"),
        ("Action: search\nAction Input: red shoes", "calls", ("search",), 'search("red shoes")'),
        ('Action: pay\nAction Input: {"n": 2', "calls", ("pay",), 'pay({"n": 2)'),
        ('[b(x=1), a("y")]', "calls", ("a", "b"), 'b(x=1); a("y")'),
        ("Thought: sure.\nFinal Answer: It is in the post.", "prose", (), "It is in the post."),
        ("Thought: sure.\nAction: Finish[Paris]", "label", (), "Paris"),
        ('{"action": "Final Answer", "action_input": "Paris"}', "label", (), "Paris"),
        ("Look:\n```py\nr = find('x')\nprint(r)\n```", "code", ("find",), "r = find('x')\nprint(r)"),
        ('So: {"reasoning": "It has links.", "spam": true}', "json", (), '{"spam": true}'),
        ('{"name": "Kim", "input": "x", "age": 4}', "json", (), '{"name": "Kim", "input": "x", "age": 4}'),
        ("<think>A?</think>Not A.\r\nAnswer: **B**", "label", (), "B"),
        ("The decision is final. You get $20.", "prose", (), "The decision is final. You get $20."),
        ("Action: we will call you tomorrow.", "prose", (), "Action: we will call you tomorrow."),
        ("It opened in 1889 [1].", "prose", (), "It opened in 1889 [1]."),
        ("Sorry, I can’t help with that.", "refusal", (), "Sorry, I can’t help with that."),
    ],
)
def test_reads_what_a_text_does(text, kind, tools, description):
    decision = read(text)
    assert (decision.kind, decision.tools, decision.describe()) == (kind, tools, description)


def test_narration_beside_a_native_call_is_dropped():
    reply = call("refund", {"order": "A1", "amount": 20}) | {"content": "Let me see."}
    assert read_decision(reply).describe() == 'refund(order="A1", amount=20)'


@pytest.mark.parametrize("content", [None, "", " \n", [], [{"type": "image"}], "<think>Unfinished", 7])
def test_a_reply_with_nothing_to_act_on_is_empty(content):
    assert read_decision({"content": content, "tool_calls": [], "reasoning_content": "Hmm."}) is None


def test_arguments_nested_too_deeply_are_kept_as_text():
    deep = "[" * 5000 + "]" * 5000
    decision = read_decision({"tool_calls": [{"function": {"name": "f", "arguments": deep}}]})
    assert decision.describe() == f"f({deep})"


def test_real_replies_are_read_as_calls_or_prose(samples):
    runs = json.loads((samples / "tau-bench" / "gpt-4o-airline.json").read_text())
    replies = [message for run in runs for message in run["traj"] if message["role"] == "assistant"]
    expected = ["calls" if reply.get("tool_calls") else "prose" for reply in replies]
    assert [read_decision(reply).kind for reply in replies] == expected
