"""OpenAI's Responses."""

from collections.abc import Sequence

from surefoot.protocols import bodies, chat, replies
from surefoot.protocols.base import Assembler, Fragments, Protocol
from surefoot.protocols.content import (
    PARAGRAPH,
    SYSTEM_ROLES,
    Turn,
    is_from_program,
    media_of,
    readable,
    text_of,
    with_text,
    with_text_in,
)
from surefoot.protocols.values import (
    as_count,
    as_index,
    as_object,
    as_objects,
    as_text,
    json_text,
    type_of,
    without_nulls,
)
from surefoot.records import Injection, Json, Request, Response, Usage

_FIELDS = (
    *("input", "instructions", "max_output_tokens", "max_tool_calls", "text", "reasoning", "include"),
    *("previous_response_id", "background", "prompt", "truncation", "context_management"),
)
_CLIENT_TOOLS = frozenset(
    {"function", "custom", "local_shell", "apply_patch", "computer", "computer_use", "computer_use_preview"}
)
# A stored `prompt` may bring tools of its own, which the request does not show.
_PROVIDER_FEATURES = ("conversation", "background", "prompt")

# The items by which a log is known to be in this form.
ITEM_TYPES = ("function_call", "function_call_output", "reasoning", "custom_tool_call")
_SETTINGS = frozenset({"additional_tools", "compaction_trigger", "configuration_update"})
_RESULTS = frozenset(
    {
        "function_call_output",
        "custom_tool_call_output",
        "computer_call_output",
        "local_shell_call_output",
        "shell_call_output",
        "apply_patch_call_output",
        "tool_search_output",
        "mcp_approval_response",
    }
)
# The other results have a fixed shape, which added text would break.
_FREE_TEXT_RESULTS = frozenset({"function_call_output", "custom_tool_call_output"})
# Built-in tools that the client runs, and the fields that may say what it is to do.
_ACTIONS = {
    "apply_patch_call": ("operation",),
    "computer_call": ("action", "actions"),
    "local_shell_call": ("action",),
    "shell_call": ("action",),
    "tool_search_call": ("arguments",),
}
# What the provider's own tools were asked, where that is not in `arguments` or `action`.
_ASKED = ("queries", "code", "revised_prompt")

_FINAL_STATES = {
    "response.completed": "completed",
    "response.done": "completed",
    "response.incomplete": "incomplete",
    "response.failed": "failed",
}
# The type of item that each delta belongs to, and what it adds to.
_DELTAS = {
    "response.output_text.delta": ("message", "text"),
    "response.refusal.delta": ("message", "refusal"),
    "response.function_call_arguments.delta": ("function_call", "arguments"),
    "response.custom_tool_call_input.delta": ("custom_tool_call", "input"),
    "response.reasoning_summary_text.delta": ("reasoning", "summary"),
    "response.reasoning_text.delta": ("reasoning", "reasoning"),
}


class _Responses(Protocol):
    """An `input` that is a string is read as one user item. Leading system items stay in `messages`.

    A chained request inherits input items but not `instructions`. So system text joins the leading system
    items of a request that continues nothing, and its chain then inherits it. Otherwise it goes in
    `instructions`, every time. Either way the model sees it exactly once.
    """

    name = "responses"
    path = "/responses"
    history_field = "input"
    system_field = "instructions"
    chains_replies = True
    last_events = ("response.completed", "response.incomplete", "response.failed")
    litellm_function = "responses"
    litellm_async_function = "aresponses"
    litellm_positional = ("input", "model")
    litellm_fields = frozenset(bodies.OPENAI_FIELDS + _FIELDS)
    litellm_required = ("input",)

    def read_request(self, body: Json) -> Request:
        request = bodies.split_body(self.name, body, self.system_field)
        params = request.params
        if isinstance(params.get("input"), str):
            request.messages = [{"role": "user", "content": params.pop("input")}]
        elif params.get("input") not in (None, []):
            request.messages = bodies.object_list(params.pop("input"), "input")
        return request

    def body(self, request: Request, injections: Sequence[Injection] = ()) -> Json:
        instructions, items = request.system, list(request.messages)
        following: dict[int, str] = {}
        for injection in bodies.injectable(request, injections):
            index = self._system_item(request) if injection.after is None else injection.after
            if index is None:
                instructions = with_text(instructions, injection.text, "input_text")
            elif field := _text_field(items[index]):
                items[index] = with_text_in(items[index], injection.text, "input_text", field)
            else:
                # A user item among the results of parallel calls would part them from their calls.
                while index + 1 < len(items) and type_of(items[index + 1]) in _RESULTS:
                    index += 1
                following[index] = with_text(following.get(index), injection.text)
        for index in sorted(following, reverse=True):
            items.insert(index + 1, {"role": "user", "content": following[index]})
        return bodies.join_body(request, instructions=instructions, input=items or None)

    def _system_item(self, request: Request) -> int | None:
        if self.keeps_history(request):
            return None
        leading = bodies.leading_system(request.messages)
        return leading - 1 if leading else None

    def turn(self, message: Json) -> Turn:
        item = as_object(message)
        kind, role = type_of(item), item.get("role")
        if _is_result(item):
            return _result_turn(item)
        if role in SYSTEM_ROLES or kind in _SETTINGS:
            return Turn("system", text_of(item.get("content")))
        if role == "user":
            return Turn("user", text_of(item.get("content")), (), media_of(item.get("content")))
        return replies.assistant_turn(_reply_of([item]))

    def system_text(self, request: Request) -> str:
        leading = request.messages[: bodies.leading_system(request.messages)]
        texts = [text_of(request.system), *(text_of(item.get("content")) for item in leading)]
        return PARAGRAPH.join(filter(None, texts))

    def chat_messages(self, request: Request) -> list[Json]:
        system = self.system_text(request)
        messages: list[Json] = [{"role": "system", "content": system}] if system else []
        output: list[Json] = []
        for item in request.messages[bodies.leading_system(request.messages) :]:
            turn = self.turn(item)
            if turn.role == "assistant":
                if turn.text or turn.calls:
                    output.append(item)
                continue
            if output:
                messages.append(_reply_of(output))
                output = []
            answers = {"tool_call_id": as_text(item.get("call_id"))} if turn.role == "tool" else {}
            messages.append({"role": turn.role, **answers, "content": readable(turn)})
        return [*messages, _reply_of(output)] if output else messages

    def _read_reply(self, body: Json) -> Response | None:
        is_reply = isinstance(body.get("output"), list) or body.get("object") == "response"
        return _read_output(body) if is_reply else None

    def assembler(self) -> Assembler:
        return _Assembler()

    def why_not_probe(self, request: Request) -> str | None:
        if why := bodies.provider_state(request, _PROVIDER_FEATURES):
            return why
        tools = bodies.all_tools(request)
        for item in request.messages:
            kind = type_of(item)
            if kind == "mcp_approval_response":
                return "sending its mcp_approval_response again would approve the call again"
            if kind == "additional_tools":
                return "its additional_tools item adds tools that the provider may run"
            if kind == "tool_search_output":
                tools += as_objects(item.get("tools"))
        for tool in map(as_object, tools):
            for member in as_objects(tool.get("tools")) if type_of(tool) == "namespace" else [tool]:
                if not _runs_at_client(member):
                    return bodies.provider_tool(type_of(member))
        params = bodies.sent_params(request)
        prewarms = as_object(params.get("prompt_cache_options")).get("prewarm")
        no_tokens = prewarms or params.get("max_output_tokens") == 0
        return bodies.provider_search(request) or (bodies.NO_TOKENS if no_tokens else None)

    def for_sampling(self, request: Request) -> Request:
        return bodies.for_one_sample(request, store=False)

    def takes_text(self, request: Request, index: int) -> bool:
        call_id = request.messages[index].get("call_id")
        return not any(is_from_program(item) for item in request.messages if item.get("call_id") == call_id)

    def _question_params(self, model: str, max_tokens: int) -> Json:
        return {"max_output_tokens": max_tokens, "store": False}

    def encode_error(self, status: int, message: str) -> bytes:
        event = self.error_body(status, message)
        # The flat fields are the documented event, but OpenAI's SDK raises only on an `error` object.
        event |= {"type": "error", "code": event["error"]["type"], "message": message, "param": None}
        return self.encode_event(event)

    def recognises(self, messages: list[Json]) -> bool:
        return any(type_of(item) in ITEM_TYPES for item in messages)

    def previous_response(self, request: Request) -> str | None:
        return as_text(request.params.get("previous_response_id")) or None

    def conversation(self, request: Request) -> str | None:
        named = bodies.sent_params(request).get("conversation")
        return as_text(named) or as_text(as_object(named).get("id")) or None

    def hides_history(self, request: Request) -> bool:
        opaque = any(type_of(item) in ("compaction", "item_reference") for item in request.messages)
        return opaque or self.keeps_history(request)

    def keeps_system_text(self, request: Request) -> bool:
        return self._system_item(request) is not None


RESPONSES: Protocol = _Responses()


def _is_result(item: Json) -> bool:
    return type_of(item) in _RESULTS and item.get("execution") != "server"


def _result_turn(item: Json) -> Turn:
    output = item.get("output")
    if type_of(item) == "shell_call_output":
        streams = [part.get(name) for part in as_objects(output) for name in ("stdout", "stderr")]
        return Turn("tool", text_of(streams))
    if type_of(item) == "mcp_approval_response":
        return Turn("tool", json_text({"approve": item.get("approve")}))
    parts = [output] if isinstance(output, dict) else output
    return Turn("tool", text_of(parts), (), media_of(parts))


def _text_field(item: Json) -> str | None:
    """The field of an item that text may be added to."""
    if type_of(item) in _FREE_TEXT_RESULTS:
        return "output"
    if type_of(item) in ("", "message") and item.get("role") in ("user", *SYSTEM_ROLES):
        return "content"
    return None


def _runs_at_client(tool: Json) -> bool:
    kind = type_of(tool)
    if kind == "shell":
        return type_of(as_object(tool.get("environment"))) == "local"
    if kind == "tool_search":
        return tool.get("execution") == "client"
    return kind in _CLIENT_TOOLS


def _read_output(body: Json) -> Response:
    response = replies.begin_response(body, _usage)
    output = as_objects(body.get("output"))
    reply, state, reason = _reply_of(output), body.get("status"), None
    if state == "failed" or body.get("error"):
        response.status, response.error = "error", replies.error_text(body.get("error"))
    elif state in ("queued", "in_progress", "cancelled"):
        response.status = "incomplete"
    elif state == "incomplete":  # the provider ended the reply, as chat's `length` does
        reason = replies.finish_reason(as_object(body.get("incomplete_details")).get("reason")) or "length"
    else:
        reason = "tool_calls" if "tool_calls" in reply else "stop"
    if output or response.status == "ok":
        response.replies, response.finish_reasons = [reply], [reason]
    return response


def _reply_of(items: list[Json]) -> Json:
    texts: list[str] = []
    refusals: list[str] = []
    calls, ran, reasoning = [], [], []
    for item in items:
        kind = type_of(item)
        if kind in ("message", ""):
            content = item.get("content")
            for part in content if isinstance(content, list) else [content]:
                refused = type_of(as_object(part)) == "refusal"
                (refusals if refused else texts).append(text_of([part]))
        elif kind == "reasoning":
            reasoning.append({name: value for name, value in item.items() if value})
        elif call := _client_call(item):
            calls.append(call)
        elif kind.endswith("_call"):
            ran.append(_provider_call(item))
    return replies.reply(
        "".join(texts),
        tool_calls=calls,
        provider_calls=ran,
        refusal="".join(refusals),
        reasoning_items=reasoning,
    )


def _provider_call(item: Json) -> Json:
    name = ".".join(filter(None, (as_text(item.get("server_label")), as_text(item.get("name")))))
    asked = item.get("arguments") or item.get("action") or {key: item[key] for key in _ASKED if item.get(key)}
    return replies.function_call(item.get("id"), name or type_of(item).removesuffix("_call"), asked)


def _client_call(item: Json) -> Json | None:
    kind, call_id = type_of(item), item.get("call_id")
    name = ".".join(filter(None, (as_text(item.get("namespace")), as_text(item.get("name")))))
    if kind == "function_call":
        return replies.function_call(call_id, name, item.get("arguments"))
    if kind == "custom_tool_call":
        return replies.custom_call(call_id, name, item.get("input"))
    hosted = type_of(as_object(item.get("environment"))).startswith("container")
    if kind not in _ACTIONS or hosted or item.get("execution") == "server":
        return None
    # SDKs add or drop null fields when they send an item back.
    action = next(filter(None, map(item.get, _ACTIONS[kind])), None)
    if isinstance(action, list):
        action = {"actions": [without_nulls(step) for step in as_objects(action)]}
    return replies.function_call(call_id, kind.removesuffix("_call"), without_nulls(as_object(action)))


def _usage(usage: Json) -> Usage | None:
    if usage.get("input_tokens") is None and usage.get("output_tokens") is None:
        return chat.read_usage(usage)  # LiteLLM rewrites a stream's last event in chat's words
    cached = as_object(usage.get("input_tokens_details")).get("cached_tokens")
    return Usage(as_count(usage.get("input_tokens")), as_count(usage.get("output_tokens")), as_count(cached))


class _Assembler(Assembler):
    """The last event carries the whole response.

    The others matter when a stream is cut short, and for servers that leave the output out of that event.
    """

    def __init__(self) -> None:
        self._response: Json = {}
        self._items: dict[int | str, Fragments] = {}
        self._final_state: str | None = None
        self._error: str | None = None

    def add(self, event: Json) -> None:
        event = as_object(event)
        kind = type_of(event)
        if kind in _DELTAS:
            item_type, name = _DELTAS[kind]
            key = _key(event, event.get("item_id"))
            if key not in self._items:
                self._items[key] = Fragments({"type": item_type})
            self._items[key].pieces[name].append(as_text(event.get("delta")))
        elif kind in ("response.output_item.added", "response.output_item.done"):
            item = as_object(event.get("item"))
            self._items[_key(event, item.get("id"))] = Fragments(item)
        elif kind == "response.error" or replies.holds_error(event):
            self._error = self._error or replies.error_text(event)
        elif self._final_state is None:
            self._response = as_object(event.get("response")) or self._response
            self._final_state = _FINAL_STATES.get(kind)

    def result(self, *, done: bool = False) -> Response:
        # `done` is no evidence here: only the last event ends a response.
        state = self._final_state or "in_progress"
        if state == "completed" and self._response.get("status") in ("incomplete", "failed", "cancelled"):
            state = self._response["status"]
        output = as_objects(self._response.get("output")) if self._final_state else []
        output = output or [_whole(item) for item in self._items.values()]
        response = _read_output({**self._response, "status": state, "output": output})
        if self._error:
            response.status, response.error = "error", self._error
        return response


def _key(event: Json, item_id: object) -> int | str:
    index = as_index(event.get("output_index"))
    return as_text(item_id) if index is None else index


def _whole(fragments: Fragments) -> Json:
    item, parts = dict(fragments.fields), []
    for name, text in fragments.texts().items():
        if name == "refusal":
            parts.append({"type": "refusal", "refusal": text})
        elif name in ("text", "reasoning"):
            parts.append({"type": "output_text" if name == "text" else "reasoning_text", "text": text})
        else:
            item[name] = [{"type": "summary_text", "text": text}] if name == "summary" else text
    return item | {"content": parts} if parts else item
