"""`litellm.responses` through the wrapper, against the same provider as the proxy."""

import litellm
import pytest

from surefoot.records import Guideline, Situation
from tests.server.provider import Use
from tests.upstream import Refuse, system, user

pytestmark = pytest.mark.slow


@pytest.fixture
def options(provider):
    return {"model": "openai/gpt-4o", "api_base": provider.url, "api_key": "test-key-1234", "num_retries": 0}


def final(reply, stream):
    """An agent stops reading at the last event, and may keep the stream open."""
    return next(event.response for event in reply if event.type == "response.completed") if stream else reply


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("leading", [False, True])
@pytest.mark.parametrize("entrance", ["method", "wrap", "instrument"])
def test_a_chain_is_one_guided_run(sf, provider, options, recorded, add_guideline, entrance, leading, stream):
    rule = add_guideline("Check the order.", "I want a refund")
    provider.strict = True
    if entrance == "instrument":
        sf.instrument()
    call = {"method": sf.responses, "wrap": sf.wrap(litellm.responses), "instrument": litellm.responses}
    options |= {"stream": stream} | ({} if leading else {"instructions": "Be kind."})
    opening = [system("Be kind."), user("I want a refund")] if leading else "I want a refund"
    held = [call[entrance](input=opening, **options)]
    for text in ("Order 17", "Thanks"):
        previous = final(held[-1], stream).id
        held.append(call[entrance](input=text, previous_response_id=previous, **options))
    assert final(held[-1], stream).output_text == "reply 3"
    held.clear()

    assert [prompt.count("Check the order.") for prompt in provider.prompts] == [1, 1, 1]
    assert opening in ("I want a refund", [system("Be kind."), user("I want a refund")])
    [trajectory] = recorded(sf)
    assert [(step.response.status, step.guidelines) for step in trajectory.steps] == [("ok", [rule])] * 3
    assert trajectory.steps[0].response.usage.input == 10


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("entrance", ["method", "instrument"])
async def test_async_calls_are_recorded(sf, provider, options, recorded, entrance, stream):
    provider.script = lambda seen: Use("refund", {"order": "A1"})
    if entrance == "instrument":
        sf.instrument()
    call = sf.aresponses if entrance == "method" else litellm.aresponses
    async with sf.run(task="t"):
        reply = await call("Refund A1", stream=stream, **options)
        reply = [event async for event in reply][-1].response if stream else reply
    assert reply.output[0].name == "refund"
    [step] = recorded(sf)[0].steps
    assert (step.request.protocol, step.request.messages) == ("responses", [user("Refund A1")])
    assert step.response.replies[0]["tool_calls"][0]["function"]["arguments"] == '{"order": "A1"}'
    assert step.response.cost == pytest.approx(10 * 2.5e-6 + 2 * 1e-5)


def test_a_probe_sends_the_same_prompt_and_stores_nothing(
    open_surefoot, provider, options, recorded, add_guideline
):
    add_guideline("Check the order.", "I want a refund")
    provider.script = lambda seen: Use("refund", {"order": "A1"})
    sf = open_surefoot(probe={"rate": 1, "samples": 3})
    sf.responses(input=[system("Be kind."), user("I want a refund")], **options)
    assert recorded(sf)[0].steps[0].probe.agreement == 1
    assert [seen.body.get("store") for seen in provider.seen] == [None, False, False, False]
    assert len(set(provider.prompts)) == 1
    assert "Check the order." in provider.prompts[0]


def test_a_chained_result_gets_only_its_own_tools_guideline(open_surefoot, provider, options, store):
    applies = [Situation("get_order returned: paid")]
    fields = {"status": "active", "verified": True, "placement": "step", "cue": "tool:get_order"}
    store.guidelines.save(Guideline("Check the date.", applies, **fields))
    sf = open_surefoot()
    for tool in ("get_order", "get_invoice"):
        provider.script = lambda seen, tool=tool: Use(tool, {})
        first = sf.responses(input="Refund A1", **options)
        result = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": "paid"}
        sf.responses(input=[result], previous_response_id=first.id, **options)
    assert ["Check the date." in prompt for prompt in provider.prompts] == [False, True, False, False]


def test_a_call_bridged_to_chat_is_one_step(sf, provider, options, recorded):
    sf.instrument()
    bridged = options | {"model": "anthropic/claude-sonnet-4-5", "api_base": provider.origin}
    assert litellm.responses(input="hi", **bridged).output_text == "reply 1"
    assert [step.request.protocol for run in recorded(sf) for step in run.steps] == ["responses"]


def test_an_error_reaches_the_agent(sf, provider, options, recorded):
    def refuse(seen):
        raise Refuse(400, "No such model")

    provider.script = refuse
    with pytest.raises(litellm.BadRequestError):
        sf.responses(input="hi", **options)
    assert "No such model" in recorded(sf)[0].steps[0].response.error
