"""A scripted provider of all three protocols on a real socket, which can be as strict as real ones."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from tests.upstream import Refuse, _deltas

PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
EVENTS = {"content-type": "text/event-stream"}


class Seen(NamedTuple):
    method: str
    path: str
    headers: dict
    content: bytes

    @property
    def body(self):
        return json.loads(self.content)


class Use(NamedTuple):
    """A reply that calls a tool."""

    name: str
    arguments: dict


class Raw(NamedTuple):
    """A reply as given. `chunks` may be a generator; a None among them drops the connection."""

    chunks: object
    status: int = 200
    headers: dict = {"content-type": "application/json"}  # noqa: RUF012


class Provider:
    """`script(seen)` gives text, a `Use` or a `Raw`, or raises `Refuse`. By default, replies are numbered.

    A `strict` one refuses a second system message, and a history that differs from the one that a
    reply in it was given for, as providers that sign their reasoning do.
    """

    def __init__(self):
        self.script = lambda seen: f"reply {len(self.seen)}"
        self.strict = False
        self.seen = []
        self.prompts = []  # all that the model saw, stored turns included, as JSON text
        self.hung_up = threading.Event()
        self._signed = {}
        self._stored = {}
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.provider = self
        self.origin = f"http://127.0.0.1:{self._server.server_port}"
        self.url = self.origin + "/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, seen):
        with self._lock:
            self.seen.append(seen)
            number = len(self.seen)
        reply = self.script(seen)
        if isinstance(reply, Raw):
            return reply
        protocol = next((name for name, path in PATHS.items() if seen.path.partition("?")[0] == path), None)
        if protocol is None:
            return Raw([json.dumps({"served": seen.path}).encode()])
        body = seen.body
        whole, events = WRITERS[protocol](body["model"], reply, number)
        self._read(protocol, body, reply, whole)
        if not body.get("stream"):
            return Raw([json.dumps(whole).encode()])
        if protocol != "chat":
            return Raw(
                [f"event: {e['type']}\ndata: {json.dumps(e)}\n\n".encode() for e in events], 200, EVENTS
            )
        events = events if body.get("stream_options", {}).get("include_usage") else events[:-1]
        return Raw(
            [*(f"data: {json.dumps(e)}\n\n".encode() for e in events), b"data: [DONE]\n\n"], 200, EVENTS
        )

    def _read(self, protocol, body, reply, whole):
        turns = body.get("input" if protocol == "responses" else "messages")
        turns = [{"role": "user", "content": turns}] if isinstance(turns, str) else turns
        if protocol == "responses":
            turns = self._stored.get(body.get("previous_response_id") or body.get("conversation"), []) + turns
            self._stored[whole["id"]] = turns + whole["output"]
            if body.get("conversation") and body.get("store") is not False:
                self._stored[body["conversation"]] = turns + whole["output"]
        if beside := body.get("instructions") or body.get("system"):
            turns = [{"role": "system", "content": beside}, *turns]
        self.prompts.append(json.dumps(turns))
        if not self.strict:
            return
        if sum(turn.get("role") in ("system", "developer") for turn in turns) > 1:
            raise Refuse(400, "Only one system message is allowed.")
        for index, turn in enumerate(turns):
            for text, before in self._signed.items():
                if json.dumps(text) in json.dumps(turn) and turns[:index] != before:
                    raise Refuse(400, f"The messages before {text!r} have changed.")
        if isinstance(reply, str):
            self._signed[reply] = turns


def _chat(model, reply, number):
    message = {"role": "assistant", "content": reply}
    if isinstance(reply, Use):
        function = {"name": reply.name, "arguments": json.dumps(reply.arguments)}
        call = {"id": f"call_{number}", "type": "function", "function": function}
        message |= {"content": None, "tool_calls": [call]}
    choice = {"index": 0, "message": message, "finish_reason": "stop" if message["content"] else "tool_calls"}
    head = {"id": f"chatcmpl-{number}", "created": 1, "model": model, "object": "chat.completion.chunk"}
    usage = {"usage": {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}}
    events = [*(head | {"choices": [delta]} for delta in _deltas([choice])), head | usage | {"choices": []}]
    return head | usage | {"object": "chat.completion", "choices": [choice]}, events


def _responses(model, reply, number):
    item = {"id": f"item_{number}", "status": "completed"}
    at = {"output_index": 0, "item_id": item["id"]}
    if isinstance(reply, Use):
        arguments = json.dumps(reply.arguments)
        item |= {"type": "function_call", "call_id": f"call_{number}", "name": reply.name}
        empty, item = item | {"arguments": ""}, item | {"arguments": arguments}
        deltas = [{"type": "response.function_call_arguments.delta", "delta": arguments, **at}]
    else:
        part = {"type": "output_text", "text": reply, "annotations": []}
        item |= {"type": "message", "role": "assistant"}
        empty, item = item | {"content": []}, item | {"content": [part]}
        at |= {"content_index": 0}
        deltas = [
            {"type": "response.content_part.added", "part": part | {"text": ""}, **at},
            {"type": "response.output_text.delta", "delta": reply, "logprobs": [], **at},
        ]
    usage = {"input_tokens": 10, "output_tokens": 2, "total_tokens": 12}
    usage |= {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    whole = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": model, "tools": []}
    whole |= {"status": "completed", "output": [item], "usage": usage}
    whole |= {"parallel_tool_calls": True, "tool_choice": "auto"}
    events = [
        {"type": "response.created", "response": whole | {"status": "in_progress", "output": []}},
        {"type": "response.output_item.added", "output_index": 0, "item": empty},
        *deltas,
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": whole},
    ]
    return whole, [event | {"sequence_number": index} for index, event in enumerate(events)]


def _messages(model, reply, number):
    if isinstance(reply, Use):
        empty = {"type": "tool_use", "id": f"toolu_{number}", "name": reply.name, "input": {}}
        block, reason = empty | {"input": reply.arguments}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
    else:
        empty, block, reason = {"type": "text", "text": ""}, {"type": "text", "text": reply}, "end_turn"
        delta = {"type": "text_delta", "text": reply}
    whole = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model}
    whole |= {"content": [block], "stop_reason": reason, "usage": {"input_tokens": 10, "output_tokens": 2}}
    return whole, [
        {"type": "message_start", "message": whole | {"content": [], "stop_reason": None}},
        {"type": "content_block_start", "index": 0, "content_block": empty},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 2}},
        {"type": "message_stop"},
    ]


WRITERS = {"chat": _chat, "responses": _responses, "messages": _messages}


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        provider = self.server.provider
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            reply = provider.answer(Seen(self.command, self.path, headers, content))
        except Refuse as refusal:
            reply = Raw([json.dumps({"error": {"message": refusal.message}}).encode()], refusal.status)
        try:
            self._send(reply)
        except ConnectionError:
            self.close_connection = True
            provider.hung_up.set()

    do_GET = do_DELETE = do_POST

    def _send(self, reply):
        self.send_response(reply.status)
        for name, value in reply.headers.items():
            self.send_header(name, value)
        if isinstance(reply.chunks, list) and len(reply.chunks) == 1:
            self.send_header("content-length", str(len(reply.chunks[0])))
            self.end_headers()
            self.wfile.write(reply.chunks[0])
            return
        self.send_header("transfer-encoding", "chunked")
        self.end_headers()
        for chunk in reply.chunks:
            if chunk is None:
                self.close_connection = True
                return
            if chunk:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")

    def log_message(self, *_):
        pass
