"""OpenAI's chat completions and Responses, at OpenAI and at Azure."""

import json
import re
from urllib.parse import parse_qs, urlsplit

from tests.server.provider import WRITERS, Raw
from tests.strict.base import Strict, as_chat_events, as_json, as_named_events, require, tokens, uses_of
from tests.upstream import _deltas

_SHARED = {"model", "stream", "stream_options", "temperature", "top_p", "top_logprobs", "store", "user"}
_SHARED |= {"tools", "tool_choice", "parallel_tool_calls", "service_tier", "safety_identifier", "metadata"}
_SHARED |= {"moderation", "prompt_cache_key", "prompt_cache_options", "prompt_cache_retention"}
_CHAT = _SHARED | {"messages", "max_tokens", "max_completion_tokens", "n", "seed", "stop", "logprobs"}
_CHAT |= {"frequency_penalty", "presence_penalty", "logit_bias", "functions", "function_call", "verbosity"}
_CHAT |= {"response_format", "reasoning_effort", "prediction", "modalities", "audio", "web_search_options"}
_RESPONSES = _SHARED | {"input", "instructions", "max_output_tokens", "max_tool_calls", "text", "reasoning"}
_RESPONSES |= {"include", "previous_response_id", "conversation", "background", "prompt", "truncation"}
_RESPONSES |= {"context_management", "client_metadata", "access_programs", "storage_routing"}
_RESPONSES |= {"background_options", "image"}
_NOT_FOR_REASONING = ("max_tokens", "top_p", "logprobs", "stop", "frequency_penalty", "presence_penalty")


class OpenAI(Strict):
    """Models named o1, o3, gpt-5 and so on reason.

    They refuse `max_tokens` and a temperature, and say nothing within a limit of `reasoning_tokens`.
    `stored` holds the replies that the provider has kept. An `Idempotency-Key` brings its first reply again.
    """

    reasoning_tokens = 1500

    def __init__(self):
        super().__init__()
        self.stored = {}
        self._idempotent = {}

    def error_body(self, refusal):
        kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
        error = {"message": refusal.message, "type": kind, "param": None, "code": None}
        return {"error": error | getattr(refusal, "fields", {})}

    def serve(self, path, seen):
        self.check_key(seen.headers)
        return self.route(path.removeprefix("/v1") if path.startswith("/v1/") else "", seen, seen.body)

    def check_key(self, headers):
        given = headers.get("authorization", "").removeprefix("Bearer ")
        require(given == self.key, f"Incorrect API key provided: {given}.", 401, code="invalid_api_key")

    def route(self, path, seen, body):
        if path == "/responses/input_tokens":
            return as_json({"object": "response.input_tokens", "input_tokens": tokens(self._items(body))})
        require(path in ("/chat/completions", "/responses"), "Resource not found", 404)
        if (key := seen.headers.get("idempotency-key")) in self._idempotent:
            return self._idempotent[key]
        reply = self.responses(seen, body) if path == "/responses" else self.chat(seen, body)
        if key:
            self._idempotent[key] = reply
        return reply

    def reasons(self, model):
        return bool(re.match(r"o\d|gpt-[5-9]", model))

    def check_fields(self, body, known):
        for name in body:
            require(name in known, f"Unknown parameter: '{name}'.", param=name, code="unknown_parameter")
        require(body.get("model"), "you must provide a model parameter")
        require(body.get("stream") or not body.get("stream_options"), "'stream_options' needs 'stream'.")
        require(body.get("tools") or "tool_choice" not in body, "'tool_choice' needs 'tools'.")
        if "messages" in body:
            require(body.get("store") or not body.get("metadata"), "'metadata' needs 'store'.")
        if not self.reasons(body["model"]):
            for name in ("reasoning_effort", "reasoning"):
                require(not body.get(name), f"Unsupported parameter: '{name}'.", param=name)
            return
        for name in _NOT_FOR_REASONING:
            hint = " Use 'max_completion_tokens' instead." if name == "max_tokens" else ""
            message = f"Unsupported parameter: '{name}' is not supported with this model.{hint}"
            require(name not in body, message, param=name, code="unsupported_parameter")
        require(
            body.get("temperature") in (None, 1),
            f"Unsupported value: 'temperature' does not support {body.get('temperature')} with this model. "
            "Only the default (1) value is supported.",
            param="temperature",
            code="unsupported_value",
        )

    def _runs_out(self, body, limit):
        return self.reasons(body["model"]) and (body.get(limit) or 10**6) <= self.reasoning_tokens

    def read_chat(self, body):
        """The messages that the model sees."""
        self.check_fields(body, _CHAT)
        waiting = set()
        for message in [*body["messages"], {"role": "end"}]:
            if message["role"] == "tool":
                require(message.get("tool_call_id") in waiting, "A 'tool' message must answer 'tool_calls'.")
                waiting.remove(message["tool_call_id"])
            else:
                require(not waiting, "'tool_calls' must be followed by a tool message for each call.")
                waiting = {call["id"] for call in message.get("tool_calls") or ()}
        return body["messages"]

    def chat(self, seen, body):
        messages, number = self.read_chat(body), self.number(seen)
        self.prompts.append(json.dumps(messages))
        replies = [self.script(seen) for _ in range(self.choices(body))]
        if isinstance(replies[0], Raw):
            return replies[0]
        choices = [self.choice(body, reply, f"{number}_{i}", i) for i, reply in enumerate(replies)]
        head = {"id": f"chatcmpl-{number}", "created": 1, "model": body["model"]}
        usage = {"prompt_tokens": tokens(messages), "completion_tokens": 7 * len(choices)}
        usage["total_tokens"] = sum(usage.values())
        if body.get("store"):
            self.stored[head["id"]] = messages
        if not body.get("stream"):
            return as_json(head | {"object": "chat.completion", "choices": choices, "usage": usage})
        head["object"] = "chat.completion.chunk"
        return as_chat_events(self.chunks(body, head, choices, usage))

    def choices(self, body):
        return body.get("n") or 1

    def choice(self, body, reply, name, index):
        message, reason = {"role": "assistant", "content": reply}, "stop"
        if self._runs_out(body, "max_completion_tokens"):
            message["content"], reason = "", "length"
        elif uses := uses_of(reply):
            functions = [{"name": use.name, "arguments": json.dumps(use.arguments)} for use in uses]
            calls = [
                {"id": f"call_{name}_{i}", "type": "function", "function": f} for i, f in enumerate(functions)
            ]
            message, reason = message | {"content": None, "tool_calls": calls}, "tool_calls"
        return {"index": index, "message": message, "finish_reason": reason}

    def chunks(self, body, head, choices, usage):
        chunks = [head | {"choices": [delta]} for delta in _deltas(choices)]
        if not (body.get("stream_options") or {}).get("include_usage"):
            return chunks
        return [*(chunk | {"usage": None} for chunk in chunks), head | {"choices": [], "usage": usage}]

    def _items(self, body):
        given = body.get("input") or []
        items = [{"role": "user", "content": given}] if isinstance(given, str) else given
        if previous := body.get("previous_response_id"):
            require(
                previous in self.stored, "Previous response not found.", code="previous_response_not_found"
            )
        return self.stored.get(previous, []) + items

    def responses(self, seen, body):
        self.check_fields(body, _RESPONSES)
        require((body.get("max_output_tokens") or 16) >= 16, "'max_output_tokens' must be at least 16.")
        items = self._items(body)
        asked, answered = (
            {item["call_id"] for item in items if item.get("type") == kind}
            for kind in ("function_call", "function_call_output")
        )
        require(asked == answered, "No tool output found for function call.")
        self.prompts.append(json.dumps([body.get("instructions"), *items]))
        reply = self.script(seen)
        if isinstance(reply, Raw):
            return reply
        whole, events = WRITERS["responses"](body["model"], reply, self.number(seen))
        whole["usage"].update(input_tokens=tokens(items), total_tokens=tokens(items) + 2)
        if self._runs_out(body, "max_output_tokens"):
            whole |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
            whole["output"] = [{"type": "reasoning", "id": "rs_1", "summary": []}]
            events = [events[0], {"type": "response.incomplete", "response": whole, "sequence_number": 1}]
        if body.get("store") is not False:
            self.stored[whole["id"]] = items + whole["output"]
        return as_named_events(events) if body.get("stream") else as_json(whole)


class Azure(OpenAI):
    """`deployments` gives the model behind each name. `url` is the base that needs no `api-version`.

    `AzureOpenAI` takes `origin` as its endpoint. A stream opens with a chunk that has no choices.
    """

    entra_token = "entra-token-1234"

    def __init__(self):
        super().__init__()
        self.url = self.origin + "/openai/v1"
        self.deployments = {"prod": "gpt-4o", "thinker": "o3"}

    def serve(self, path, seen):
        require(path.startswith("/openai/"), "Resource not found", 404)
        path, body = path.removeprefix("/openai"), seen.body
        keys = (self.key, self.entra_token) if path.startswith("/v1/") else (self.entra_token,)
        bearer = seen.headers.get("authorization", "").removeprefix("Bearer ")
        require(seen.headers.get("api-key") == self.key or bearer in keys, "Access denied.", 401)
        if path.startswith("/v1/"):
            path = path.removeprefix("/v1")
        else:
            require("api-version" in parse_qs(urlsplit(seen.path).query), "Resource not found", 404)
            if named := re.fullmatch(r"/deployments/([^/]+)(/chat/completions)", path):
                path, body = named[2], body | {"model": named[1]}
            else:
                require(path.startswith("/responses"), "Resource not found", 404)
        require(body.get("model") in self.deployments, "No such deployment.", 404, code="DeploymentNotFound")
        return self.route(path, seen, body | {"model": self.deployments[body["model"]]})

    def chunks(self, body, head, choices, usage):
        filters = {"id": "", "created": 0, "model": "", "object": "", "choices": []}
        return [filters | {"prompt_filter_results": []}, *super().chunks(body, head, choices, usage)]
