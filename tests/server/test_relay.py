import gzip
import json
import random
import threading
import time
import zlib

import httpx
import pytest
import zstandard

from surefoot.protocols import CHAT
from tests.protocols.test_recordings import EXPECTED, load, read
from tests.server.clients import body_for, eventually
from tests.server.provider import EVENTS, PATHS, Raw, Use
from tests.upstream import Refuse

PACKERS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstandard.compress}
HELLO = b'data: {"id":"c","choices":[{"index":0,"delta":{"content":"Hel"}}]}\n\n'
BYE = b'data: {"id":"c","choices":[{"index":0,"delta":{"content":"lo"},"finish_reason":"stop"}]}\n\n'
STREAMED = body_for("chat", stream=True)


def pieces(data, largest):
    draw, start = random.Random(largest), 0
    while start < len(data):
        end = start + draw.randint(1, largest)
        yield data[start:end]
        start = end


@pytest.mark.parametrize("name", EXPECTED)
def test_real_exchanges_come_back_byte_for_byte_and_are_recorded(samples, proxy, provider, name):
    protocol, exchange = load(samples, name)
    sent, data = json.dumps(exchange["request"], indent=1).encode(), exchange["body"].encode()
    for chunks in ([data], pieces(data, 7), pieces(data, 900)):
        reply = Raw(chunks, exchange["status"], {"content-type": exchange["content_type"]})
        provider.script = lambda seen, reply=reply: reply
        got = proxy.post(PATHS[protocol.name], content=sent)
        assert (got.status_code, got.content) == (exchange["status"], data)
        assert got.headers["content-type"] == exchange["content_type"]
        assert provider.seen[-1].content == sent
    whole = read(protocol, exchange)
    recorded = [(s.response.status, s.response.replies, s.response.usage) for s in proxy.steps()]
    assert recorded == [(EXPECTED[name][0], whole.replies, whole.usage)] * 3


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("protocol", PATHS)
def test_a_tool_call_is_recorded_with_its_price(proxy, provider, protocol, stream):
    provider.script = lambda seen: Use("refund", {"order": "Zürich"})
    usage = {"stream_options": {"include_usage": True}} if protocol == "chat" else {}
    reply = proxy.post(PATHS[protocol], json=body_for(protocol, stream=stream, model="gpt-4o", **usage))
    [trajectory] = proxy.runs()
    [step] = trajectory.steps
    assert (reply.headers["x-surefoot-run"], reply.headers["x-surefoot-arm"]) == (trajectory.run.id, "guided")
    assert CHAT.turn(step.response.replies[0]).calls[0][1:] == ("refund", '{"order":"Zürich"}')
    assert (step.request.protocol, step.response.status) == (protocol, "ok")
    assert step.response.cost == pytest.approx(10 * 2.5e-6 + 2 * 1e-5)


def test_useful_headers_travel_both_ways_and_others_do_not(proxy, provider):
    useful = {"retry-after": "7", "x-ratelimit-remaining-tokens": "0", "request-id": "req_1"}
    foreign = {"set-cookie": "a=1", "access-control-allow-origin": "*"}
    provider.script = lambda seen: Raw([b"slow down"], 429, useful | foreign)
    sent = {"x-api-key": "caller-key-123", "anthropic-beta": "new", "x-custom": "1"}
    own = {"cookie": "session=1", "x-surefoot-task": "t"}
    for _ in range(2):
        reply = proxy.post("/v1/messages?beta=true", json=body_for("messages"), headers=sent | own)
    assert (reply.status_code, reply.content) == (429, b"slow down")
    assert useful.items() <= reply.headers.items()
    assert not foreign.keys() & reply.headers.keys()
    seen = provider.seen[-1]
    assert seen.path == "/v1/messages?beta=true"
    assert sent.items() <= seen.headers.items()
    assert not own.keys() & seen.headers.keys()
    step = proxy.steps()[0]
    assert (step.response.error, step.route.headers) == ("HTTP 429: slow down", {"anthropic-beta": "new"})


def test_a_redirect_is_not_followed(proxy, provider):
    provider.script = lambda seen: Raw([b""], 307, {"location": provider.url + "/elsewhere"})
    assert proxy.post(PATHS["chat"], json=body_for("chat")).status_code == 307
    assert len(provider.seen) == 1


def test_chunks_are_forwarded_as_they_arrive(proxy, provider):
    arrived = threading.Event()

    def chunks():
        yield HELLO
        yield BYE if arrived.wait(10) else b"held back"

    provider.script = lambda seen: Raw(chunks(), 200, EVENTS)
    with proxy.stream("POST", PATHS["chat"], json=STREAMED) as reply:
        received = reply.iter_raw()
        assert next(received) == HELLO
        arrived.set()
        assert b"".join(received) == BYE
    assert proxy.steps()[0].response.replies[0]["content"] == "Hello"


def endless(first):
    yield first
    for _ in range(1000):
        time.sleep(0.01)
        yield b" " if first == b"{" else b": waiting\n\n"


def test_a_client_that_leaves_cancels_the_upstream_call(proxy, provider):
    provider.script = lambda seen: Raw(endless(HELLO), 200, EVENTS)
    with proxy.stream("POST", PATHS["chat"], json=STREAMED) as reply:
        next(reply.iter_raw())
    assert provider.hung_up.wait(5)
    [step] = eventually(proxy.steps)
    assert (step.response.status, step.response.replies[0]["content"]) == ("incomplete", "Hel")


def test_a_client_may_leave_before_any_reply(proxy, provider):
    def slow(seen):
        eventually(proxy.steps)
        return Raw(endless(b"{"))

    provider.script = slow
    with pytest.raises(httpx.ReadTimeout):
        proxy.post(PATHS["chat"], json=body_for("chat"), timeout=0.5)
    assert provider.hung_up.wait(5)
    assert [step.response.status for step in proxy.steps()] == ["incomplete"]


@pytest.mark.parametrize("stream", [False, True])
def test_an_upstream_that_breaks_off_is_not_passed_off_as_whole(proxy, provider, stream):
    provider.script = lambda seen: Raw([HELLO, None], 200, EVENTS) if stream else Raw([b'{"id":', None])
    with pytest.raises(httpx.RemoteProtocolError):
        proxy.post(PATHS["chat"], json=body_for("chat", stream=stream))
    [step] = proxy.steps()
    assert step.response.status == "incomplete"
    assert "The upstream" in step.response.error


def test_an_error_inside_a_stream_is_an_error(proxy, provider):
    provider.script = lambda seen: Raw([HELLO, b'data: {"error":{"message":"overloaded"}}\n\n'], 200, EVENTS)
    assert proxy.post(PATHS["chat"], json=STREAMED).status_code == 200
    assert (proxy.steps()[0].response.status, proxy.steps()[0].response.error) == ("error", "overloaded")


def test_an_upstream_that_is_down_or_silent(serve, provider):
    proxy = serve(server={"timeout": 0.2})
    provider.script = lambda seen: time.sleep(1) or "late"
    assert proxy.post(PATHS["chat"], json=body_for("chat")).status_code == 504
    provider.close()
    reply = proxy.post(PATHS["messages"], json=body_for("messages"))
    assert (reply.status_code, reply.json()["error"]["type"]) == (502, "api_error")
    assert [step.response.status for step in proxy.steps()] == ["error", "error"]


@pytest.mark.parametrize("encoding", PACKERS)
def test_a_compressed_request_is_read(proxy, provider, encoding):
    content = json.dumps(body_for("chat")).encode()
    proxy.post(PATHS["chat"], content=PACKERS[encoding](content), headers={"content-encoding": encoding})
    assert (provider.seen[0].content, provider.seen[0].headers.get("content-encoding")) == (content, None)
    assert proxy.steps()[0].response.status == "ok"


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("encoding", PACKERS)
def test_a_compressed_reply_stays_compressed_and_is_recorded(proxy, provider, encoding, stream):
    plain = HELLO + BYE if stream else b'{"choices":[{"message":{"content":"Hello"}}]}'
    packed = PACKERS[encoding](plain)
    provider.script = lambda seen: Raw(pieces(packed, 5), 200, {"content-encoding": encoding})
    ask = {"json": body_for("chat", stream=stream), "headers": {"accept-encoding": f"br, {encoding};q=0.5"}}
    with proxy.stream("POST", PATHS["chat"], **ask) as reply:
        assert (b"".join(reply.iter_raw()), reply.headers["content-encoding"]) == (packed, encoding)
    assert provider.seen[0].headers["accept-encoding"] == f"{encoding};q=0.5"
    assert proxy.steps()[0].response.replies[0]["content"] == "Hello"


def test_a_reply_that_cannot_be_decoded_is_passed_on_and_counted(proxy, provider):
    provider.script = lambda seen: Raw([b"\x01\x02"], 200, {"content-encoding": "exotic"})
    assert proxy.post(PATHS["chat"], json=body_for("chat")).content == b"\x01\x02"
    assert proxy.steps()[0].response.status == "incomplete"
    assert proxy.pipeline.counters.snapshot()["dropped", "unreadable_reply"] == 1


@pytest.mark.parametrize("protocol", PATHS)
def test_an_injected_body_keeps_unknown_fields_exactly(serve, provider, add_guideline, protocol):
    add_guideline("Check the order.", "I want a refund")
    proxy = serve()
    for odd in (2**64, -(2**63) - 1, 10**40 + 1, 2**63 - 1, 1.0, 1e-320, "\ud83d", None, {"b": [], "a": {}}):
        body = body_for(protocol, "I want a refund", x_vendor={"value": odd}, tools=[{"maximum": odd}])
        proxy.post(PATHS[protocol], content=json.dumps(body))
        assert "Check the order." in provider.prompts[-1]
        for name in ("x_vendor", "tools"):
            assert repr(provider.seen[-1].body[name]) == repr(body[name])


@pytest.mark.parametrize(
    "line",
    [
        "GET /models?limit=5",
        "GET /models/meta-llama/Llama-3:free",
        "POST /embeddings",
        "POST /messages/count_tokens?beta=true",
        "POST /responses/input_tokens",
        "POST /responses/compact",
        "GET /responses/resp_1",
        "DELETE /responses/resp_1",
        "POST /responses/resp_1/cancel",
        "GET /responses/resp_1/input_items",
        "POST /conversations",
        "GET /conversations/conv_1/items",
    ],
)
def test_side_routes_are_served_and_are_not_steps(proxy, provider, line):
    method, path = line.split()
    content = b'{"input": "hi"}' if method == "POST" else b""
    for base in ("/v1", "/r/run-1/v1"):
        assert proxy.request(method, base + path, content=content).json() == {"served": "/v1" + path}
        assert (provider.seen[-1].method, provider.seen[-1].content) == (method, content)
    assert proxy.runs() == []


@pytest.mark.parametrize(
    "path",
    [
        "/v1/files",
        "/admin",
        "/v1/models/%2e%2e/files",
        "/v1/models/..%2F..%2Fadmin",
        "/v1/models/%252e%252e/files",
        "/v1/models/..;/files",
        "/v1/models/a%5C..%5Cb",
        "/v1/models//x",
        "/v1/responses/a%2Fb",
        "/v1/responses/%2e%2e/input_items",
    ],
)
def test_no_other_path_is_relayed(proxy, provider, path):
    assert proxy.get(path).status_code in (400, 404)
    assert provider.seen == []


@pytest.mark.parametrize("protocol", PATHS)
def test_a_step_is_probed_in_its_own_form_with_the_callers_key(serve, provider, data, protocol):
    proxy = serve(probe={"rate": 1, "samples": 3})
    provider.script = lambda seen: Use("refund", {"amount": 100})
    headers = {"authorization": "Bearer caller-key-123", "anthropic-beta": "new", "idempotency-key": "once"}
    proxy.post(PATHS[protocol] + "?v=1", json=body_for(protocol, stream=True), headers=headers)
    probe = eventually(lambda: proxy.steps()[0].probe)
    assert (probe.agreement, len(probe.samples)) == (1, 3)
    for sample in provider.seen[1:]:
        assert (sample.path, sample.body.get("stream")) == (PATHS[protocol] + "?v=1", None)
        assert [sample.headers.get(name) for name in headers] == ["Bearer caller-key-123", "new", None]
    assert not any(b"caller-key-123" in file.read_bytes() for file in data.iterdir())


def test_a_key_that_the_provider_quotes_is_not_stored(serve, provider):
    def refuse(seen):
        raise Refuse(401, "Bad key " + seen.headers["x-api-key"])

    provider.script = refuse
    proxy = serve(upstream_key="server-key-456")
    for headers in ({"x-api-key": "caller-key-123"}, {}):
        assert "-key-" in proxy.post(PATHS["messages"], json=body_for("messages"), headers=headers).text
    assert {step.response.error for step in proxy.steps()} == {"HTTP 401: Bad key [redacted]"}


@pytest.mark.slow
def test_calls_go_on_without_a_store(serve, tmp_path):
    (tmp_path / "file").touch()
    proxy = serve(data=tmp_path / "file" / "data")
    assert proxy.post(PATHS["chat"], json=body_for("chat")).json()["choices"]
    assert 'surefoot_failures_total{part="store"}' in proxy.get("/metrics").text
    (tmp_path / "file").unlink()
    assert len(eventually(proxy.steps)) == 1


@pytest.mark.parametrize(
    "headers",
    [
        {"cookie": "lb=1"},
        {"proxy-authorization": "Basic eA=="},
        {"x-api-key": ""},
        {"authorization": "Bearer"},
        {"x-csrf-token": "abc"},
        {"x-amz-security-token": "abc"},
        {"helicone-auth": "Bearer gateway"},
        {"cf-aig-authorization": "Bearer gateway"},
        {"x-portkey-api-key": "gateway"},
    ],
)
def test_a_header_that_gives_the_upstream_no_key_leaves_the_held_one_in_use(serve, provider, headers):
    proxy = serve(upstream_key="held", probe={"rate": 1, "samples": 2})
    assert proxy.post(PATHS["messages"], json=body_for("messages"), headers=headers).is_success
    proxy.stop()
    keys = [(seen.headers.get("authorization"), seen.headers.get("x-api-key")) for seen in provider.seen]
    assert keys == [("Bearer held", "held")] * 3


@pytest.mark.parametrize("name", ["authorization", "x-api-key", "api-key", "x-goog-api-key"])
def test_a_callers_key_goes_alone_and_other_secrets_go_with_it(serve, provider, name):
    proxy = serve(upstream_key="held", probe={"rate": 1, "samples": 2})
    headers = {name: "own", "x-csrf-token": "abc"}
    assert proxy.post(PATHS["messages"], json=body_for("messages"), headers=headers).is_success
    proxy.stop()
    assert [{each: seen.headers[each] for each in headers} for seen in provider.seen] == [headers] * 3
    assert not any("held" in value for seen in provider.seen for value in seen.headers.values())


@pytest.mark.parametrize(("key", "sent"), [("held", "Bearer held"), (None, "Basic bWU6cHc=")])
def test_a_login_in_the_url_gives_way_to_the_held_key_in_probes_too(serve, provider, key, sent):
    url = provider.url.replace("://", "://me:pw@")
    proxy = serve(upstream=url, upstream_key=key, probe={"rate": 1, "samples": 2})
    assert proxy.post(PATHS["messages"], json=body_for("messages")).is_success
    proxy.stop()
    assert [seen.headers["authorization"] for seen in provider.seen] == [sent] * 3


def test_a_long_reply_header_comes_back(proxy, provider):
    provider.script = lambda seen: Raw([b"{}"], 200, {"x-trace": "a" * 20_000})
    assert proxy.post(PATHS["chat"], json=body_for("chat")).headers["x-trace"] == "a" * 20_000


def test_an_upstream_with_a_query_is_refused(cli, provider):
    result = cli("serve", "--port", "0", "--upstream", provider.url + "?key=hidden")
    assert (result.code, "base URL" in result.err, "hidden" in result.err) == (2, True, False)
