import asyncio
import copy
import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import litellm
import openai
import pydantic
import pytest

import surefoot
from surefoot.guidelines.retrieval import Library
from tests.upstream import Refuse, calls, says, system, user

pytestmark = pytest.mark.slow

TOOLS = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]


def test_a_step_keeps_all_that_replays_it(sf, upstream, recorded):
    upstream.script = lambda body: calls("refund", order="A1")
    messages = [system("Be kind."), user("Refund A1")]
    with sf.run(task="refund-17", tags={"level": "easy"}) as run:
        reply = sf.completion(messages=messages, tools=TOOLS, temperature=0.2, **upstream.litellm)
        messages[1]["content"] = "changed afterwards"
        run.outcome(passed=True, score=0.5, metrics={"turns": 1})

    assert isinstance(reply, litellm.ModelResponse)
    [trajectory] = recorded(sf)
    [step] = trajectory.steps
    assert (trajectory.run.task, trajectory.run.tags) == ("refund-17", ("level=easy",))
    assert trajectory.run.outcome.metrics == {"turns": 1.0}
    assert step.request.system == [system("Be kind.")]
    assert step.request.messages == [user("Refund A1")]
    assert (step.request.tools, step.request.params) == (TOOLS, {"temperature": 0.2})
    assert step.response.replies == [calls("refund", order="A1")]
    assert (step.response.usage.input, step.response.usage.output, step.response.cost) == (10, 2, None)
    assert step.route.options == {"api_base": upstream.url}
    assert step.seconds > 0


def test_cost_is_kept_where_the_price_is_known(sf, upstream, recorded):
    sf.completion(**upstream.litellm | {"model": "gpt-4o"}, messages=[user("hi")])
    assert recorded(sf)[0].steps[0].response.cost == pytest.approx(10 * 2.5e-6 + 2 * 1e-5)


def test_positional_arguments_and_message_objects(sf, upstream, recorded, add_guideline):
    add_guideline("Check the order.", "I want a refund")
    model, options = "openai/scripted", {"api_base": upstream.url, "api_key": "k"}
    messages = [user("I want a refund")]
    messages += [sf.completion(model, messages, **options).choices[0].message, user("and more")]
    sf.completion(model, messages, **options)

    [trajectory] = recorded(sf)
    assert len(trajectory.steps) == 2
    assert upstream.requests[1]["messages"][0] == upstream.requests[0]["messages"][0]
    assert "Check the order." in upstream.requests[1]["messages"][0]["content"]


def test_a_response_format_class_is_recorded_as_its_schema(sf, upstream, recorded):
    class Answer(pydantic.BaseModel):
        password: str

    sf.completion(messages=[user("hi")], response_format=Answer, **upstream.litellm)
    assert (
        recorded(sf)[0].steps[0].request.params["response_format"] == upstream.requests[0]["response_format"]
    )


def test_a_provider_error_reaches_the_agent_and_errors_the_run(sf, upstream, recorded):
    def refuse(body):
        raise Refuse(401, "Incorrect API key provided: test-key-1234")

    upstream.script = refuse
    with pytest.raises(litellm.AuthenticationError), sf.run(task="t"):
        sf.completion(messages=[user("hi")], **upstream.litellm)

    [trajectory] = recorded(sf)
    assert trajectory.run.passed is False
    assert trajectory.run.error.startswith("AuthenticationError")
    assert trajectory.steps[0].response.status == "error"


def test_credentials_reach_no_stored_file(sf, upstream, data, caplog):
    def refuse(body):
        raise Refuse(401, "bad key plain-secret-0001, header plain-secret-0002")

    arguments = upstream.litellm | {
        "api_key": "plain-secret-0001",
        "extra_headers": {"x-gateway": "plain-secret-0002"},
        "extra_body": {"auth_token": "plain-secret-0003"},
        "api_base": upstream.url.replace("//", "//me:plain-secret-0004@"),
        "aws_secret_access_key": "plain-secret-0005",
        "messages": [user("hi")],
    }
    sf.completion(**arguments)
    upstream.script = refuse
    with pytest.raises(litellm.AuthenticationError), sf.run():
        sf.completion(**arguments)
    sf.close()

    stored = b"".join(path.read_bytes() for path in data.iterdir())
    assert b"AuthenticationError" in stored
    assert b"plain-secret" not in stored
    assert "plain-secret" not in caplog.text


def test_the_agents_objects_are_never_changed(sf, upstream, add_guideline):
    add_guideline("Check the order.", "I want a refund")
    add_guideline("Be brief.", "I want a refund", "--placement", "step")
    marked = {"type": "text", "text": "Be kind.", "cache_control": {"type": "ephemeral"}}
    messages = [{"role": "system", "content": [marked]}, user("I want a refund")]
    before = copy.deepcopy(messages)
    seen = []
    sf.wrap(lambda **kwargs: seen.append(kwargs["messages"]))(model="m", messages=messages)

    assert messages == before
    [[instructions, question]] = seen
    assert instructions["content"][0] == marked
    assert "Check the order." in instructions["content"][1]["text"]
    assert question["content"].startswith("I want a refund")
    assert "Be brief." in question["content"]


def test_streams_keep_their_type_and_are_recorded(sf, upstream, recorded):
    upstream.script = lambda body: "Hello there"
    stream = sf.completion(messages=[user("hi")], stream=True, **upstream.litellm)

    assert isinstance(stream, litellm.CustomStreamWrapper)
    assert "".join(chunk.choices[0].delta.content or "" for chunk in stream) == "Hello there"
    response = recorded(sf)[0].steps[0].response
    assert (response.status, response.replies) == ("ok", [says("Hello there")])


async def test_async_streams(sf, upstream, recorded):
    upstream.script = lambda body: calls("refund", order="A1")
    async with sf.run(task="t"):
        stream = await sf.acompletion(messages=[user("hi")], stream=True, **upstream.litellm)
        assert [chunk async for chunk in stream]
    assert recorded(sf)[0].steps[0].response.replies == [calls("refund", order="A1")]


@pytest.mark.parametrize("leave", ["close", "drop"])
def test_a_stream_left_early_is_incomplete(sf, upstream, recorded, leave):
    upstream.script = lambda body: "Hello there, at some length"
    stream = sf.completion(messages=[user("hi")], stream=True, **upstream.litellm)
    next(stream)
    if leave == "close":
        stream.close()
    else:
        del stream
        gc.collect()
    assert recorded(sf)[0].steps[0].response.status == "incomplete"


def test_a_conversation_goes_on_from_a_stream_that_is_still_open(sf, upstream, recorded):
    upstream.script = lambda body: "Action: look. Observation: made up"
    stream = sf.completion(messages=[user("hi")], stream=True, **upstream.litellm)
    said = ""
    while "." not in said:
        said += next(stream).choices[0].delta.content or ""
    sf.completion(messages=[user("hi"), says(said), user("seen")], **upstream.litellm)
    stream.close()
    assert [len(trajectory.steps) for trajectory in recorded(sf)] == [2]


async def test_wrap_takes_sdk_methods_and_plain_generators(sf, upstream, recorded):
    client = openai.AsyncOpenAI(base_url=upstream.url, api_key="k")
    reply = await sf.wrap(client.chat.completions.create)(model="m", messages=[user("a")], seed=openai.omit)

    def chunks(model, messages):
        yield {"choices": [{"index": 0, "delta": {"content": "ok"}, "finish_reason": "stop"}]}

    stream = sf.wrap(chunks)("m", [user("b")])
    assert not hasattr(stream, "__aiter__")
    assert len(list(stream)) == 1
    assert reply.choices[0].message.content == "ok"
    assert [each.steps[0].response.replies for each in recorded(sf)] == [[says("ok")], [says("ok")]]


def test_arguments_that_cannot_be_read_go_through_untouched(sf):
    assert sf.wrap(lambda *args, **kwargs: (args, kwargs))(1, 2, 3, messages=4) == (
        (1, 2, 3),
        {"messages": 4},
    )


async def test_a_cancelled_call_is_incomplete(sf, recorded):
    async def hang(**_):
        await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(sf.wrap(hang)(model="m", messages=[user("hi")]), 0.05)
    assert recorded(sf)[0].steps[0].response.status == "incomplete"


def test_runs_on_threads_stay_apart(sf, upstream, recorded):
    together = threading.Barrier(5)

    def attempt(number):
        with sf.run(task=f"task-{number}"):
            together.wait()
            sf.completion(messages=[user(f"task-{number}")], **upstream.litellm)

    with ThreadPoolExecutor(5) as pool:
        list(pool.map(attempt, range(5)))
    found = {each.run.task: [step.request.messages for step in each.steps] for each in recorded(sf)}
    assert found == {f"task-{number}": [[user(f"task-{number}")]] for number in range(5)}


async def test_five_identical_conversations_at_once_are_five_runs(sf, upstream, recorded):
    async def converse():
        messages = [user("hi")]
        for _ in range(3):
            reply = await sf.acompletion(messages=messages, **upstream.litellm)
            messages += [reply.choices[0].message.model_dump(), user("go on")]

    await asyncio.gather(*(converse() for _ in range(5)))
    found = recorded(sf)
    assert [len(each.steps) for each in found] == [3] * 5
    assert len({each.run.task for each in found}) == 1


async def test_tasks_started_in_a_run_belong_to_it(sf, upstream, recorded):
    async with sf.run(task="t"):
        await asyncio.gather(
            *(sf.acompletion(messages=[user(f"part {n}")], **upstream.litellm) for n in range(3))
        )
    assert [len(each.steps) for each in recorded(sf)] == [3]


def test_the_latest_outcome_stands_from_any_process(sf, open_surefoot, recorded):
    with sf.run(task="t") as run:
        run.outcome(passed=True)
    open_surefoot().outcome(run.id, passed=False, note="charged back")
    outcome = recorded(sf)[0].run.outcome
    assert (outcome.passed, outcome.note) == (False, "charged back")


def test_an_exception_after_a_pass_still_fails_the_run(sf, recorded):
    def attempt():
        with sf.run(task="t") as run:
            run.outcome(passed=True)
            raise KeyError("late")

    with pytest.raises(KeyError):
        attempt()
    assert recorded(sf)[0].run.passed is False


@pytest.mark.parametrize("passed", ["false", None, float("nan")])
def test_a_doubtful_verdict_leaves_the_run_ungraded(sf, recorded, caplog, passed):
    with sf.run() as run:
        run.outcome(passed)
    with pytest.raises(surefoot.InputError, match="True or False"):
        sf.outcome(run.id, passed)
    assert [each.run.passed for each in recorded(sf)] == [None]
    assert "must be True or False" in caplog.text


def test_a_number_that_is_not_finite_costs_only_itself(sf, recorded, caplog):
    with sf.run() as run:
        run.outcome(True, score=float("nan"), metrics={"f1": 0.5, "ratio": float("inf"), "size": None})
    [outcome] = (each.run.outcome for each in recorded(sf))
    assert (outcome.passed, outcome.score, outcome.metrics) == (True, None, {"f1": 0.5})
    assert "must be a finite number" in caplog.text
    assert sf._pipeline.counters.snapshot()["dropped", "unusable_outcome"] == 3


def test_an_outcome_for_an_unknown_run_is_refused(sf, monkeypatch):
    monkeypatch.setattr("surefoot.pipeline.core._ARRIVAL_SECONDS", 0)
    with pytest.raises(surefoot.InputError, match="no run with id 'typo'"):
        sf.outcome("typo", passed=True)


def test_a_script_that_exits_at_once_has_its_step_and_outcome_on_disk(upstream, recorded):
    script = f"""
import asyncio, surefoot
sf = surefoot.Surefoot()
async def main():
    async with sf.run(task="t") as run:
        await sf.acompletion(messages=[{user("hi")}], **{upstream.litellm})
        run.outcome(passed=True)
asyncio.run(main())
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    [trajectory] = recorded()
    assert (trajectory.run.passed, len(trajectory.steps)) == (True, 1)


def test_forked_workers_write_their_own_runs(recorded):
    script = """
import multiprocessing, surefoot
sf = surefoot.Surefoot()
def attempt():
    with sf.run(task="t"):
        pass
attempt()
workers = [multiprocessing.get_context("fork").Process(target=attempt) for _ in range(3)]
for worker in workers: worker.start()
for worker in workers: worker.join()
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert [each.run.ended_at is not None for each in recorded()] == [True] * 4


def test_crashes_in_a_pool_are_not_lost(recorded):
    script = """
import contextlib, multiprocessing, surefoot
sf = surefoot.Surefoot()
def attempt(number):
    with contextlib.suppress(KeyError), sf.run(task="t"):
        raise KeyError(number)
with multiprocessing.get_context("fork").Pool(2) as pool:
    pool.map(attempt, range(6))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
    assert [each.run.passed for each in recorded()] == [False] * 6


def test_a_routers_key_is_removed_from_its_errors(sf, upstream, recorded):
    def refuse(body):
        raise Refuse(401, "bad key routerkey12345")

    upstream.script = refuse
    access = {"model": "openai/m", "api_base": upstream.url, "api_key": "routerkey12345"}
    router = litellm.Router(model_list=[{"model_name": "m", "litellm_params": access}], num_retries=0)
    with pytest.raises(litellm.AuthenticationError), sf.run():
        sf.wrap(router.completion)(model="m", messages=[user("hi")])
    stored = str(recorded(sf))
    assert "bad key" in stored
    assert "routerkey" not in stored


def test_streams_left_on_purpose_are_no_retries(sf, upstream, recorded):
    upstream.script = lambda body: "Hello there, at some length"
    for _ in range(3):
        with sf.completion(messages=[user("hi")], stream=True, **upstream.litellm) as stream:
            next(chunk for chunk in stream if chunk.choices[0].delta.content)
    assert len(recorded(sf)) == 3


async def test_waiting_for_guidelines_leaves_the_loop_and_its_executor_free(
    sf, upstream, add_guideline, monkeypatch
):
    add_guideline("Be brief.", "hello")
    release = threading.Event()
    monkeypatch.setattr(Library, "select", lambda *_: release.wait(60) and [])
    create = sf.wrap(openai.AsyncOpenAI(base_url=upstream.url, api_key="k").chat.completions.create)
    waiting = [asyncio.ensure_future(create(model="m", messages=[user("hello")])) for _ in range(40)]
    await asyncio.sleep(0)
    await asyncio.wait_for(asyncio.to_thread(release.set), 30)
    assert len(await asyncio.gather(*waiting)) == 40


def test_a_function_that_changes_its_arguments_spoils_no_record(open_surefoot, add_guideline, recorded):
    add_guideline("Be brief.", "hello")

    def vandal(messages, tools, **_):
        messages[0]["content"][0]["text"] += "!"
        tools[0]["function"]["name"] += "!"
        return {"choices": [{"message": says("ok"), "finish_reason": "stop"}]}

    sf = open_surefoot(probe={"rate": 1})
    sent = {"messages": [system([{"type": "text", "text": "Be kind."}]), user("hello")], "tools": TOOLS}
    for _ in range(2):
        sf.wrap(vandal)(model="m", **copy.deepcopy(sent))
        sf.close()
    requests = [each.steps[0].request for each in recorded()]
    assert [{"messages": r.system + r.messages, "tools": r.tools} for r in requests] == [sent] * 2
