"""A scripted chat model on a real socket."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def says(text):
    return {"role": "assistant", "content": text}


def calls(name, call_id="call_1", **arguments):
    call = {"id": call_id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    return {"role": "assistant", "content": None, "tool_calls": [call]}


def user(text):
    return {"role": "user", "content": text}


def system(text):
    return {"role": "system", "content": text}


class Refuse(Exception):
    """Raised by a script to answer with an HTTP error."""

    def __init__(self, status, message="refused"):
        self.status, self.message = status, message


class Upstream:
    """`script(body)` gives one choice: text, a message, or (message, finish_reason)."""

    def __init__(self):
        self.script = lambda body: "ok"
        self.honours_n = True
        self.requests = []
        self.headers = []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.upstream = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    @property
    def litellm(self):
        """Arguments that point a LiteLLM call here."""
        return {
            "model": "openai/scripted",
            "api_base": self.url,
            "api_key": "test-key-1234",
            "num_retries": 0,
        }

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def choices(self, body):
        for index in range((body.get("n") or 1) if self.honours_n else 1):
            reply = self.script(body)
            message, finish = reply if isinstance(reply, tuple) else (reply, None)
            message = says(message) if isinstance(message, str) else message
            finish = finish or ("tool_calls" if message.get("tool_calls") else "stop")
            yield {"index": index, "message": message, "finish_reason": finish}


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        upstream = self.server.upstream
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        upstream.requests.append(body)
        upstream.headers.append({name.lower(): value for name, value in self.headers.items()})
        reply = {"id": f"chatcmpl-{len(upstream.requests)}", "created": 1, "model": body["model"]}
        try:
            choices = list(upstream.choices(body))
        except Refuse as refusal:
            self.send(refusal.status, "application/json", json.dumps({"error": {"message": refusal.message}}))
            return
        if body.get("stream"):
            chunks = [reply | {"object": "chat.completion.chunk", "choices": [c]} for c in _deltas(choices)]
            events = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks)
            self.send(200, "text/event-stream", events + "data: [DONE]\n\n")
        else:
            usage = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 12}
            reply |= {"object": "chat.completion", "choices": choices, "usage": usage}
            self.send(200, "application/json", json.dumps(reply))

    def send(self, status, content_type, text):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, *_):
        pass


def _deltas(choices):
    for choice in choices:
        message, index = choice["message"], choice["index"]
        text = message.get("content") or ""
        yield {"index": index, "delta": {"role": "assistant"}}
        for start in range(0, len(text), 3):
            yield {"index": index, "delta": {"content": text[start : start + 3]}}
        for position, call in enumerate(message.get("tool_calls") or []):
            yield {"index": index, "delta": {"tool_calls": [{"index": position, **call}]}}
        yield {"index": index, "delta": {}, "finish_reason": choice["finish_reason"]}
