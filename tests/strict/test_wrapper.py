"""The wrapper around OpenAI's SDK and LiteLLM, in front of providers that refuse what real ones do."""

import gzip
import itertools
import json

import openai
import pytest

from tests import strict
from tests.server.provider import EVENTS
from tests.strict import Raw, Refuse, Use
from tests.strict.base import tokens
from tests.upstream import system, user

WISH, TIP = "I want a refund", "Check the order."
ASK = {"model": "gpt-4o", "messages": [user(WISH)]}
VIEWS = ("with_raw_response", "with_streaming_response")


def client_of(mock, kind=openai.OpenAI):
    return kind(base_url=mock.url, api_key=mock.key, max_retries=0)


def text_of(reply):
    if hasattr(reply, "choices"):
        return reply.choices[0].message.content
    return "".join(chunk.choices[0].delta.content or "" for chunk in reply)


def viewed(sf, resource, view, how):
    if how == "wrapped":
        return sf.wrap(getattr(resource, view).create)
    resource.create = sf.wrap(resource.create)  # as under a framework that holds the client
    return getattr(resource, view).create


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("how", ["wrapped", "patched"])
@pytest.mark.parametrize("view", VIEWS)
def test_a_raw_response_is_recorded_and_probed(open_surefoot, gpt, recorded, view, how, stream):
    gpt.script = lambda seen: "Yes, of course"
    sf = open_surefoot(probe={"rate": 1, "samples": 2})
    made = viewed(sf, client_of(gpt).chat.completions, view, how)(**ASK, stream=stream)
    if view == "with_raw_response":
        assert (made.status_code, text_of(made.parse())) == (200, "Yes, of course")
    else:
        with made as raw:
            assert (raw.status_code, text_of(raw.parse())) == (200, "Yes, of course")
    [[step]] = [run.steps for run in recorded(sf)]
    assert (step.response.status, step.response.replies[0]["content"]) == ("ok", "Yes, of course")
    assert (step.probe.agreement, bool(step.response.cost), gpt.refused) == (1, not stream, [])


@pytest.mark.parametrize("steady", [False, True])
@pytest.mark.parametrize("view", VIEWS)
async def test_an_async_raw_stream_is_guided_and_steadied(
    open_surefoot, gpt, recorded, add_guideline, view, steady
):
    add_guideline(TIP, WISH)
    names = itertools.chain(["no_such"], itertools.repeat("refund"))
    gpt.script = lambda seen: Use(next(names), {})
    sf = open_surefoot(steady={"checks": steady})
    create = viewed(sf, client_of(gpt, openai.AsyncOpenAI).responses, view, "wrapped")
    made = create(model="gpt-4o", input=WISH, tools=[{"type": "function", "name": "refund"}], stream=True)
    if view == "with_raw_response":
        events = [event.to_json() async for event in (await made).parse()]
    else:
        async with made as raw:
            events = [line async for line in raw.iter_lines()]
    expected = "refund" if steady else "no_such"
    [[step]] = [run.steps for run in recorded(sf)]
    assert (f'"{expected}"' in "".join(events), TIP in gpt.prompts[-1]) == (True, True)
    assert step.response.replies[0]["tool_calls"][0]["function"]["name"] == expected


@pytest.mark.parametrize("steady", [False, True])
def test_a_raw_body_may_be_compressed_broken_or_left_unread(open_surefoot, gpt, recorded, steady):
    sf = open_surefoot(steady={"checks": steady})
    create = sf.wrap(client_of(gpt).chat.completions.with_streaming_response.create)
    whole = json.dumps({"choices": [{"message": {"content": "Yes"}, "finish_reason": "stop"}]}).encode()
    gpt.script = lambda seen: Raw([gzip.compress(whole)], 200, {"content-encoding": "gzip"})
    with create(**ASK) as raw:
        assert raw.read() == whole
    with create(**ASK):
        pass
    gpt.script = lambda seen: Raw([b'data: {"choices":[{"delta":{"content":"Y"}}]}\n\n', None], 200, EVENTS)
    with create(**ASK, stream=True) as raw, pytest.raises(Exception, match="closed connection"):
        raw.read()
    statuses = [step.response.status for run in recorded(sf) for step in run.steps]
    assert statuses == ["ok", "incomplete", "error"]


@pytest.fixture(params=["sdk", pytest.param("litellm", marks=pytest.mark.slow)])
def streamed(request, sf):
    """Makes a function that streams a reply from a mock, and gives its chunks."""

    def to(mock, model="gpt-4o"):
        if request.param == "sdk":
            create, route = sf.wrap(client_of(mock).chat.completions.create), {"model": model}
        else:
            create, route = sf.completion, {"model": f"openai/{model}", "api_base": mock.url}
            route["api_key"] = mock.key
        return lambda **more: list(create(**ASK | route | more, stream=True))

    return to


def test_a_stream_has_true_usage_which_the_agent_sees_only_if_it_asks(sf, gpt, streamed, recorded):
    assert all(chunk.choices and not getattr(chunk, "usage", None) for chunk in streamed(gpt)())
    assert streamed(gpt)(stream_options={"include_usage": True})[-1].usage.completion_tokens == 7
    responses = [run.steps[0].response for run in recorded(sf)]
    assert [(each.usage.input, each.usage.output) for each in responses] == [(tokens(ASK["messages"]), 7)] * 2


def test_a_server_that_refuses_to_count_is_asked_once(sf, gpt, streamed, recorded):
    def answer(seen):
        if "stream_options" in seen.body:
            raise Refuse(422, "Extra inputs are not permitted: stream_options")
        return "Yes"

    gpt.script, stream = answer, streamed(gpt)
    assert [text_of(stream()), text_of(stream()), len(gpt.seen)] == ["Yes", "Yes", 3]
    assert [step.response.status for run in recorded(sf) for step in run.steps] == ["ok", "ok"]


def test_usage_that_a_provider_sends_unasked_still_reaches_the_agent(sf):
    with strict.OpenRouter() as router:
        create = sf.wrap(client_of(router).chat.completions.create)
        assert list(create(**ASK | {"model": "openai/gpt-4o"}, stream=True))[-1].usage.completion_tokens == 7


def test_parallel_calls_with_one_index_and_no_id_stay_apart(sf, ollama, streamed, recorded):
    cities = [{"city": "Oslo"}, {"city": "Lima"}]
    ollama.call_ids, ollama.script = False, lambda seen: [Use("weather", each) for each in cities]
    streamed(ollama, "llama3.2")()
    calls = recorded(sf)[0].steps[0].response.replies[0]["tool_calls"]
    assert [json.loads(call["function"]["arguments"]) for call in calls] == cities


def test_a_guideline_leaves_a_modelfiles_system_message_in_force(sf, ollama, add_guideline):
    add_guideline(TIP, WISH)
    create = sf.wrap(client_of(ollama).chat.completions.create)
    said = create(model="pirate", messages=[user(WISH)]).choices[0].message
    create(model="pirate", messages=[user(WISH), said, user("Thanks")])
    first, second = map(json.loads, ollama.prompts)
    assert (first[0], TIP in first[1]["content"], second[:2]) == (system("You are a pirate."), True, first)
