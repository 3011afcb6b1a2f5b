"""Anthropic's Messages."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from surefoot.protocols import bodies, replies
from surefoot.protocols.base import Assembler, Fragments, Protocol
from surefoot.protocols.content import (
    SYSTEM_ROLES,
    THINKING,
    Turn,
    as_parts,
    is_from_program,
    media_of,
    readable,
    text_of,
    with_part,
    without_billing,
    without_thinking,
)
from surefoot.protocols.values import (
    as_count,
    as_index,
    as_object,
    as_objects,
    as_text,
    type_of,
    without_nulls,
)
from surefoot.records import Injection, Json, Request, Response, Usage

# A tool with no type is the caller's own. The dated ones are defined by Anthropic but run by the client.
_CLIENT_TOOL = re.compile(r"|custom|(?:bash|computer|computer_toolset|memory|text_editor|wait)_\d{8}")
_PROVIDER_FEATURES = (
    "mcp_servers",
    "container",
    "thread",
    "resumption",
    "compaction",
    "fallback_credit_token",
)
_FIELDS = (
    *("model", "messages", "system", "max_tokens", "stream", "temperature", "top_p", "top_k"),
    *("stop_sequences", "tools", "tool_choice", "thinking", "output_config", "output_format", "speed"),
    *("cache_control", "context_management", "container", "mcp_servers", "service_tier", "inference_geo"),
    *("thread", "compaction", "diagnostics", "safeguards"),
)
# A tool's result that holds one of these may hold nothing else.
_UNMIXED = ("tool_reference", "search_result")
# Such a token is refused as `x-api-key`, and without the beta.
_OAUTH_PREFIX, _OAUTH_BETA = "sk-ant-oat", "oauth-2025-04-20"
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
# The field that carries each delta, and the type of block to assume if its start was never sent.
_DELTAS = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "thinking"),
    "signature_delta": ("signature", "thinking"),
    "input_json_delta": ("partial_json", "unknown"),
}


class _Messages(Protocol):
    """Text is always added as a block, so that content comes out the same as a string and as a list."""

    name = "messages"
    path = "/messages"
    vendor = "anthropic"
    headers: ClassVar = {"anthropic-version": "2023-06-01"}
    system_field = "system"
    chains_replies = True  # in a thread
    last_events = ("message_stop",)
    litellm_async_function = "anthropic.messages.acreate"
    litellm_fields = frozenset(_FIELDS)
    litellm_required = ("max_tokens",)

    def read_request(self, body: Json) -> Request:
        request = bodies.split_body(self.name, body, self.system_field)
        request.messages = bodies.object_list(request.params.pop("messages", None), "messages")
        return request

    def body(self, request: Request, injections: Sequence[Injection] = ()) -> Json:
        system, messages = request.system, list(request.messages)
        for injection in bodies.injectable(request, injections):
            if (at := injection.after) is not None:
                content = _with_text(messages[at].get("content"), injection.text)
                messages[at] = messages[at] | {"content": content}
            # A thread keeps its system text. Where a client sends it again, it must be the same.
            elif not self.keeps_history(request) or self.system_text(request):
                system = with_part(system, injection.text) if system else injection.text
        return bodies.join_body(request, system=system, messages=messages)

    def turn(self, message: Json) -> Turn:
        message = as_object(message)
        role, content = message.get("role"), message.get("content")
        if role == "assistant":
            return replies.assistant_turn(_reply_of(content))
        if role == "system":
            return Turn("system", text_of(content))
        results = _results(content)
        if not results:
            return _turn_of(content)
        turns = [*(_turn_of(result.get("content")) for result in results), _turn_of(content)]
        media = tuple(name for turn in turns for name in turn.media)
        return Turn("tool", text_of([turn.text for turn in turns]), (), media)

    def system_text(self, request: Request) -> str:
        return text_of(without_billing(request.system))

    def chat_messages(self, request: Request) -> list[Json]:
        system = self.system_text(request)
        messages: list[Json] = [{"role": "system", "content": system}] if system else []
        for message in request.messages:
            role, content = message.get("role"), message.get("content")
            if role == "assistant":
                reply = _reply_of(content)
                reply.pop("thinking_blocks", None)
                messages.append(reply)
                continue
            results = _results(content)
            for result in results:
                call_id, text = as_text(result.get("tool_use_id")), readable(_turn_of(result.get("content")))
                failed = {"is_error": True} if result.get("is_error") else {}
                messages.append({"role": "tool", "tool_call_id": call_id, "content": text, **failed})
            if (text := readable(_turn_of(content))) or not results:
                messages.append({"role": "system" if role == "system" else "user", "content": text})
        return messages

    def _read_reply(self, body: Json) -> Response | None:
        is_reply = isinstance(body.get("content"), list) and not replies.holds_error(body)
        return _read_message(body) if is_reply else None

    def assembler(self) -> Assembler:
        return _Assembler()

    def why_not_probe(self, request: Request) -> str | None:
        for tool in map(as_object, bodies.all_tools(request)):
            if not _CLIENT_TOOL.fullmatch(type_of(tool)):
                return bodies.provider_tool(type_of(tool))
        if why := bodies.provider_state(request, _PROVIDER_FEATURES) or bodies.provider_search(request):
            return why
        return bodies.NO_TOKENS if bodies.sent_params(request).get("max_tokens") == 0 else None

    def takes_text(self, request: Request, index: int) -> bool:
        if not (results := _results(request.messages[index].get("content"))):
            return True
        if index == 0 and request.params.get("container"):  # the calls are in a thread, and may be code's
            return False
        calls = as_objects(request.messages[index - 1].get("content"))
        return any(map(_holds_text, results)) and not any(map(is_from_program, calls))

    def without_signed_thinking(self, request: Request) -> Request:
        messages = [without_thinking(message) for message in request.messages]
        said = [{"type": "text", "text": "…"}]  # for a reply that was all thinking, as none may be empty
        messages = [each | {"content": said} if each.get("content") == [] else each for each in messages]
        return replace(request, messages=messages)

    def key_headers(self, key: str, given: Mapping[str, str]) -> dict[str, str]:
        bearer = super().key_headers(key, given)
        if not key.startswith(_OAUTH_PREFIX):
            return bearer | {"x-api-key": key}
        betas = dict.fromkeys([*map(str.strip, given.get("anthropic-beta", "").split(",")), _OAUTH_BETA])
        return bearer | {"anthropic-beta": ",".join(filter(None, betas))}

    def recognises(self, messages: list[Json]) -> bool:
        uses_tools = not {"tool_use", "tool_result"}.isdisjoint(_block_types(messages))
        roles = ("user", "assistant", *SYSTEM_ROLES)
        return uses_tools and all(
            each.get("role") in roles and not each.get("tool_calls") for each in messages
        )

    def may_be_chained(self, request: Request) -> bool:
        return bool(request.params.get("thread"))

    def previous_response(self, request: Request) -> str | None:
        return as_text(as_object(request.params.get("thread")).get("previous_message_id")) or None

    def hides_history(self, request: Request) -> bool:
        return self.keeps_history(request) or "compaction" in _block_types(request.messages)

    def error_body(self, status: int, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}


MESSAGES: Protocol = _Messages()


def _block_types(messages: list[Json]) -> set[str]:
    return {type_of(block) for message in messages for block in as_objects(message.get("content"))}


def _results(content: Any) -> list[Json]:
    return [block for block in as_objects(content) if type_of(block) == "tool_result"]


def _holds_text(block: Json) -> bool:
    kinds = map(type_of, as_objects(block.get("content")))
    return type_of(block) == "tool_result" and not any(kind in _UNMIXED for kind in kinds)


def _with_text(content: Any, text: str) -> list[Any]:
    """Text goes inside a closing tool result. After it, it is refused while a server tool's call is open."""
    blocks = as_parts(content)
    if blocks and type_of(as_object(blocks[-1])) == "tool_result":
        for at, block in reversed(list(enumerate(map(as_object, blocks)))):
            if _holds_text(block):
                blocks[at] = block | {"content": with_part(block.get("content"), text)}
                return blocks
    return with_part(blocks, text)


def _turn_of(content: Any) -> Turn:
    return Turn("user", text_of(content), (), media_of(content))


def _read_message(body: Json) -> Response:
    response = replies.begin_response(body, _usage)
    response.replies = [_reply_of(body.get("content"))]
    response.finish_reasons = [replies.finish_reason(body.get("stop_reason"))]
    return response


def _reply_of(content: Any) -> Json:
    calls: list[Json] = []
    ran: list[Json] = []
    thinking = []
    for block in as_objects(content):
        kind = type_of(block)
        if kind in ("tool_use", "server_tool_use", "mcp_tool_use"):
            call = replies.function_call(block.get("id"), block.get("name"), block.get("input") or {})
            (calls if kind == "tool_use" else ran).append(call)
        elif kind in THINKING:
            thinking.append(without_nulls(block))
    return replies.reply(text_of(content, ""), tool_calls=calls, provider_calls=ran, thinking_blocks=thinking)


def _usage(usage: Json) -> Usage | None:
    if usage.get("input_tokens") is None and usage.get("output_tokens") is None:
        return None
    cached = as_count(usage.get("cache_read_input_tokens"))
    # Anthropic's `input_tokens` leaves out what was read from the cache or written to it.
    uncached = as_count(usage.get("input_tokens")) + as_count(usage.get("cache_creation_input_tokens"))
    return Usage(uncached + cached, as_count(usage.get("output_tokens")), cached)


class _Assembler(Assembler):
    def __init__(self) -> None:
        self._message: Json = {}
        self._usage: Json = {}
        self._blocks: dict[int, Fragments] = {}
        self._stop_reason = ""
        self._stopped = False
        self._error: str | None = None

    def add(self, event: Json) -> None:
        event = as_object(event)
        kind, index = type_of(event), as_index(event.get("index")) or 0
        delta = as_object(event.get("delta"))
        if kind == "content_block_delta" and type_of(delta) in _DELTAS:
            name, block_type = _DELTAS[type_of(delta)]
            if index not in self._blocks:
                self._blocks[index] = Fragments({"type": block_type})
            self._blocks[index].pieces[name].append(as_text(delta.get(name)))
        elif kind == "content_block_start":
            self._blocks[index] = Fragments(as_object(event.get("content_block")))
        elif kind == "message_start":
            self._message = as_object(event.get("message"))
            self._stop_reason = as_text(self._message.get("stop_reason"))
            self._usage.update(without_nulls(as_object(self._message.get("usage"))))
        elif kind == "message_delta":
            self._stop_reason = as_text(delta.get("stop_reason")) or self._stop_reason
            self._usage.update(without_nulls(as_object(event.get("usage"))))  # running totals
        elif kind == "message_stop":
            self._stopped = True
        elif replies.holds_error(event):
            self._error = self._error or replies.error_text(event)

    def result(self, *, done: bool = False) -> Response:
        content = as_objects(self._message.get("content"))
        content += [_whole(self._blocks[index]) for index in sorted(self._blocks)]
        response = _read_message(
            {**self._message, "content": content, "stop_reason": self._stop_reason, "usage": self._usage}
        )
        ended = done or self._stopped or bool(self._stop_reason)
        if self._error:
            response.status, response.error = "error", self._error
        elif not ended:
            response.status = "incomplete"
        elif not (self._message or content):
            response.status, response.error = "error", replies.EMPTY_STREAM
        if not content and response.status != "ok":
            response.replies, response.finish_reasons = [], []
        return response


def _whole(fragments: Fragments) -> Json:
    block = dict(fragments.fields)
    for name, text in fragments.texts().items():
        if name != "partial_json":
            block[name] = as_text(block.get(name)) + text
        elif text:  # kept as text, since a stream may stop in the middle of it
            block["input"] = text
    return block
