import asyncio
import functools
import itertools
import threading

import litellm
import openai
import pytest

from surefoot.store import RunFilter
from tests.scripted import Model, asker
from tests.upstream import Refuse, calls, user

pytestmark = pytest.mark.slow

ALWAYS = {"rate": 1}


def in_turn(*replies):
    """The first reply is the agent's; the others go to samples, over and over."""
    script = itertools.chain(replies[:1], itertools.cycle(replies[1:]))

    def answer(body):
        reply = next(script)
        if isinstance(reply, Exception):
            raise reply
        return reply

    return answer


@pytest.fixture
def probe(open_surefoot, upstream, recorded):
    """Makes one live call, and returns its probe."""

    def call(**arguments):
        sf = open_surefoot(probe=ALWAYS)
        sf.completion(messages=[user("hi")], **upstream.litellm | arguments)
        [step] = recorded(sf)[-1].steps
        return step.probe

    return call


def test_a_live_step_is_resampled_with_its_own_parameters(probe, upstream, store):
    upstream.script = in_turn("ok", calls("refund"), calls("escalate"))
    found = probe(temperature=0, seed=7, top_p=0.9)

    assert (found.agreement, found.shape, found.temperature) == (0.6, "split", 0.5)
    asked, resampled = upstream.requests
    assert resampled == {name: value for name, value in asked.items() if name != "seed"} | {
        "temperature": 0.5,
        "n": 5,
    }
    assert upstream.headers[1]["authorization"] == "Bearer test-key-1234"
    assert {purpose: spent.calls for purpose, spent in store.ledger.by_purpose().items()} == {"probe": 5}


def test_a_higher_temperature_is_kept(probe):
    assert probe(temperature=1.2).temperature == 1.2


def test_a_route_that_ignores_n_is_topped_up(probe, upstream):
    upstream.honours_n = False
    assert len(probe().samples) == 5
    assert [body.get("n") for body in upstream.requests] == [None, 5, None, None, None, None]


def test_a_route_that_refuses_n_and_another_temperature(probe, upstream):
    def strict(body):
        if "n" in body or body["temperature"] != 0:
            raise Refuse(400)
        return "ok"

    upstream.script = strict
    found = probe(temperature=0)
    assert (len(found.samples), found.temperature, found.discarded) == (5, 0, {})


def test_empty_cut_off_and_failed_samples_are_not_votes(probe, upstream):
    upstream.honours_n = False
    upstream.script = in_turn("ok", "yes", "", ("ye", "length"), Refuse(500), "no")
    found = probe()
    assert found.discarded == {"empty": 1, "cut_off": 1, "failed": 1}
    assert (found.agreement, found.shape) == (0.5, "split")


def test_one_usable_sample_says_nothing(probe, upstream):
    upstream.script = in_turn("ok", "yes", "", "", "", "")
    found = probe()
    assert (found.agreement, found.shape) == (None, "unknown")


def test_the_hosts_cache_and_retries_are_left_alone(probe, upstream, monkeypatch):
    monkeypatch.setattr(litellm, "cache", litellm.Cache())
    monkeypatch.setattr(litellm, "num_retries", 1)
    upstream.script = in_turn("first", "yes", "no")
    assert probe(caching=True).shape == "split"
    again = litellm.completion(messages=[user("hi")], caching=True, **upstream.litellm)
    assert (again.choices[0].message.content, litellm.num_retries) == ("first", 1)


def test_a_gateways_replays_are_not_votes(open_surefoot, recorded):
    cached = Model()(messages=[]) | {"id": "chatcmpl-cached"}
    sf = open_surefoot(probe=ALWAYS)
    asker(sf, lambda **_: cached)(user("hi"))
    found = recorded(sf)[0].steps[0].probe
    assert (found.shape, found.discarded) == ("unknown", {"replayed": 5})


def test_a_server_that_gives_every_reply_one_id_is_no_cache(open_surefoot, recorded):
    model = Model(in_turn("yes", "yes", "no"))
    sf = open_surefoot(probe=ALWAYS)
    asker(sf, lambda **arguments: model(**arguments) | {"id": "fixed"})(user("hi"))
    assert recorded(sf)[0].steps[0].probe.agreement == 0.6


def test_a_request_that_acts_at_the_provider_is_not_resampled(probe, upstream):
    found = probe(extra_body={"web_search_options": {}})
    assert "web_search_options" in found.skipped
    assert len(upstream.requests) == 1


def test_a_probe_repeats_the_injected_text_and_is_no_step(open_surefoot, upstream, add_guideline, recorded):
    add_guideline("Be brief.", "hello there")
    sf = open_surefoot(probe=ALWAYS)
    sf.instrument()
    list(litellm.completion(messages=[user("hello there")], stream=True, **upstream.litellm))
    assert [len(each.steps) for each in recorded(sf)] == [1]
    asked, resampled = upstream.requests
    assert resampled["messages"] == asked["messages"]
    assert not resampled.get("stream")


def test_an_async_call_is_probed_after_its_loop_has_closed(open_surefoot, upstream, recorded):
    sf = open_surefoot(probe=ALWAYS)
    asyncio.run(sf.acompletion(messages=[user("hi")], **upstream.litellm))
    assert recorded(sf)[0].steps[0].probe.shape == "stable"


def test_the_daily_budget_survives_a_restart(open_surefoot, recorded):
    model = Model()
    for _ in range(3):
        with open_surefoot(probe={"rate": 1, "daily_calls": 20}) as sf:
            asker(sf, model)(user("hi"))
    assert [each.steps[0].probe is not None for each in recorded()] == [True, True, False]
    assert len(model.seen) == 3 + 10


def test_slow_probes_never_hold_up_the_agent_and_their_queue_is_bounded(open_surefoot, recorded, caplog):
    release, agent = threading.Event(), threading.current_thread()
    model = Model(lambda messages: "ok" if threading.current_thread() is agent or release.wait() else "")
    sf = open_surefoot(probe={"rate": 1, "concurrency": 2, "queue": 3})
    for number in range(10):
        asker(sf, model)(user(f"task {number}"))
    release.set()
    assert sum(each.steps[0].probe is not None for each in recorded(sf)) == 5
    assert "queue_full" in caplog.text


def test_probes_pause_after_a_rate_limit(open_surefoot, upstream):
    upstream.script = in_turn("ok", Refuse(429), "ok")
    sf = open_surefoot(probe=ALWAYS)
    for _ in range(2):
        sf.completion(messages=[user("hi")], **upstream.litellm)
        sf.close()
    assert len(upstream.requests) == 3


def test_a_probe_goes_straight_to_the_deployment_that_answered(open_surefoot, upstream, recorded):
    upstream.script = in_turn("ok", Refuse(429))
    access = {"api_base": upstream.url, "api_key": "k"}
    models = [{"model_name": name, "litellm_params": {"model": f"openai/{name}", **access}} for name in "ab"]
    router = litellm.Router(model_list=models, fallbacks=[{"a": ["b"]}], allowed_fails=0)
    sf = open_surefoot(probe=ALWAYS)
    sf.wrap(router.completion)(model="a", messages=[user("hi")])
    assert recorded(sf)[0].steps[0].probe.discarded == {"failed": 5}

    upstream.script = lambda body: "ok"
    router.completion(model="a", messages=[user("hi")])
    assert [body["model"] for body in upstream.requests] == ["a", "a", "a"]


async def test_closing_on_the_loop_that_a_probe_needs(open_surefoot, recorded):
    model = Model()

    async def complete(**arguments):
        await asyncio.sleep(0)
        return model(**arguments)

    with open_surefoot(probe=ALWAYS) as sf:
        await sf.wrap(complete)(model="m", messages=[user("hi")])
    assert recorded()[0].steps[0].probe.shape == "stable"


def test_samples_that_may_have_been_billed_are_counted(probe, upstream, store):
    upstream.script = in_turn("ok", Refuse(504))
    assert probe().discarded == {"failed": 5}
    assert (len(upstream.requests), store.ledger.today().calls) == (2, 5)


def test_a_budget_of_no_money_allows_no_call(open_surefoot, recorded):
    sf = open_surefoot(probe={"rate": 1, "daily_cost": 0})
    asker(sf, Model())(user("hi"))
    assert recorded(sf)[0].steps[0].probe is None


class TestAnalyze:
    @pytest.mark.parametrize("way", ["sdk", "partial", "client", "lambda"])
    def test_a_step_is_replayed_where_it_went(self, sf, upstream, cli, monkeypatch, way):
        client = openai.OpenAI(base_url=upstream.url, api_key="k")
        access = {"model": "gpt-4o", "api_base": upstream.url, "api_key": "k"}
        function, arguments = {
            "sdk": (client.chat.completions.create, {"model": "org/private"}),
            "partial": (functools.partial(litellm.completion, **access), {}),
            "client": (litellm.completion, {"model": "gpt-4o", "client": client}),
            "lambda": (lambda **given: litellm.completion(**access | given), {"model": "gpt-4o"}),
        }[way]
        sf.wrap(function)(messages=[user("hi")], **arguments)
        sf.close()
        monkeypatch.setenv("OPENAI_BASE_URL", upstream.url + "/elsewhere")
        monkeypatch.setenv("OPENAI_API_KEY", "meant-for-openai")
        assert cli("analyze", "--json").json["found"] == {"stable": 1}
        assert upstream.requests[1]["model"] == upstream.requests[0]["model"]
        assert "meant-for-openai" not in str(upstream.headers)

    def test_a_model_that_is_gone_does_not_block_the_others(self, sf, upstream, cli, monkeypatch, recorded):
        def script(body):
            if body["model"] == "gone":
                raise Refuse(404, "no such model")
            return "ok"

        for model in ["gone"] * 8 + ["", "alive"]:
            sf.wrap(Model())(model=model, messages=[user("hi")])
        sf.close()
        upstream.script = script
        monkeypatch.setenv("SUREFOOT_UPSTREAM", upstream.url)
        result = cli("analyze")
        assert (result.code, "no such model" in result.err, "names no model" in result.err) == (2, True, True)
        assert recorded()[-1].steps[0].probe.shape == "stable"

    @pytest.fixture
    def long_run(self, sf, upstream, monkeypatch):
        monkeypatch.setenv("SUREFOOT_UPSTREAM", upstream.url)
        messages = [user("start")]
        with sf.run(task="long", id="long"):
            for turn in range(60):
                messages += [asker(sf, Model())(*messages), user(f"this is turn number {turn}")]
        sf.close()
        flips = itertools.cycle([calls("refund", amount=100), calls("refund", amount=1000)])
        upstream.script = lambda body: next(flips) if len(body["messages"]) == 119 else "ok"

    def test_it_estimates_first_and_ends_with_the_least_stable_steps(self, long_run, cli, upstream):
        assert "60 steps to probe: 300 calls" in cli("analyze", "--dry-run").err
        assert not upstream.requests
        result = cli("analyze")
        assert "Probing: 60/60" in result.err
        for part in (
            "59 stable",
            "1 split",
            "step 60",
            "60%",
            "3× refund(amount=100)",
            "2× refund(amount=1000)",
        ):
            assert part in result.out

    def test_it_resumes_without_repeating(self, long_run, cli, upstream):
        assert cli("analyze", "--max-calls", 100, "--json").json["left"] == 40
        assert cli("analyze", "--json").json["left"] == 0
        assert sorted(len(body["messages"]) for body in upstream.requests) == list(range(1, 120, 2))

    def test_a_failing_model_stops_it_early_and_loses_no_step(self, long_run, cli, upstream, store):
        upstream.script = in_turn(Refuse(401, "bad key"), Refuse(401, "bad key"))
        result = cli("analyze")
        assert (result.code, "bad key" in result.err) == (2, True)
        assert len(upstream.requests) < 10
        assert len(store.steps.unprobed(RunFilter())) == 60

    def test_an_unknown_run_is_named(self, cli):
        assert "no run with id 'nope'" in cli("analyze", "--run", "nope").err

    def test_the_environments_key_is_not_sent_to_a_callers_own_address(self, sf, upstream, cli, monkeypatch):
        sf.completion(messages=[user("hi")], **upstream.litellm)
        sf.close()
        monkeypatch.setenv("OPENAI_API_KEY", "meant-for-openai")
        assert cli("analyze", "--json").json["found"] == {"stable": 1}
        assert "meant-for-openai" not in str(upstream.headers)

    def test_the_settings_model_list_names_the_route(self, sf, upstream, cli, tmp_path, monkeypatch):
        asker(sf, Model())(user("hi"))
        sf.close()
        monkeypatch.setenv("TEAM_KEY", "team-key")
        (tmp_path / "surefoot.toml").write_text(
            '[[models]]\nname = "m"\nmodel = "openai/real"\napi_key_env = "TEAM_KEY"\n'
            f'api_base = "{upstream.url}"'
        )
        assert cli("analyze", "--json").json["found"] == {"stable": 1}
        assert (upstream.requests[0]["model"], upstream.headers[0]["authorization"]) == (
            "real",
            "Bearer team-key",
        )
