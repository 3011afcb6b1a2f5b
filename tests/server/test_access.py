import gzip
import json
import socket
from base64 import b64encode

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from surefoot import jsonio
from surefoot.errors import InputError
from surefoot.server.reading import MAX_NESTING, parse_object
from tests.server.clients import body_for, wait_until_ready
from tests.server.provider import PATHS

TOKEN = "surefoot-token-789"
BASIC = "Basic " + b64encode(f"anyone:{TOKEN}".encode()).decode()


def test_an_open_address_needs_a_token(cli):
    result = cli("serve", "--host", "0.0.0.0", "--port", "0")
    assert (result.code, "SUREFOOT_TOKEN" in result.err) == (2, True)


@pytest.mark.slow
def test_a_port_in_use_is_explained(spawn, provider):
    with pytest.raises(AssertionError, match=r"Error: Cannot listen on 127\.0\.0\.1"):
        spawn("--port", provider.origin.rpartition(":")[2])


@pytest.mark.slow
def test_the_token_guards_all_but_readiness(serve, provider, monkeypatch):
    monkeypatch.setenv("SUREFOOT_TOKEN", TOKEN)
    proxy = serve()
    for headers in ({}, {"x-surefoot-token": "wrong"}, {"authorization": "Basic !"}, {"x-api-key": b"\xff"}):
        for path in ("/", "/metrics", "/api/report", "/api/runs/1", "/v1/models", "/nothing"):
            assert proxy.get(path, headers=headers).status_code == 401
        for path in (*PATHS.values(), "/r/1/v1/messages", "/api/runs/1/outcome"):
            refusal = proxy.post(path, json=body_for("chat"), headers=headers)
            assert refusal.json()["error"]["type"] == "authentication_error"
    wait_until_ready(proxy.url)
    assert proxy.get("/", headers={"authorization": BASIC, "host": "surefoot.example"}).status_code == 200
    assert (provider.seen, proxy.runs()) == ([], [])


@pytest.mark.parametrize(
    ("headers", "key"),
    [
        ({"x-surefoot-token": TOKEN, "authorization": "Bearer callers"}, "callers"),
        ({"x-surefoot-token": TOKEN, "authorization": f"Bearer {TOKEN}", "x-other": f"a {TOKEN}"}, "held"),
        ({"authorization": f"bearer {TOKEN}"}, "held"),
        ({"authorization": BASIC}, "held"),
        ({"x-api-key": TOKEN}, "held"),
    ],
)
def test_the_token_never_goes_upstream(serve, provider, headers, key):
    proxy = serve(token=TOKEN, upstream_key="held", probe={"rate": 1, "samples": 2})
    assert proxy.post(f"/v1/messages?key={TOKEN}", json=body_for("messages"), headers=headers).is_success
    assert proxy.get("/v1/models", headers=headers).is_success
    proxy.stop()
    assert len(provider.seen) == 4
    assert TOKEN not in repr(provider.seen)
    assert {seen.headers["authorization"] for seen in provider.seen} == {f"Bearer {key}"}


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "evil.example"},
        {"host": "127.0.0.1.evil.example:80"},
        {"host": "evil.example", "origin": "http://evil.example"},
        {"origin": "https://evil.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "script"},
    ],
)
def test_a_page_from_another_origin_is_refused(proxy, provider, headers):
    assert proxy.post(PATHS["chat"], json=body_for("chat"), headers=headers).status_code == 403
    assert proxy.get("/api/report", headers=headers).status_code == 403
    assert provider.seen == []


@pytest.mark.slow
def test_its_own_pages_and_links_to_them_are_let_in(proxy):
    link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    for headers in ({"origin": proxy.url}, {"host": "localhost:1"}, {"host": "[::1]:1"}, link):
        assert proxy.get("/", headers=headers).status_code == 200
    assert proxy.get("/v1/models", headers=link).status_code == 403


def nested(depth):
    return b'{"model":"m","messages":[],"input":"","x":' + b"[" * (depth - 1) + b"]" * (depth - 1) + b"}"


@pytest.mark.parametrize("protocol", PATHS)
def test_a_bad_body_is_refused_in_the_protocols_shape(serve, provider, protocol):
    proxy = serve(server={"max_body_mb": 1})
    huge = b" " * (2**20 + 1)
    cases = [
        *((400, body, {}) for body in (b"", b"{", b"[]", b"\xff\xfe\x00", b'{"messages":1,"input":1}')),
        *((400, nested(3).replace(b"[[]]", number), {}) for number in (b"NaN", b"1e999", b"9" * 5000)),
        *((400, nested(depth), {}) for depth in (MAX_NESTING + 1, 200_000)),
        (400, nested(3), {"x-surefoot-arm": "x" * 1001}),
        (400, b"not packed", {"content-encoding": "gzip"}),
        (400, b"not packed", {"content-encoding": "zstd"}),
        (415, nested(3), {"content-encoding": "exotic"}),
        (413, huge, {}),
        (413, iter([huge]), {}),
        (413, gzip.compress(huge), {"content-encoding": "gzip"}),
        (413, zstandard.compress(huge), {"content-encoding": "zstd"}),
    ]
    for status, content, headers in cases:
        reply = proxy.post(PATHS[protocol], content=content, headers=headers)
        assert reply.status_code == status, reply.text
        assert reply.json()["error"]["message"]
        assert reply.json().get("type") == ("error" if protocol == "messages" else None)
    assert (provider.seen, proxy.runs()) == ([], [])
    assert proxy.post(PATHS[protocol], content=nested(MAX_NESTING)).is_success
    assert len(proxy.steps()) == 1


def test_an_oversized_body_is_refused_before_it_is_sent(proxy):
    with socket.create_connection(("127.0.0.1", proxy.base_url.port), timeout=5) as connection:
        connection.sendall(
            b"POST /v1/messages HTTP/1.1\r\nhost: localhost\r\ncontent-length: 999999999\r\n\r\n"
        )
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize(
    "head", [b"GET /?key=%b x HTTP/1.1", b"POST /v1/messages HTTP/1.1\r\nx-api-key: %b\n"]
)
def test_malformed_http_is_counted_and_its_key_is_not_logged(proxy, caplog, head):
    with socket.create_connection(("127.0.0.1", proxy.base_url.port), timeout=5) as connection:
        connection.sendall(head % TOKEN.encode() + b"\r\nhost: localhost\r\n\r\n")
        assert b" 400 " in connection.recv(100)
    assert (TOKEN in caplog.text, "Traceback" in caplog.text) == (False, False)
    assert proxy.pipeline.counters.snapshot()["refused", "malformed_http"] == 1


@pytest.mark.slow
def test_a_body_of_33_megabytes_is_relayed_and_recorded(proxy):
    assert proxy.post(PATHS["chat"], json=body_for("chat", "x" * 33 * 2**20)).is_success
    assert len(proxy.steps()[0].request.messages[0]["content"]) == 33 * 2**20


VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=10,
)


@given(VALUES, st.integers(-(2**70), 2**70))
@pytest.mark.slow
def test_any_body_is_written_out_as_it_was_read(value, number):
    body = {"x": value, "n": number}
    assert repr(json.loads(jsonio.dumps(parse_object(json.dumps(body).encode())))) == repr(body)


@given(st.binary())
def test_any_bytes_are_read_or_refused(content):
    try:
        body = parse_object(content)
    except InputError:
        return
    assert body == json.loads(content)
