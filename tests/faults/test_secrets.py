"""A key reaches no file, log or export; the folder is private; and nothing calls out."""

import json
import logging
import os
import stat
import textwrap
from contextlib import nullcontext

import openai
import pytest

from tests.faults.trouble import attempt, files_holding, locked, output
from tests.server.clients import body_for
from tests.server.provider import Raw
from tests.upstream import user

pytestmark = pytest.mark.sqlite

# It has no prefix or shape by which it could be recognised.
KEY = "q7Zr2mVx9LwT4bKp"
MCP = {"type": "mcp", "server_url": f"https://tools.example/mcp?code={KEY}", "headers": {"x-team": KEY}}
ARGUMENTS = [
    {"api_key": KEY},
    {"aws_secret_access_key": KEY},
    {"vertex_credentials": {"private_key": KEY}},
    {"extra_headers": {"Authorization": f"Token {KEY}"}},
    {"headers": {"x-gateway": KEY}},
    {"extra_query": {"code": KEY}},
    {"extra_body": {"credentials": {"value": KEY}}},
    {"metadata": {"user_api_key": KEY}},
    {"api_base": f"https://me:{KEY}@gateway.example/v1"},
    {"base_url": f"https://gateway.example/v1?api-version=1&code={KEY}"},
    {"tools": [MCP]},
]


@pytest.fixture
def assert_nowhere(data, temporary, cli, caplog, recorded):
    caplog.set_level(logging.DEBUG, "surefoot")

    def check(steps):
        assert files_holding(KEY, data, temporary) == []
        exported = cli("export")
        assert sum(len(each.steps) for each in recorded()) == steps
        assert files_holding(KEY, data, temporary) == []
        assert KEY not in caplog.text + exported.out + exported.err

    return check


@pytest.fixture(autouse=True)
def no_key_is_known_yet():
    from surefoot.privacy.credentials import _lately_known

    _lately_known.clear()


@pytest.mark.parametrize("arguments", ARGUMENTS, ids=lambda arguments: next(iter(arguments)))
@pytest.mark.parametrize("spooled", [False, True])
@pytest.mark.slow
def test_a_key_among_a_calls_arguments(sf, data, assert_nowhere, arguments, spooled):
    def refuse(**_):
        raise PermissionError(f"{KEY} is not valid")

    with locked(data) if spooled else nullcontext():
        with pytest.raises(PermissionError, match=KEY), sf.run(task="t"):
            sf.wrap(refuse)(model="m", messages=[user("hi")], **arguments)
        sf._pipeline.writer.secure(30)
        assert files_holding(KEY, data) == []
    sf.close()
    assert_nowhere(1)


@pytest.mark.parametrize("way", ["client", "variable"])
@pytest.mark.slow
def test_a_key_that_is_no_argument(open_surefoot, provider, assert_nowhere, monkeypatch, way):
    """The first call is answered. Its probe and the second call are refused."""
    refusal = Raw([json.dumps({"error": {"message": f"{KEY} is not valid"}}).encode()], 401)
    provider.script = lambda seen: refusal if len(provider.seen) > 1 else "ok"
    if way == "variable":
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
    sf = open_surefoot(probe={"rate": 1})
    client = openai.OpenAI(base_url=provider.url, api_key=KEY if way == "client" else None)
    create = sf.wrap(client.chat.completions.create)
    create(**body_for("chat"))
    sf.close()
    with pytest.raises(openai.AuthenticationError):
        create(**body_for("chat"))
    sf.close()
    assert_nowhere(2)


@pytest.mark.parametrize(
    "way", ["authorization", "x-api-key", "ocp-apim-subscription-key", "query", "tool", "setting", "upstream"]
)
def test_a_key_through_the_proxy(serve, provider, assert_nowhere, way):
    refusal = Raw([json.dumps({"error": {"message": f"{KEY} is not valid"}}).encode()], 401)
    provider.script = lambda seen: refusal if len(provider.seen) > 1 else "ok"
    settings = {
        "setting": {"upstream_key": KEY},
        "upstream": {"upstream": provider.url.replace("//", f"//me:{KEY}@")},
    }
    proxy = serve(probe={"rate": 1}, **settings.get(way, {}))
    request = {
        "headers": {way: f"Bearer {KEY}"} if way == "authorization" or way.endswith("-key") else {},
        "params": {"code": KEY} if way == "query" else {},
        "json": body_for("responses", tools=[MCP] if way == "tool" else []),
    }
    for status in (200, 401):
        assert proxy.post("/v1/responses", **request).status_code == status
        shown = proxy.get("/metrics").text + proxy.get("/").text
        proxy.pipeline.finish_background(30)
    assert KEY not in shown + str(proxy.steps())
    assert_nowhere(2)


def modes(folder):
    return {path.name: stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())}


@pytest.mark.parametrize("shared", [False, True])
def test_a_folder_with_loose_permissions(open_surefoot, data, shared):
    data.mkdir()
    for name in ("surefoot.db", *(["notes.txt"] if shared else [])):
        (data / name).touch()
        (data / name).chmod(0o664)
    data.chmod(0o775)
    attempt(open_surefoot(), "r")
    ours = dict.fromkeys(["surefoot.db", "surefoot.db-wal", "surefoot.db-shm"], 0o600)
    assert modes(data) == ours | ({"data": 0o775, "notes.txt": 0o664} if shared else {"data": 0o700})


@pytest.mark.parametrize("entrance", ["wrapper", "command"])
@pytest.mark.slow
def test_nothing_calls_out(start, provider, sf, add_guideline, monkeypatch, tmp_path, entrance):
    """Each attempt to reach another host is noted and refused, before even its name is looked up.

    Chroma runs in a child process, so every Python that starts is watched.
    """
    add_guideline("Check the purchase date first.", "The customer wants a refund for an order")
    for name in ("LITELLM_OFFLINE_MODE", "LITELLM_LOCAL_MODEL_COST_MAP", "HF_HUB_OFFLINE", "HF_ENDPOINT"):
        monkeypatch.delenv(name, raising=False)
    for name in ("http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv(
        "SUREFOOT_MODELS",
        json.dumps([{"name": "m", "model": "anthropic/claude-sonnet-4-5", "api_base": provider.origin}]),
    )
    monkeypatch.setenv("ANTHROPIC_API_KEY", "k")
    work = {
        "wrapper": f"""
        with surefoot.Surefoot(probe={{"rate": 1}}) as sf:
            asked = {{"messages": [user("I want my money back for this order")], "api_key": "k"}}
            list(sf.completion(model="openai/llama-3", api_base={provider.url!r}, stream=True, **asked))
            sf.completion(model="anthropic/claude-sonnet-4-5", api_base={provider.origin!r}, **asked)
            sf._pipeline.library._index._asked.result()  # Chroma has started, and taken the guideline
        """,
        "command": """
        from surefoot.cli import main
        sys.argv[1:] = ["doctor", "--call", "m"]
        main()
        """,
    }
    noted = tmp_path / "noted.txt"
    noted.touch()
    watch = f"""
        import sys

        def note(*words):
            with open({str(noted)!r}, "a") as file:
                print(*words, file=file)

        def watch(event, arguments):
            if event == "import" and arguments[0] == "chromadb":
                note("chromadb")
            if event in ("socket.getaddrinfo", "socket.gethostbyname", "socket.connect"):
                place = arguments[1][:2] if event == "socket.connect" else arguments[:2]
                if tuple(place) != ("127.0.0.1", {int(provider.origin.rpartition(":")[2])}):
                    note("CALLED OUT", place)
                    raise OSError("refused by the test")

        sys.addaudithook(watch)
    """
    (tmp_path / "sitecustomize.py").write_text(textwrap.dedent(watch))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    output(start(work[entrance]))
    assert set(noted.read_text().splitlines()) == {"chromadb"}
    assert provider.seen
