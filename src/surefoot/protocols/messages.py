"""Anthropic's Messages."""

import re
from collections.abc import Sequence
from typing import Any

from surefoot.protocols import bodies, messages_reply, replies
from surefoot.protocols.base import Assembler, Protocol, Turn
from surefoot.protocols.chat import assistant_turn
from surefoot.protocols.content import (
    media_of,
    readable,
    text_of,
    with_system_text,
    with_text_in,
    without_billing,
)
from surefoot.protocols.messages_stream import MessagesAssembler
from surefoot.protocols.values import as_object, as_objects, as_text, type_of
from surefoot.records import Injection, Json, Request, Response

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


class Messages(Protocol):
    name = "messages"
    path = "/messages"

    def read_request(self, body: Json) -> Request:
        request = bodies.split_body(self.name, body)
        request.messages = bodies.object_list(request.params.pop("messages", None), "messages")
        if request.params.get("system") is not None:
            request.system = request.params.pop("system")
        return request

    def body(self, request: Request, injections: Sequence[Injection] = ()) -> Json:
        system, messages = request.system, list(request.messages)
        for injection in bodies.placeable(request, injections):
            if injection.after is None:
                system = with_system_text(system, injection.text)
            else:
                messages[injection.after] = with_text_in(messages[injection.after], injection.text)
        return bodies.join_body(request, system=system, messages=messages)

    def turn(self, message: Json) -> Turn:
        message = as_object(message)
        role, content = message.get("role"), message.get("content")
        if role == "assistant":
            return assistant_turn(messages_reply.reply_of(content))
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
                reply = messages_reply.reply_of(content)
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

    def read_response(self, body: Any, status: int = 200) -> Response:
        body = replies.parsed(body)
        fields = as_object(body)
        if (
            200 <= status < 300
            and isinstance(fields.get("content"), list)
            and not replies.holds_error(fields)
        ):
            return messages_reply.read_message(fields)
        return replies.failure(body, status)

    def assembler(self) -> Assembler:
        return MessagesAssembler()

    def why_not_probe(self, request: Request) -> str | None:
        params = bodies.sent_params(request)
        for tool in map(as_object, bodies.all_tools(request)):
            if not _CLIENT_TOOL.fullmatch(type_of(tool)):
                return bodies.provider_tool(type_of(tool))
        if feature := bodies.first_set(params, _PROVIDER_FEATURES):
            return bodies.provider_feature(feature)
        if bodies.searches(request.model):
            return bodies.SEARCH_MODEL
        return bodies.NO_TOKENS if params.get("max_tokens") == 0 else None

    def for_sampling(self, request: Request) -> Request:
        return bodies.for_one_sample(request)

    def question(self, model: str, text: str, max_tokens: int) -> Request:
        params = {"max_tokens": max_tokens}
        return Request(self.name, model, messages=[{"role": "user", "content": text}], params=params)

    def hides_history(self, request: Request) -> bool:
        blocks = (block for message in request.messages for block in as_objects(message.get("content")))
        return any(type_of(block) == "compaction" for block in blocks)

    def error_body(self, status: int, message: str) -> Json:
        kind = _ERROR_TYPES.get(status, "api_error" if status >= 500 else "invalid_request_error")
        return {"type": "error", "error": {"type": kind, "message": message}}


def _results(content: Any) -> list[Json]:
    return [block for block in as_objects(content) if type_of(block) == "tool_result"]


def _turn_of(content: Any) -> Turn:
    return Turn("user", text_of(content), (), media_of(content))
