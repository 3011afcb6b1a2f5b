"""OpenAI's chat completions, as providers send them and as LiteLLM dumps them."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from surefoot import jsonio
from surefoot.protocols import bodies, replies
from surefoot.protocols.base import Assembler, Fragments, Protocol
from surefoot.protocols.content import (
    PARAGRAPH,
    SYSTEM_ROLES,
    Turn,
    is_from_program,
    media_of,
    text_of,
    with_text,
    with_text_in,
    without_billing,
    without_thinking,
)
from surefoot.protocols.values import (
    arguments_text,
    as_count,
    as_index,
    as_object,
    as_objects,
    as_text,
    type_of,
    without_nulls,
)
from surefoot.records import Injection, Json, Request, Response, Usage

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
_FIELDS = (
    *("messages", "max_tokens", "max_completion_tokens", "n", "seed", "stop", "top_k", "logprobs"),
    *("frequency_penalty", "presence_penalty", "logit_bias", "functions", "function_call", "response_format"),
    *("reasoning_effort", "thinking", "verbosity", "prediction", "modalities", "audio", "web_search_options"),
)
_OPENAI_MODEL = re.compile(r"(?:^|/)(?:gpt-\d|o\d)")


class _Chat(Protocol):
    name = "chat"
    path = "/chat/completions"
    supports_n = True
    takes_chat_tools = True
    stream_end = b"data: [DONE]\n\n"
    litellm_function = "completion"
    litellm_async_function = "acompletion"
    litellm_fields = frozenset(bodies.OPENAI_FIELDS + _FIELDS)

    def read_request(self, body: Json) -> Request:
        request = bodies.split_body(self.name, body)
        messages = bodies.object_list(request.params.pop("messages", None), "messages")
        leading = bodies.leading_system(messages)
        request.system, request.messages = messages[:leading] or None, messages[leading:]
        return request

    def body(self, request: Request, injections: Sequence[Injection] = ()) -> Json:
        system, messages = list(request.system or ()), list(request.messages)
        for injection in bodies.injectable(request, injections):
            if injection.after is not None:
                messages[injection.after] = with_text_in(messages[injection.after], injection.text)
            elif system:
                system[-1] = with_text_in(system[-1], injection.text)
            elif (late := _first(messages, SYSTEM_ROLES)) is not None:
                messages[late] = with_text_in(messages[late], injection.text)
            elif (at := _first(messages, ("user",))) is not None:
                # A system message would replace the server's default one, such as an Ollama Modelfile's.
                content = with_text(messages[at].get("content"), injection.text, first=True)
                messages[at] = messages[at] | {"content": content}
            else:
                system.append({"role": "system", "content": injection.text})
        return bodies.join_body(request, messages=system + messages)

    def turn(self, message: Json) -> Turn:
        message = as_object(message)
        role, content = message.get("role"), message.get("content")
        if role == "assistant":
            return replies.assistant_turn(message)
        if role in SYSTEM_ROLES:
            return Turn("system", text_of(content))
        is_result = role in ("tool", "function")
        return Turn("tool" if is_result else "user", text_of(content), (), media_of(content))

    def system_text(self, request: Request) -> str:
        texts = (text_of(without_billing(message.get("content"))) for message in as_objects(request.system))
        return PARAGRAPH.join(filter(None, texts))

    def chat_messages(self, request: Request) -> list[Json]:
        return [*(request.system or ()), *request.messages]

    def _read_reply(self, body: Json) -> Response | None:
        return _read_completion(body) if as_objects(body.get("choices")) else None

    def assembler(self) -> Assembler:
        return _Assembler()

    def why_not_probe(self, request: Request) -> str | None:
        params = bodies.sent_params(request)
        for tool in map(as_object, bodies.all_tools(request)):
            # LiteLLM also takes a function with no type, and Gemini's own tools have none either.
            kind = type_of(tool) or ("function" if "function" in tool or "name" in tool else "")
            if kind not in ("function", "custom"):
                return bodies.provider_tool(kind)
        if why := bodies.provider_state(request, _PROVIDER_FEATURES) or bodies.provider_search(request):
            return why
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

    def takes_text(self, request: Request, index: int) -> bool:
        asked = next((each for each in request.messages[index::-1] if each.get("role") != "tool"), {})
        return not any(map(is_from_program, as_objects(asked.get("tool_calls"))))

    def without_signed_thinking(self, request: Request) -> Request:
        return replace(request, messages=list(map(_unsigned, request.messages)))

    def _question_params(self, model: str, max_tokens: int) -> Json:
        # OpenAI's newer models refuse `max_tokens`, and some other servers know nothing else.
        return {"max_completion_tokens" if _OPENAI_MODEL.search(model) else "max_tokens": max_tokens}

    def encode_event(self, event: Json) -> bytes:
        return b"data: " + jsonio.dumps(event) + b"\n\n"

    def with_usage(self, body: Json) -> Json | None:
        options = as_object(body.get("stream_options"))
        if not body.get("stream") or options.get("include_usage"):
            return None
        return body | {"stream_options": options | {"include_usage": True}}

    def without_usage(self, event: Json) -> Json | None:
        if not event.get("usage"):
            return event
        for choice in as_objects(event.get("choices")):
            if choice.get("finish_reason") or any(as_object(choice.get("delta")).values()):
                return {name: value for name, value in event.items() if name != "usage"}
        return None

    def is_usage_alone(self, event: Json) -> bool:
        return bool(event.get("usage")) and not event.get("choices")

    def accepts_system(self, system: Any) -> bool:
        return system is None or as_objects(system) == system


CHAT: Protocol = _Chat()


def _first(messages: list[Json], roles: tuple[str, ...]) -> int | None:
    return next((i for i, message in enumerate(messages) if message.get("role") in roles), None)


def _unsigned(message: Json) -> Json:
    """Without Claude's thinking, wherever LiteLLM and OpenRouter carry it. Gemini needs its own back."""
    kept = without_thinking(message)
    kept.pop("thinking_blocks", None)
    if extras := as_object(kept.get("provider_specific_fields")):
        kept["provider_specific_fields"] = _unsigned(extras)
    details = as_objects(kept.get("reasoning_details"))
    if any(as_text(detail.get("format")).startswith("anthropic") for detail in details):
        del kept["reasoning_details"]
    return kept


def _read_completion(body: Json) -> Response:
    response = replies.begin_response(body, read_usage)
    for choice in as_objects(body.get("choices")):
        response.replies.append(_reply(as_object(choice.get("message"))))
        response.finish_reasons.append(replies.finish_reason(choice.get("finish_reason")))
        if choice.get("error") or response.finish_reasons[-1] == "error":
            response.error = replies.error_text(choice.get("error"))
    if replies.holds_error(body):
        response.error = replies.error_text(body)
    if response.error:
        response.status = "error"
    return response


def _reasoning(message: Json) -> str:
    if text := as_text(message.get("reasoning_content")) or as_text(message.get("reasoning")):
        return text
    # Mistral sends its reasoning as parts of the content.
    parts = as_objects(message.get("content"))
    return "".join(text_of(part.get("thinking"), "") for part in parts if type_of(part) == "thinking")


def _reply(message: Json) -> Json:
    audio = as_object(message.get("audio"))
    return replies.reply(
        text_of(message.get("content"), ""),
        tool_calls=replies.tool_calls(message),
        provider_calls=replies.provider_calls(message),
        refusal=replies.refusal(message),
        reasoning_content=_reasoning(message),
        reasoning_details=_compact(message.get("reasoning_details")),
        reasoning_items=_compact(message.get("reasoning_items")),
        thinking_blocks=_compact(message.get("thinking_blocks")),
        annotations=_compact(message.get("annotations")),
        extra_content=as_object(message.get("extra_content")),
        audio={name: audio[name] for name in ("id", "transcript") if audio.get(name)},
    )


def _compact(items: Any) -> list[Json]:
    return [without_nulls(item) for item in as_objects(items)]


def read_usage(usage: Json) -> Usage | None:
    if usage.get("prompt_tokens") is None and usage.get("completion_tokens") is None:
        return None
    cached = (
        as_object(usage.get("prompt_tokens_details")).get("cached_tokens")
        or usage.get("prompt_cache_hit_tokens")
        or usage.get("cache_read_input_tokens")
    )
    return Usage(
        as_count(usage.get("prompt_tokens")), as_count(usage.get("completion_tokens")), as_count(cached)
    )


class _Assembler(Assembler):
    def __init__(self) -> None:
        self._choices: defaultdict[int, _Choice] = defaultdict(_Choice)
        self._id = ""
        self._usage: Json = {}
        self._error: str | None = None

    def add(self, event: Json) -> None:
        event = as_object(event)
        self._id = self._id or as_text(event.get("id"))
        if usage := as_object(event.get("usage") or as_object(event.get("x_groq")).get("usage")):
            self._usage.update(without_nulls(usage))
        if replies.holds_error(event):
            self._error = self._error or replies.error_text(event)
        for choice in as_objects(event.get("choices")):
            self._choices[as_index(choice.get("index")) or 0].add(choice)

    def result(self, *, done: bool = False) -> Response:
        choices = [self._choices[index].whole() for index in sorted(self._choices)]
        response = _read_completion({"id": self._id, "usage": self._usage, "choices": choices})
        if error := self._error or response.error:
            response.status, response.error = "error", error
        elif done and not choices:
            response.status, response.error = "error", replies.EMPTY_STREAM
        elif not done and not (choices and all(response.finish_reasons)):
            response.status = "incomplete"
        return response


@dataclass(slots=True)
class _Call:
    id: str = ""
    custom: bool = False
    name: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    extra_content: Any = None
    same_name: bool = False  # as the call before it, from which no id or index sets it apart

    @property
    def is_echo(self) -> bool:
        """A server that repeats the name in every fragment may do so once more after the arguments."""
        return self.same_name and not any(piece.strip() for piece in self.arguments)

    def is_other_than(self, call_id: str, name: str, piece: str, *, indexed: bool) -> bool:
        """Whether a fragment opens a new call: some servers give all calls one index and one id, or none."""
        if not (name and self.name):
            return False
        if call_id and self.id:
            return call_id != self.id or (piece.startswith("{") and self._is_whole())
        return bool(self.arguments) and (not indexed or self.name != [name] or self._is_whole())

    def _is_whole(self) -> bool:
        ends = bool(self.arguments) and self.arguments[-1].rstrip().endswith("}")
        return ends and isinstance(replies.parsed("".join(self.arguments)), dict)

    def whole(self) -> Json:
        kind, payload = ("custom", "input") if self.custom else ("function", "arguments")
        fields = {"name": "".join(self.name), payload: "".join(self.arguments)}
        return {"id": self.id, kind: fields, "extra_content": self.extra_content}


def _add_reasoning(blocks: list[Fragments], fragment: Json) -> None:
    """Reasoning arrives as fragments of typed blocks, each closed by its signature."""
    last = blocks[-1].fields if blocks else {}
    is_open = blocks and not (last.get("signature") or last.get("data"))
    if not (is_open and type_of(last) == type_of(fragment) and last.get("index") == fragment.get("index")):
        blocks.append(Fragments({}))
    for name, value in fragment.items():
        if name in ("thinking", "text", "summary") and isinstance(value, str):
            blocks[-1].pieces[name].append(value)
        elif value not in (None, ""):
            blocks[-1].fields[name] = value


class _Choice:
    def __init__(self) -> None:
        self._texts: defaultdict[str, list[str]] = defaultdict(list)
        self._blocks: defaultdict[str, list[Fragments]] = defaultdict(list)
        self._lists: defaultdict[str, list[Json]] = defaultdict(list)
        self._calls: list[tuple[int, _Call]] = []
        self._open: dict[int | None, _Call] = {}
        self._by_id: dict[tuple[int | None, str], _Call] = {}
        self._audio_id = ""
        self._extra_content: Any = None
        self._finish_reason = ""
        self._error: Any = None

    def add(self, choice: Json) -> None:
        self._finish_reason = as_text(choice.get("finish_reason")) or self._finish_reason
        self._error = self._error or choice.get("error")
        delta = as_object(choice.get("delta"))
        audio = as_object(delta.get("audio"))
        self._audio_id = self._audio_id or as_text(audio.get("id"))
        self._extra_content = delta.get("extra_content") or self._extra_content
        for name, piece in (
            ("content", text_of(delta.get("content"), "")),
            ("refusal", replies.refusal(delta)),
            ("reasoning_content", _reasoning(delta)),
            ("transcript", as_text(audio.get("transcript"))),
        ):
            if piece:
                self._texts[name].append(piece)
        for name in ("thinking_blocks", "reasoning_details"):
            for fragment in as_objects(delta.get(name)):
                _add_reasoning(self._blocks[name], fragment)
        for name in ("annotations", "reasoning_items"):
            self._lists[name] += as_objects(delta.get(name))
        fragments = as_objects(delta.get("tool_calls"))
        if not fragments and (function := as_object(delta.get("function_call"))):
            fragments = [{"index": 0, "function": function}]
        for fragment in fragments:
            self._add_to_call(fragment)

    def _add_to_call(self, fragment: Json) -> None:
        custom = as_object(fragment.get("custom"))
        fields = custom or as_object(fragment.get("function"))
        index, call_id = as_index(fragment.get("index")), as_text(fragment.get("id"))
        name = as_text(fields.get("name"))
        call = self._by_id.get((index, call_id)) or self._open.get(index)
        piece = arguments_text(fields.get("input" if custom else "arguments"))
        if call is None or call.is_other_than(call_id, name, piece, indexed=index is not None):
            call = _Call(same_name=call is not None and call.name == [name] and not call_id)
            self._calls.append((index or 0, call))
        self._open[index] = call
        if call_id and not call.id:
            call.id = call_id
            self._by_id[index, call_id] = call
        if name and call.name != [name]:  # some servers repeat the name in every fragment
            call.name.append(name)
        if piece:
            call.arguments.append(piece)
        call.custom = call.custom or bool(custom)
        call.extra_content = fragment.get("extra_content") or call.extra_content

    def whole(self) -> Json:
        message: Json = {name: "".join(pieces) for name, pieces in self._texts.items()}
        for name, blocks in self._blocks.items():
            message[name] = [block.fields | block.texts() for block in blocks]
        message |= self._lists
        calls = [call for _, call in sorted(self._calls, key=lambda pair: pair[0]) if not call.is_echo]
        message["tool_calls"] = [call.whole() for call in calls]
        message["audio"] = {"id": self._audio_id, "transcript": message.pop("transcript", "")}
        message["extra_content"] = self._extra_content
        return {"message": message, "finish_reason": self._finish_reason, "error": self._error}
