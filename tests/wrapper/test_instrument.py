import litellm
import pytest
from litellm import acompletion, completion

from tests.upstream import Refuse, user

pytestmark = pytest.mark.slow


class Agent:
    ask = staticmethod(litellm.completion)


@pytest.fixture
def router(upstream):
    """Its first model always fails, and its fallback answers."""

    def script(body):
        if body["model"] == "down":
            raise Refuse(500)
        return "ok"

    upstream.script = script
    access = {"api_base": upstream.url, "api_key": "k"}
    models = [
        {"model_name": name, "litellm_params": {"model": f"openai/{name}", **access}}
        for name in ("down", "up")
    ]
    return litellm.Router(model_list=models, fallbacks=[{"down": ["up"]}], num_retries=1, retry_after=0)


async def test_names_imported_earlier_are_reached_until_undone(sf, upstream, recorded):
    original = litellm.completion
    with sf.instrument():
        completion(messages=[user("one")], **upstream.litellm)
        await acompletion(messages=[user("two")], **upstream.litellm)
        Agent().ask(messages=[user("three")], **upstream.litellm)
        sf.completion(messages=[user("four")], **upstream.litellm)
        kept = completion
    completion(messages=[user("undone")], **upstream.litellm)
    kept(messages=[user("undone")], **upstream.litellm)

    assert completion is litellm.completion is original
    said = [step.request.messages[0]["content"] for each in recorded(sf) for step in each.steps]
    assert said == ["one", "two", "three", "four"]


def test_instrumenting_twice_records_once(sf, upstream, recorded):
    original = litellm.completion
    sf.instrument()
    sf.instrument()
    litellm.completion(messages=[user("hi")], **upstream.litellm)
    assert [len(each.steps) for each in recorded(sf)] == [1]
    assert litellm.completion is original


@pytest.mark.parametrize("entrance", ["instrument", "wrap", "both"])
@pytest.mark.parametrize("style", ["sync", "async", "stream"])
async def test_a_routers_retries_and_fallbacks_are_one_step(
    sf, upstream, router, recorded, add_guideline, entrance, style
):
    add_guideline("Check the order.", "I want a refund")
    if entrance != "wrap":
        sf.instrument()
    call = router.acompletion if style == "async" else router.completion
    call = call if entrance == "instrument" else sf.wrap(call)

    reply = call(model="down", messages=[user("I want a refund")], stream=style == "stream")
    assert await reply if style == "async" else list(reply)

    assert [body["model"] for body in upstream.requests][-2:] == ["down", "up"]
    assert {str(body).count("Check the order.") for body in upstream.requests} == {1}
    [trajectory] = recorded(sf)
    assert [step.response.status for step in trajectory.steps] == ["ok"]


def test_litellms_own_fallbacks_are_one_step(sf, upstream, router, recorded, add_guideline):
    add_guideline("Check the order.", "I want a refund")
    sf.instrument()
    arguments = upstream.litellm | {"model": "openai/down", "fallbacks": ["openai/up"]}
    litellm.completion(messages=[user("I want a refund")], **arguments)

    assert {str(body).count("Check the order.") for body in upstream.requests} == {1}
    assert [len(each.steps) for each in recorded(sf)] == [1]


def test_a_routers_step_is_replayed_on_the_deployment_that_answered(sf, upstream, router, cli):
    sf.wrap(router.completion)(model="down", messages=[user("hi")])
    sf.close()
    assert cli("analyze", "--json").json["found"] == {"stable": 1}
    assert upstream.requests[-1]["model"] == "up"
