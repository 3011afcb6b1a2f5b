"""Conversations go only where the agent sent them, and on the same terms."""

import itertools
import json
from contextlib import suppress

import httpx
import litellm
import openai
import pytest

from surefoot.config import load_settings
from surefoot.errors import ModelError
from surefoot.probing.asking import ask_about
from surefoot.probing.prober import Prober
from surefoot.providers.routes import Caller, route_of
from surefoot.records import Request, Response, Route, Run, Step
from surefoot.store import RunFilter
from tests.scripted import Model, asker
from tests.strict import Anthropic, Azure, OpenAI, OpenRouter, Refuse
from tests.upstream import says, user

pytestmark = pytest.mark.slow

HI = [user("hi")]
ALWAYS = {"rate": 1, "samples": 2}
NO_LOG = {"cf-aig-collect-log": "false"}
ZDR = {"provider": {"zdr": True, "only": ["azure"]}}


@pytest.fixture
def start(running):
    def start(kind=OpenAI):
        server = running.enter_context(kind())
        server.script = lambda seen: "ok"
        return server

    return start


@pytest.fixture
def decoy(start, monkeypatch):
    """Stands where LiteLLM would send a call to OpenAI."""
    server = start()
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", server.key)
    return server


@pytest.fixture
def through_proxy(serve, store):
    def call(server, model="gpt-4o", headers=(), **body):
        proxy = serve(upstream=server.url)
        headers = {"authorization": f"Bearer {server.key}", **dict(headers)}
        body |= {"model": model, "messages": HI}
        httpx.post(f"{proxy.url}/v1/chat/completions", json=body, headers=headers).raise_for_status()
        proxy.stop()
        return steps(store)[-1]

    return call


def steps(store):
    return [step for each in store.trajectories(RunFilter()) for step in each.steps]


def prober_of(store, **settings):
    return Prober.for_command(load_settings(**settings), store)


def client_of(server, **options):
    return openai.OpenAI(base_url=server.url, api_key=server.key, **options)


class TestRecordedRoutes:
    def test_a_proxied_step_goes_to_its_upstream(self, through_proxy, start, decoy, cli, monkeypatch):
        through_proxy(server := start())
        server.key = "only-for-this-server"
        result = cli("analyze")
        assert (result.code, "upstream_key" in result.err) == (2, True)
        assert "authorization" not in server.seen[-1].headers

        monkeypatch.setenv("SUREFOOT_UPSTREAM_KEY", server.key)
        assert cli("analyze", "--json").json["found"] == {"stable": 1}
        assert not decoy.seen

    def test_another_upstream_gets_neither_it_nor_its_key_sent(self, through_proxy, start, cli, monkeypatch):
        first, second = start(), start()
        through_proxy(first)
        monkeypatch.setenv("SUREFOOT_UPSTREAM", second.url)
        monkeypatch.setenv("SUREFOOT_UPSTREAM_KEY", second.key)
        result = cli("analyze")
        assert (result.code, f"{first.url} are replayed there" in result.err) == (2, True)
        assert f"routes confirm gpt-4o --from {first.url}" in result.err
        assert ("authorization" in first.seen[-1].headers, second.seen) == (False, [])

        assert "--from" in cli("routes", "confirm", "gpt-4o").err
        assert cli("routes", "confirm", "gpt-4o", "--from", first.url).code == 0
        assert cli("analyze", "--json").json["found"] == {"stable": 1}
        assert second.seen

    @pytest.mark.parametrize("way", ["variable", "global", "router", "lambda"])
    def test_an_address_that_the_call_did_not_name(self, sf, start, cli, monkeypatch, way):
        server, later, function = start(), start(), litellm.completion
        with monkeypatch.context() as then:
            then.setenv("OPENAI_API_KEY", server.key)
            if way == "global":
                then.setattr(litellm, "api_base", server.url)
            elif way == "router":
                params = {"model": "openai/gpt-4o", "api_base": server.url, "api_key": server.key}
                function = litellm.Router([{"model_name": "gpt-4o", "litellm_params": params}]).completion
            else:
                then.setenv("OPENAI_BASE_URL", server.url)
            sf.wrap(function if way != "lambda" else lambda **given: litellm.completion(**given))(
                model="gpt-4o", messages=HI
            )
            sf.close()
        monkeypatch.setenv("OPENAI_BASE_URL", later.url)
        monkeypatch.setenv("OPENAI_API_KEY", "meant-for-another")
        monkeypatch.setenv("MINE_BASE_URL", server.url)
        monkeypatch.setenv("MINE_API_KEY", server.key)
        assert cli("analyze", "--json").json["found"] == {"stable": 1}
        assert (later.seen, server.refused) == ([], [])

    def test_an_azure_client_keeps_its_deployment_and_price(self, sf, start, cli, monkeypatch, store):
        azure = start(Azure)
        client = openai.AzureOpenAI(azure_endpoint=azure.origin, api_key=azure.key, api_version="2024-10-21")
        sf.wrap(client.chat.completions.create)(model="prod", messages=HI)
        sf.close()
        monkeypatch.setenv("AZURE_OPENAI_ENDPOINT", azure.origin)
        monkeypatch.setenv("AZURE_OPENAI_API_KEY", azure.key)
        monkeypatch.setenv("SUREFOOT_PROBE__DAILY_COST", "0.001")
        assert "probe.daily_cost" in cli("analyze").err
        monkeypatch.delenv("SUREFOOT_PROBE__DAILY_COST")
        assert cli("analyze", "--json").json["found"] == {"stable": 1}
        assert (azure.seen[1].path, store.ledger.today().cost > 0) == (azure.seen[0].path, True)

    def test_a_listed_model_that_has_moved_is_refused(self, serve, start, store, monkeypatch):
        first, second = start(), start()
        monkeypatch.setenv("OPENAI_API_KEY", first.key)

        def at(server):
            return [{"name": "m", "model": "openai/gpt-4o", "api_base": server.url}]

        proxy = serve(models=at(first), upstream=None)
        httpx.post(f"{proxy.url}/v1/chat/completions", json={"model": "m", "messages": HI}).raise_for_status()
        proxy.stop()
        [step] = steps(store)
        for models in (at(second), []):
            assert "no longer" in str(prober_of(store, models=models).probe(step)[1])
        assert prober_of(store, models=at(first)).probe(step)[0].shape == "stable"
        assert not second.seen

    def test_one_callers_client_is_not_used_for_a_step_that_went_elsewhere(self, sf, start, store):
        servers = start(), start()
        for server in servers:
            sf.wrap(client_of(server).chat.completions.create)(model="gpt-4o", messages=HI)
        sf.close()
        first, second = steps(store)
        prober = prober_of(store, upstream=servers[1].url, upstream_key=OpenAI.key)
        caller = Caller(prober.routes.provider(first), route_of(first))
        assert len(prober.sampler.sample(second, caller, 2, "trial").replies) == 2
        assert [len(server.seen) for server in servers] == [1, 2]
        assert not prober.routes.go_together(first, second)

    @pytest.mark.parametrize("way", ["client", "litellm", "0.1.0"])
    def test_upstream_key_alone_serves_the_agents_own_address(self, sf, start, store, way):
        server = start()
        if way == "client":
            sf.wrap(client_of(server).chat.completions.create)(model="gpt-4o", messages=HI)
        elif way == "litellm":
            sf.completion(model="gpt-4o", messages=HI, api_base=server.url, api_key=server.key)
        else:
            step = Step("old", Request("chat", "gpt-4o", messages=HI), Response(replies=[says("ok")]))
            step.route = Route(True, {"api_base": server.url}, own_key=True)
            store.save([Run("old"), step])
        sf.close()
        assert prober_of(store, upstream_key=server.key).probe(steps(store)[0])[0].shape == "stable"

    def test_a_proxys_key_does_not_go_to_a_clients_address(self, sf, start, store, through_proxy):
        sf.wrap(client_of(server := start()).chat.completions.create)(model="gpt-4o", messages=HI)
        sf.close()
        through_proxy(start())
        assert prober_of(store, upstream_key="for-the-proxy").probe(steps(store)[0])[1].status == 401
        assert "for-the-proxy" not in str(server.seen)

    def test_a_key_that_could_be_for_either_of_two_upstreams_goes_to_neither(
        self, start, through_proxy, cli, monkeypatch
    ):
        servers = start(), start()
        for server in servers:
            through_proxy(server)
        monkeypatch.setenv("SUREFOOT_UPSTREAM_KEY", "for-the-second")
        assert "Set `upstream` beside it" in cli("analyze").err
        assert "for-the-second" not in str([server.seen for server in servers])

    def test_a_provider_of_the_hosts_own(self, sf, monkeypatch):
        class Own(litellm.CustomLLM):
            def completion(self, *_, **__):
                return litellm.ModelResponse(choices=[{"message": says("ok")}])

        monkeypatch.setattr(litellm, "custom_provider_map", [{"provider": "own", "custom_handler": Own()}])
        sf.completion(model="own/m", messages=HI)
        assert sf.analyze()["found"] == {"stable": 1}

    def test_no_credential_is_recorded(self, sf, start, cli):
        server = start()
        address = server.url.replace("://", "://me:hunter2-login@") + "?key=hunter2-query"
        client = openai.OpenAI(base_url=address, api_key="k", default_headers={"x-gateway": "hunter2-header"})
        with pytest.raises(openai.APIError):
            sf.wrap(client.chat.completions.create)(model="gpt-4o", messages=HI)
        sf.close()
        exported = cli("export").out
        assert json.loads(exported)["steps"][0]["route"]["destination"] == server.url
        assert "hunter2" not in exported


class TestUnknownRoutes:
    @pytest.fixture(params=["function", "mock", "0.1.0", "import"])
    def unknown(self, request, sf, store):
        if request.param == "function":
            sf.wrap(Model())(model="gpt-4o", messages=HI)
        elif request.param == "mock":
            sf.completion(model="gpt-4o", messages=HI, mock_response="ok")
        else:
            claimed = Route(imported=True, destination="openai", via="litellm")
            route = claimed if request.param == "import" else Route()
            step = Step("old", Request("chat", "gpt-4o", messages=HI), Response(replies=[says("ok")]))
            step.route = route
            store.save([Run("old"), step])
        sf.close()

    def test_nothing_is_sent_or_spent_until_the_user_confirms(self, unknown, decoy, cli, store):
        result = cli("analyze")
        assert (result.code, decoy.seen, store.ledger.today().calls) == (2, [], 0)
        assert f"go to {decoy.url} with `surefoot routes confirm gpt-4o`" in result.err

        assert decoy.url in cli("routes", "confirm", "gpt-4o").out
        assert cli("analyze", "--json").json["found"] == {"stable": 1}

    def test_the_methods_refuse_as_the_commands_do(self, unknown, sf, decoy):
        for method in (sf.analyze, sf.learn):
            with pytest.raises(ModelError, match="routes confirm gpt-4o"):
                method()
        assert decoy.seen == []

    def test_a_confirmation_is_for_one_destination(self, sf, decoy, start, cli, monkeypatch):
        def replayed_at():
            return [row["replayed_at"] for row in cli("routes", "list", "--json").json]

        sf.wrap(Model())(model="gpt-4o", messages=HI)
        sf.close()
        cli("routes", "confirm", "gpt-4o")
        with monkeypatch.context() as changed:
            changed.setenv("OPENAI_BASE_URL", start().url)
            assert replayed_at() == [None]
        assert replayed_at() == [decoy.url]
        cli("routes", "reset")
        assert "routes confirm gpt-4o" in cli("routes", "list").out
        assert "Did you mean" in cli("routes", "confirm", "gpt4o").err


class TestPrivacy:
    @pytest.mark.parametrize("way", ["proxy", "client", "litellm", "listed"])
    def test_every_option_reaches_probes_and_the_writing_model(
        self, sf, through_proxy, start, store, monkeypatch, way
    ):
        server, settings = start(OpenRouter), {}
        monkeypatch.setenv("MINE_BASE_URL", server.url)
        monkeypatch.setenv("MINE_API_KEY", server.key)
        private = {"messages": HI, "store": False, "extra_body": ZDR, "extra_headers": NO_LOG}
        if way == "proxy":
            through_proxy(server, "a/b", NO_LOG, store=False, **ZDR)
        elif way == "client":
            create = client_of(server, default_headers=NO_LOG).chat.completions.create
            sf.wrap(create)(model="a/b", **private | {"extra_headers": None})
        else:
            sf.completion(model="openai/a/b", api_base=server.url, api_key=server.key, **private)
        if way == "listed":
            options = {"api_key": server.key, "extra_body": {"top_k": 3}, "extra_headers": {"x-title": "app"}}
            entry = {"name": "openai/a/b", "model": "openai/a/b", "api_base": server.url, "options": options}
            settings["models"] = [entry]
        sf.close()
        prober, [step] = prober_of(store, **settings), steps(store)
        assert prober.probe(step)[0].shape == "stable"
        assert ask_about(prober, step, "Why?").replies
        for seen in server.seen:
            assert (seen.body["store"], seen.body["provider"]) == (False, ZDR["provider"])
            assert seen.headers["cf-aig-collect-log"] == "false"

    def test_another_writing_model_stays_at_the_proxys_upstream(self, through_proxy, start, decoy, store):
        step = through_proxy(server := start(OpenRouter), "a/b", **ZDR)
        ask_about(prober_of(store, upstream_key=server.key, learn={"model": "openai/gpt-4o"}), step, "Why?")
        written = server.seen[-1].body
        assert (written["model"], written["provider"], decoy.seen) == ("openai/gpt-4o", {"zdr": True}, [])

    def test_a_writing_model_that_refuses_zero_retention_is_not_asked_without(
        self, through_proxy, start, store
    ):
        step, writer = through_proxy(start(OpenRouter), "a/b", **ZDR), start()
        settings = {"upstream": writer.url, "upstream_key": writer.key, "learn": {"model": "gpt-4o"}}
        with pytest.raises(ModelError, match="provider"):
            ask_about(prober_of(store, **settings), step, "Why?")
        assert not writer.prompts

    @pytest.mark.parametrize(("protocol", "sent"), [("chat", [False, None]), ("responses", [False])])
    def test_store_is_left_out_only_where_that_stores_nothing(self, start, store, protocol, sent):
        def script(seen):
            if "store" in seen.body:
                raise Refuse(400, "Unsupported parameter: 'store'.")
            return "ok"

        server = start()
        server.script = script
        step = Step("run", Request(protocol, "gpt-4o", messages=HI, params={"store": False}), Response())
        with suppress(ModelError):
            ask_about(prober_of(store, upstream=server.url, upstream_key=server.key), step, "Why?")
        assert [seen.body.get("store") for seen in server.seen] == sent


@pytest.mark.parametrize("model", ["thinker", "o3"])
def test_a_writing_model_that_reasons(through_proxy, start, store, model):
    azure = start(Azure)
    azure.deployments["o3"], azure.reasoning_tokens = "o3", 6000
    step = through_proxy(azure, model)
    response = ask_about(prober_of(store, upstream_key=azure.key), step, "Why?")
    assert response.replies[0]["content"] == "ok"
    assert store.ledger.by_purpose()["learn"].calls == len(azure.seen) - 1


class TestBackgroundCalls:
    @pytest.mark.parametrize("status", [503, 529])
    def test_an_overloaded_provider_is_left_to_the_agent(self, open_surefoot, start, status):
        server, sf = start(Anthropic), open_surefoot(probe={"rate": 1})

        def script(seen):
            if len(server.seen) == 2:
                raise Refuse(status, "Overloaded")
            return "ok"

        server.script = script
        for _ in range(2):
            access = {"api_base": server.origin, "api_key": server.key}
            sf.completion(model="anthropic/claude-sonnet-4-5", messages=HI, **access)
            sf.close()
        assert len(server.seen) == 3

    @pytest.mark.parametrize("way", ["globals", "arguments", "client", "litellm with client"])
    def test_the_hosts_retries_and_fallbacks_are_not_used(
        self, open_surefoot, start, decoy, monkeypatch, way
    ):
        server, sf = start(), open_surefoot(probe=ALWAYS)
        client, access = client_of(server, max_retries=3), {"api_base": server.url, "api_key": server.key}

        def script(seen):
            if len(server.seen) > 1:
                raise Refuse(504)
            return "ok"

        server.script = script
        if way == "globals":
            monkeypatch.setattr(litellm, "num_retries", 2)
            monkeypatch.setattr(litellm, "model_fallbacks", [{"model": "gpt-4.1", "api_base": decoy.url}])
        function, arguments = {
            "globals": (sf.completion, access),
            "arguments": (sf.completion, access | {"retry_policy": {"TimeoutErrorRetries": 2}}),
            "client": (sf.wrap(client.chat.completions.create), {}),
            "litellm with client": (sf.completion, {"client": client, "max_retries": 3}),
        }[way]
        function(model="gpt-4o", messages=HI, **arguments)
        sf.close()
        assert (len(server.seen), decoy.seen, client.max_retries) == (2, [], 3)

    @pytest.mark.parametrize("votes", [False, True])
    @pytest.mark.parametrize("way", ["client", "client's default", "litellm", "litellm's global"])
    @pytest.mark.parametrize(
        ("kind", "header"),
        [(OpenAI, {"Idempotency-Key": "once"}), (OpenRouter, {"X-OpenRouter-Cache": "true"})],
    )
    def test_samples_get_past_a_cache(
        self, open_surefoot, start, recorded, monkeypatch, kind, header, way, votes
    ):
        server, replies = start(kind), itertools.cycle(["yes", "no"])
        server.script = lambda seen: next(replies)
        steady = {"vote": "all", "max_samples": 4} if votes else {}
        sf = open_surefoot(probe={"rate": not votes, "samples": 4}, steady=steady)
        arguments = {"model": "openai/a/b", "messages": HI} | (
            {} if "'" in way else {"extra_headers": header}
        )
        if way.startswith("client"):
            client = client_of(server, default_headers=header if "'" in way else {})
            sf.wrap(client.chat.completions.create)(**arguments)
        else:
            monkeypatch.setattr(litellm, "headers", header | NO_LOG if "'" in way else None)
            sf.completion(api_base=server.url, api_key=server.key, **arguments)
        probe = recorded(sf)[0].steps[0].probe
        assert (probe.agreement, probe.discarded) == (0.5, {})
        assert len({seen.headers.get("cf-aig-collect-log") for seen in server.seen}) == 1

    def test_a_reply_that_counts_no_tokens_came_from_a_cache(self, open_surefoot, recorded):
        numbers = itertools.count()

        def model(**arguments):
            number = next(numbers)
            usage = {"prompt_tokens": 0 if number else 9, "completion_tokens": 0}
            return Model()(**arguments) | {"id": f"gen-{number}", "usage": usage}

        asker(sf := open_surefoot(probe=ALWAYS), model)(*HI)
        assert recorded(sf)[0].steps[0].probe.discarded == {"replayed": 2}

    @pytest.mark.parametrize(
        "body",
        [
            {"model": "@preset/news"},
            {"model": "a/b@preset/news"},
            {"model": "a/b", "preset": "news"},
            {"model": "a/b", "models": ["c/d", "e/f:online"]},
        ],
    )
    def test_what_may_hide_a_server_tool_is_not_probed(self, through_proxy, start, store, body):
        server = start(OpenRouter)
        server.presets["news"] = {"model": "a/b", "tools": [{"type": "openrouter:web_search"}]}
        step = through_proxy(server, **body)
        assert prober_of(store, upstream_key=server.key).probe(step)[0].skipped
        assert len(server.seen) == 1
