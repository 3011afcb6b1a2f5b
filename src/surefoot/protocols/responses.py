"""OpenAI's Responses."""

from collections.abc import Sequence
from typing import Any

from surefoot.protocols import bodies, replies, responses_reply
from surefoot.protocols.base import Assembler, Protocol, Turn
from surefoot.protocols.chat import assistant_turn
from surefoot.protocols.content import PARAGRAPH, SYSTEM_ROLES, media_of, readable, text_of, with_text
from surefoot.protocols.responses_stream import ResponsesAssembler
from surefoot.protocols.values import as_object, as_objects, as_text, json_text, type_of
from surefoot.records import Injection, Json, Request, Response

_CLIENT_TOOLS = frozenset(
    {"function", "custom", "local_shell", "apply_patch", "computer", "computer_use", "computer_use_preview"}
)
# A stored `prompt` may bring tools of its own, which the request does not show.
_PROVIDER_FEATURES = ("conversation", "background", "prompt")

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


class Responses(Protocol):
    """An `input` that is a string is read as one user item. Leading system items stay in `messages`.

    A chained request inherits input items but not `instructions`. So system text joins the leading system
    items of a request that continues nothing, and its chain then inherits it. Otherwise it goes in
    `instructions`, every time. Either way the model sees it exactly once.
    """

    name = "responses"
    path = "/responses"

    def read_request(self, body: Json) -> Request:
        request = bodies.split_body(self.name, body)
        params = request.params
        if params.get("instructions") is not None:
            request.system = params.pop("instructions")
        if isinstance(params.get("input"), str):
            request.messages = [{"role": "user", "content": params.pop("input")}]
        elif params.get("input") not in (None, []):
            request.messages = bodies.object_list(params.pop("input"), "input")
        return request

    def body(self, request: Request, injections: Sequence[Injection] = ()) -> Json:
        instructions, items = request.system, list(request.messages)
        following: dict[int, str] = {}
        for injection in bodies.placeable(request, injections):
            index = self._system_item(request) if injection.after is None else injection.after
            if index is None:
                instructions = with_text(instructions, injection.text, "input_text")
            elif field := _text_field(items[index]):
                longer = with_text(items[index].get(field), injection.text, "input_text")
                items[index] = {**items[index], field: longer}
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
        return assistant_turn(responses_reply.reply_of([item]))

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
                messages.append(responses_reply.reply_of(output))
                output = []
            answers = {"tool_call_id": as_text(item.get("call_id"))} if turn.role == "tool" else {}
            messages.append({"role": turn.role, **answers, "content": readable(turn)})
        return [*messages, responses_reply.reply_of(output)] if output else messages

    def read_response(self, body: Any, status: int = 200) -> Response:
        body = replies.parsed(body)
        fields = as_object(body)
        is_response = isinstance(fields.get("output"), list) or fields.get("object") == "response"
        if 200 <= status < 300 and is_response:
            return responses_reply.read_response(fields)
        return replies.failure(body, status)

    def assembler(self) -> Assembler:
        return ResponsesAssembler()

    def why_not_probe(self, request: Request) -> str | None:
        params = bodies.sent_params(request)
        if feature := bodies.first_set(params, _PROVIDER_FEATURES):
            return bodies.provider_feature(feature)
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
        if bodies.searches(request.model):
            return bodies.SEARCH_MODEL
        if params.get("max_output_tokens") == 0 or as_object(params.get("prompt_cache_options")).get(
            "prewarm"
        ):
            return bodies.NO_TOKENS
        return None

    def for_sampling(self, request: Request) -> Request:
        return bodies.for_one_sample(request, store=False)

    def question(self, model: str, text: str, max_tokens: int) -> Request:
        params = {"max_output_tokens": max_tokens, "store": False}
        return Request(self.name, model, messages=[{"role": "user", "content": text}], params=params)

    def error_body(self, status: int, message: str) -> Json:
        return replies.openai_error(status, message)

    def previous_response(self, request: Request) -> str | None:
        return as_text(request.params.get("previous_response_id")) or None

    def conversation(self, request: Request) -> str | None:
        named = bodies.sent_params(request).get("conversation")
        return as_text(named) or as_text(as_object(named).get("id")) or None

    def keeps_history(self, request: Request) -> bool:
        return bool(self.previous_response(request) or self.conversation(request))

    def hides_history(self, request: Request) -> bool:
        opaque = any(type_of(item) in ("compaction", "item_reference") for item in request.messages)
        return opaque or self.keeps_history(request)

    def keeps_system_text(self, request: Request) -> bool:
        return self._system_item(request) is not None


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
