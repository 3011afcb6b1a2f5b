import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surefoot.protocols import PROTOCOLS
from surefoot.protocols.history import History
from surefoot.records import INHERITED, Injection, Request, Response, Run, Step
from surefoot.reports.transcript import new_turns, prompt_of, step_lines
from surefoot.text import shorten_among
from tests.reports.runs import call
from tests.upstream import calls


def user(text):
    return {"role": "user", "content": text}


def said(text):
    return {"role": "assistant", "content": text}


def step(messages, reply, *injections, **params):
    request = Request("responses" if params else "chat", "m", messages=messages, params=params)
    response = Response(replies=[reply]) if reply else Response("error")
    return Step("r", request, response, injections=injections)


def lines(*steps):
    return [f"{label}: {text}" for turns in new_turns(steps) for label, text in step_lines(turns)]


@pytest.mark.parametrize("link", ["previous_response_id", "conversation"])
def test_a_chain_shows_a_turn_that_repeats_but_not_a_retry(link):
    note = Injection("Check.", ("g",), 0)
    kept = Injection("Check.", ("g",), INHERITED)
    assert lines(
        step([user("yes")], said("Sure?"), note, **{link: "a"}),
        step([user("yes")], None, kept, **{link: "b"}),
        step([user("yes")], said("Done."), kept, **{link: "b"}),
    ) == ["user: yes", "injected after message 1 (g): Check.", "reply: Sure?", "user: yes", "reply: Done."]


@given(st.lists(st.sampled_from(["yes", "no"]), min_size=1, max_size=6), st.integers(1, 5), st.booleans())
def test_each_turn_is_shown_once_however_the_history_is_trimmed(words, window, clock):
    history, steps, expected = [], [], []
    for number, word in enumerate(words):
        history.append(user(word))
        system = {"role": "system", "content": f"It is {number * clock}."}
        sent = history[-2 * window - 1 :]
        pinned = [Injection("Check.", ("g",), at + 1) for at, it in enumerate(sent) if it is history[0]]
        steps.append(step([system, *sent], said(f"reply {number}"), *pinned))
        history.append(said(f"reply {number}"))
        expected += [f"system: It is {number * clock}."] * (clock or not number) + [f"user: {word}"]
        expected += ["injected after message 2 (g): Check."] * (not number) + [f"reply: reply {number}"]
    assert lines(*steps) == expected


def test_parallel_results_name_their_calls():
    calls = [call("get", id=name)["tool_calls"][0] | {"id": name} for name in "ab"]
    reply = {"role": "assistant", "tool_calls": calls}
    results = [{"type": "function_call_output", "call_id": name, "output": name.upper()} for name in "ba"]
    shown = lines(step([user("Both")], reply), step(results, said("Done."), previous_response_id="x"))
    assert [line.replace('": "', '":"') for line in shown[2:4]] == [
        'result of get({"id":"b"}): B',
        'result of get({"id":"a"}): A',
    ]


ASKED = {"query": "fares"}
BY_LITELLM = call("web_search", **ASKED)["tool_calls"][0] | {"id": "srvtoolu_1"}


@pytest.mark.parametrize(
    ("protocol", "body"),
    [
        ("responses", {"output": [{"type": "web_search_call", "action": ASKED}]}),
        (
            "responses",
            {"output": [{"type": "mcp_call", "name": "web_search", "arguments": json.dumps(ASKED)}]},
        ),
        ("messages", {"content": [{"type": "server_tool_use", "name": "web_search", "input": ASKED}]}),
        ("chat", {"choices": [{"message": {"role": "assistant", "tool_calls": [BY_LITELLM]}}]}),
    ],
)
def test_calls_that_the_provider_ran_are_shown_and_are_not_the_agents(protocol, body):
    [reply] = PROTOCOLS[protocol].read_response(body).replies
    assert (
        lines(step([], reply))[0].replace('": "', '":"')
        == 'run by the provider: web_search({"query":"fares"})'
    )
    assert "tool_calls" not in reply


@pytest.mark.parametrize("link", [{"previous_response_id": "resp_1"}, {"conversation": "c"}])
def test_a_stored_chained_result_knows_its_tool(store, link):
    first = step([user("Refund 7")], call("get_order", id=7))
    second = step(
        [{"type": "function_call_output", "call_id": "c", "output": "paid"}], call("refund"), **link
    )
    first.response.id, first.started_at = "resp_1", 1
    store.save([Run("r"), first, second])
    history = History(store.steps.get([second.id])[0].request)
    assert (history.cue, history.situation) == ("tool:get_order", "get_order returned: paid")


@given(
    st.sets(st.tuples(st.sampled_from(["", "a", "b"]), st.sampled_from(["", "1", "22"]))), st.integers(12, 60)
)
def test_long_texts_are_cut_where_they_are_alike(parts, width):
    texts = [f"{'x' * 70}{middle}{'y' * 70}{end}" for middle, end in parts]
    short = {shorten_among(text, texts, width) for text in texts}
    assert len(short) == len(texts)
    assert all(len(each) <= width + 4 for each in short)


@pytest.mark.parametrize(
    ("later", "request_shown", "context"),
    [
        ([], "Return it.", ()),
        ([said("Sure?"), user("Yes")], "Return it.", (("Agent", "Sure?"), ("User", "Yes"))),
        ([said("Sure?"), user("No, leave it")], "No, leave it", (("The agent had said", "Sure?"),)),
        (
            [calls("get_order", id=1), {"role": "tool", "tool_call_id": "call_1", "content": "Lost"}],
            "Return it.",
            (("get_order returned", "Lost"),),
        ),
    ],
)
def test_a_prompt_keeps_its_speakers_apart(later, request_shown, context):
    request = Request("chat", "m", messages=[user("Return it."), *later])
    assert prompt_of(Step("r", request, Response())) == (request_shown, context)
