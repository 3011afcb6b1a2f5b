"""OpenAI's chat completions, which is also the form that LiteLLM takes."""

import re
from collections.abc import Sequence
from typing import Any

from surefoot.protocols import bodies, chat_reply, replies
from surefoot.protocols.base import Assembler, Call, Protocol, Turn
from surefoot.protocols.chat_stream import ChatAssembler
from surefoot.protocols.content import (
    PARAGRAPH,
    SYSTEM_ROLES,
    media_of,
    text_of,
    with_text_in,
    without_billing,
)
from surefoot.protocols.values import as_object, as_objects, canonical_arguments, type_of
from surefoot.records import Injection, Json, Request, Response

# Each makes some provider search, run tools or keep state with no entry in `tools`.
_PROVIDER_FEATURES = (
    "web_search_options",
    "search_parameters",
    "enable_search",
    "plugins",
    "data_sources",
    "vector_store_ids",
    "mcp_servers",
    "container",
    "conversation",
    "background",
)
_OPENAI_MODEL = re.compile(r"(?:^|/)(?:gpt-\d|o\d)")


class Chat(Protocol):
    name = "chat"
    path = "/chat/completions"

    def read_request(self, body: Json) -> Request:
        request = bodies.split_body(self.name, body)
        messages = bodies.object_list(request.params.pop("messages", None), "messages")
        leading = bodies.leading_system(messages)
        request.system, request.messages = messages[:leading] or None, messages[leading:]
        return request

    def body(self, request: Request, injections: Sequence[Injection] = ()) -> Json:
        system, messages = list(request.system or ()), list(request.messages)
        for injection in bodies.placeable(request, injections):
            if injection.after is not None:
                messages[injection.after] = with_text_in(messages[injection.after], injection.text)
            elif system:
                system[-1] = with_text_in(system[-1], injection.text)
            elif (late := _first_system(messages)) is not None:
                messages[late] = with_text_in(messages[late], injection.text)
            else:
                system.append({"role": "system", "content": injection.text})
        return bodies.join_body(request, messages=system + messages)

    def turn(self, message: Json) -> Turn:
        message = as_object(message)
        role, content = message.get("role"), message.get("content")
        if role == "assistant":
            return assistant_turn(message)
        if role in SYSTEM_ROLES:
            return Turn("system", text_of(content))
        return Turn(
            "tool" if role in ("tool", "function") else "user", text_of(content), (), media_of(content)
        )

    def system_text(self, request: Request) -> str:
        texts = (text_of(without_billing(message.get("content"))) for message in as_objects(request.system))
        return PARAGRAPH.join(filter(None, texts))

    def chat_messages(self, request: Request) -> list[Json]:
        return [*(request.system or ()), *request.messages]

    def read_response(self, body: Any, status: int = 200) -> Response:
        body = replies.parsed(body)
        if 200 <= status < 300 and as_objects(as_object(body).get("choices")):
            return chat_reply.read_completion(body)
        return replies.failure(body, status)

    def assembler(self) -> Assembler:
        return ChatAssembler()

    def why_not_probe(self, request: Request) -> str | None:
        params = bodies.sent_params(request)
        for tool in map(as_object, bodies.all_tools(request)):
            # LiteLLM also takes a function with no type, and Gemini's own tools have none either.
            kind = type_of(tool) or ("function" if "function" in tool or "name" in tool else "")
            if kind not in ("function", "custom"):
                return bodies.provider_tool(kind)
        if feature := bodies.first_set(params, _PROVIDER_FEATURES):
            return bodies.provider_feature(feature)
        if bodies.searches(request.model):
            return bodies.SEARCH_MODEL
        modalities = params.get("modalities")
        if params.get("audio") or (isinstance(modalities, list) and any(m != "text" for m in modalities)):
            return "it asks for a reply that is not text"
        if 0 in (params.get("max_tokens"), params.get("max_completion_tokens")):
            return bodies.NO_TOKENS
        return None

    def for_sampling(self, request: Request) -> Request:
        if not bodies.sent_params(request).get("store"):  # other providers refuse the field
            return bodies.for_one_sample(request)
        # OpenAI takes `metadata` only for a completion that it stores.
        return bodies.for_one_sample(request, drop=["metadata"], store=False)

    def question(self, model: str, text: str, max_tokens: int) -> Request:
        # OpenAI's newer models refuse `max_tokens`, and some other servers know nothing else.
        limit = "max_completion_tokens" if _OPENAI_MODEL.search(model) else "max_tokens"
        return Request(
            self.name, model, messages=[{"role": "user", "content": text}], params={limit: max_tokens}
        )

    def error_body(self, status: int, message: str) -> Json:
        return replies.openai_error(status, message)


def assistant_turn(message: Json) -> Turn:
    """The turn of an assistant message in chat form, which all protocols reduce theirs to."""
    calls = []
    for call in chat_reply.tool_calls(message):
        fields = call[call["type"]]
        arguments = canonical_arguments(fields.get("arguments") or fields.get("input"))
        calls.append(Call(call["id"], fields["name"], arguments))
    return Turn("assistant", text_of(message.get("content"), "") + chat_reply.refusal(message), tuple(calls))


def _first_system(messages: list[Json]) -> int | None:
    return next((i for i, message in enumerate(messages) if message.get("role") in SYSTEM_ROLES), None)
