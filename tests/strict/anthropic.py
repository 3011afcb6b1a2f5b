"""Anthropic's Messages API."""

import hashlib
import json

from tests.server.provider import Raw
from tests.strict.base import Strict, as_json, as_named_events, require, tokens, uses_of

_COUNTED = {"model", "messages", "system", "tools", "tool_choice", "thinking", "output_config", "speed"}
_COUNTED |= {
    "cache_control",
    "compaction",
    "context_management",
    "mcp_servers",
    "resumption",
    "billing_policy",
}
_FIELDS = _COUNTED | {"max_tokens", "stream", "temperature", "top_p", "top_k", "stop_sequences", "metadata"}
_FIELDS |= {"container", "diagnostics", "fallbacks", "inference_geo", "service_tier", "thread"}
_FIELDS |= {"fallback_credit_token", "server_timeout_minutes"}
_ERRORS = {401: "authentication_error", 404: "not_found_error", 413: "request_too_large"}
_ERRORS |= {429: "rate_limit_error", 500: "api_error", 503: "api_error", 529: "overloaded_error"}
_THINKING = ("thinking", "redacted_thinking")


class Anthropic(Strict):
    """With `thinking` in a request, the reply's thinking is signed for all that came before it.

    While `searches` is set, a reply that calls a tool also leaves a server tool's call open.
    """

    key = "sk-ant-api03-test-key-1234"
    oauth_token = "sk-ant-oat01-test-token-1234"

    def __init__(self):
        super().__init__()
        self.searches = False
        self._threads = {}

    def forget_threads(self):
        self._threads.clear()

    def error_body(self, refusal):
        error = {"type": _ERRORS.get(refusal.status, "invalid_request_error"), "message": refusal.message}
        return {"type": "error", "error": error | getattr(refusal, "fields", {}), "request_id": "req_1"}

    def serve(self, path, seen):
        require(path in ("/v1/messages", "/v1/messages/count_tokens"), "Not found", 404)
        self._check_key(seen.headers)
        body, counting = seen.body, path.endswith("count_tokens")
        for name in body:
            require(name in (_COUNTED if counting else _FIELDS), f"{name}: Extra inputs are not permitted")
        require(counting or "max_tokens" in body, "max_tokens: Field required")
        thinks = body.get("thinking", {}).get("type") in ("enabled", "adaptive")
        require(
            not thinks or body.get("temperature", 1) == 1,
            "`temperature` may only be set to 1 when thinking is enabled.",
        )
        prompt = self._prompt(body, seen.headers)
        _check_tool_results(prompt["messages"])
        _check_signatures(prompt)
        if counting:
            return as_json({"input_tokens": tokens(prompt)})
        self.prompts.append(json.dumps(prompt))
        reply = self.script(seen)
        if isinstance(reply, Raw):
            return reply
        message = self._message(body["model"], reply, self.number(seen), prompt, thinks)
        if "thread" in body:
            said = {"role": "assistant", "content": message["content"]}
            self._threads[message["id"]] = prompt | {"messages": [*prompt["messages"], said]}
        return as_named_events(_events(message)) if body.get("stream") else as_json(message)

    def _check_key(self, headers):
        if "x-api-key" in headers:
            require(headers["x-api-key"] == self.key, "invalid x-api-key", 401)
        elif headers.get("authorization") != f"Bearer {self.key}":  # as the SDK sends a key
            require("authorization" in headers, "x-api-key header is required", 401)
            require(headers["authorization"] == f"Bearer {self.oauth_token}", "Invalid bearer token", 401)
            require(_has_beta(headers, "oauth-2025-04-20"), "OAuth authentication is not supported.", 401)
        require("anthropic-version" in headers, "anthropic-version: header is required")

    def _prompt(self, body, headers):
        """All that the model sees, with every content as a list of blocks."""
        messages = [{"role": each["role"], "content": _blocks(each["content"])} for each in body["messages"]]
        thread = body.get("thread", {})
        require(not thread or _has_beta(headers, "message-threads-2026-08-12"), "thread: needs its beta")
        if thread.get("type") != "continue":
            require(messages, "messages: at least one message is required")
            return {"system": _blocks(body.get("system")), "tools": body.get("tools"), "messages": messages}
        for name in ("system", "tools"):
            require(name not in body, f"{name}: may not be sent when continuing a thread")
        held = self._threads.pop(thread["previous_message_id"], None)  # each is continued once
        require(held, "The thread was not found.", 404, details={"error_code": "thread_not_found"})
        return held | {"messages": held["messages"] + messages}

    def _message(self, model, reply, number, prompt, thinks):
        content = [{"type": "thinking", "thinking": "Hm.", "signature": _signature(prompt)}] if thinks else []
        if uses_of(reply) and self.searches:
            content += [{"type": "server_tool_use", "id": f"srvtoolu_{number}", "name": "web_search"}]
            content[-1]["input"] = {"query": "q"}
        content += [
            {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": use.name, "input": use.arguments}
            for index, use in enumerate(uses_of(reply))
        ] or [{"type": "text", "text": reply}]
        message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model}
        message |= {"content": content, "stop_reason": "tool_use" if uses_of(reply) else "end_turn"}
        return message | {"usage": {"input_tokens": tokens(prompt), "output_tokens": 7}}


def _has_beta(headers, name):
    return name in [each.strip() for each in headers.get("anthropic-beta", "").split(",")]


def _blocks(content):
    """A string is short for one text block, and a cache marker is not content."""
    if isinstance(content, str):
        content = [{"type": "text", "text": content}] if content else []
    blocks = [{k: v for k, v in b.items() if k != "cache_control" and v is not None} for b in content or ()]
    for block in blocks:
        require(block["type"] != "text" or block["text"].strip(), "text content blocks must be non-empty")
        if block["type"] == "tool_result":
            block["content"] = _blocks(block.get("content"))
    return blocks


def _of_type(blocks, kind):
    return [block for block in blocks if block["type"] == kind]


def _check_tool_results(messages):
    asked = []
    for index, message in enumerate(messages):
        content, results = message["content"], _of_type(message["content"], "tool_result")
        where = f"messages.{index}"
        require(
            sorted(b.get("tool_use_id", "") for b in content[: len(results)])
            == sorted(use["id"] for use in _of_type(asked, "tool_use")),
            f"{where}: `tool_use` ids were found without `tool_result` blocks immediately after",
        )
        answered = {block.get("tool_use_id") for block in asked}
        require(
            results == content or all(use["id"] in answered for use in _of_type(asked, "server_tool_use")),
            f"{where}: a server tool's use was found without a corresponding result block",
        )
        for result in results:
            kinds = {block["type"] for block in result["content"]}
            for alone in ("tool_reference", "search_result"):
                require(alone not in kinds or len(kinds) == 1, f"{where}: `{alone}` cannot be mixed")
            require(not result.get("is_error") or kinds <= {"text"}, f"{where}: an error must be all text")
        asked = content if message["role"] == "assistant" and index + 1 < len(messages) else []
        asked = asked if _of_type(asked, "tool_use") else []


def _signature(prompt):
    messages = [
        each | {"content": [block for block in each["content"] if block["type"] not in _THINKING]}
        for each in prompt["messages"]
    ]
    return hashlib.sha256(json.dumps(prompt | {"messages": messages}, sort_keys=True).encode()).hexdigest()


def _check_signatures(prompt):
    for index, message in enumerate(prompt["messages"]):
        for block in _of_type(message["content"], "thinking"):
            require(
                block.get("signature") == _signature(prompt | {"messages": prompt["messages"][:index]}),
                f"messages.{index}.content.0: Invalid `signature` in `thinking` block. "
                "The block is bound to a different conversation.",
            )


def _events(message):
    usage = message["usage"]
    start = message | {"content": [], "stop_reason": None, "usage": usage | {"output_tokens": 1}}
    yield {"type": "message_start", "message": start}
    yield {"type": "ping"}
    for index, block in enumerate(message["content"]):
        if "input" in block:
            empty = {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": json.dumps(block["input"])}]
        else:
            empty = {name: "" for name in block if name != "type"}
            deltas = [{"type": f"{name}_delta", name: block[name]} for name in empty]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": message["stop_reason"]}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": usage["output_tokens"]}}
    yield {"type": "message_stop"}
