"""Message content, which every protocol gives as a string or as a list of typed parts."""

from hashlib import blake2b
from typing import Any, Literal, NamedTuple

from surefoot.protocols.values import as_object, as_objects, as_text, json_text, type_of
from surefoot.records import Json
from surefoot.text import composed

SYSTEM_ROLES = ("system", "developer")
THINKING = ("thinking", "redacted_thinking")
PARAGRAPH = "\n\n"

_BILLING_HEADER = "x-anthropic-billing-header"
_TEXT_PARTS = frozenset({"text", "input_text", "output_text", ""})
_MEDIA_PARTS = frozenset(
    {
        "audio_url",
        "computer_screenshot",
        "container_upload",
        "document",
        "file",
        "image",
        "image_url",
        "input_audio",
        "input_file",
        "input_image",
        "search_result",
        "video_url",
    }
)
# Says how to treat a part, not what it holds.
_HINTS = frozenset({"type", "cache_control", "prompt_cache_breakpoint", "detail", "citations"})


class Call(NamedTuple):
    """A tool call. `arguments` is JSON text, or whatever the model wrote instead."""

    id: str
    name: str
    arguments: str


class Turn(NamedTuple):
    """One entry of `Request.messages`, reduced to what stays the same when a client sends it again.

    Cache markers, null fields, reasoning, and the choice of string or list content are left out.
    `tool` is any entry that returns a tool's result, and `system` a late instruction.
    """

    role: Literal["user", "assistant", "tool", "system"]
    text: str
    calls: tuple[Call, ...] = ()
    media: tuple[str, ...] = ()  # identifies each image, file or sound


def text_of(content: Any, separator: str = "\n") -> str:
    if isinstance(content, str):
        return content
    if not isinstance(content, list | tuple):
        return ""
    return separator.join(filter(None, map(_part_text, content)))


def _part_text(part: Any) -> str:
    if not isinstance(part, dict):
        return as_text(part)
    kind = type_of(part)
    if kind == "refusal":
        return as_text(part.get("refusal"))
    return as_text(part.get("text")) if kind in _TEXT_PARTS else ""


def media_of(content: Any) -> tuple[str, ...]:
    """A short name for each part that is not text: its type and a digest of its source."""
    if isinstance(content, str):
        return ()
    return tuple(_media_name(part) for part in as_objects(content) if type_of(part) in _MEDIA_PARTS)


def _media_name(part: Json) -> str:
    source: Json = {}
    for key, value in part.items():
        source.update(value if isinstance(value, dict) and key not in _HINTS else {key: value})
    # `image_url` holds either the address or an object with it.
    values = sorted(
        composed(as_text(value) or json_text(value))
        for key, value in source.items()
        if key not in _HINTS and value is not None
    )
    digest = blake2b("\0".join(values).encode(errors="replace"), digest_size=8).hexdigest()
    return f"{part['type']}:{digest}"


def without_billing(system: Any) -> Any:
    """System content without Claude Code's billing header, which changes from request to request."""
    if isinstance(system, str):
        return system.partition("\n")[2].lstrip("\n") if system.startswith(_BILLING_HEADER) else system
    if isinstance(system, list | tuple):
        return [without_billing(_part_text(part)) for part in system]
    return system


def with_text(content: Any, text: str, part_type: str = "text", *, first: bool = False) -> Any:
    """The content with `text` at its end, or its start. A string stays one, as some servers take no list.

    A lone text part grows just as a string does: clients send one message in either form, and signed
    reasoning holds only if both come out the same.
    """
    if content in (None, ""):
        return text
    if not isinstance(content, list | tuple | dict):
        return f"{text}{PARAGRAPH}{content}" if first else f"{content}{PARAGRAPH}{text}"
    parts, added = as_parts(content), {"type": part_type, "text": text}
    if len(parts) == 1 and type_of(lone := as_object(parts[0])) == part_type:
        return [lone | {"text": with_text(lone.get("text"), text, first=first)}]
    return [added, *parts] if first else [*parts, added]


def with_part(content: Any, text: str, part_type: str = "text") -> list[Any]:
    """The content as a list, its own parts unchanged, with `text` as one more."""
    return [*as_parts(content), {"type": part_type, "text": text}]


def as_parts(content: Any) -> list[Any]:
    if isinstance(content, list | tuple):
        return list(content)
    if content in (None, ""):
        return []
    return [content if isinstance(content, dict) else {"type": "text", "text": str(content)}]


def with_system_text(system: Any, text: str, part_type: str = "text") -> Any:
    """As `with_text`, sparing a list's parts, whose cache other runs share, and the billing header."""
    apart = isinstance(system, list | tuple) or as_text(system).startswith(_BILLING_HEADER)
    return (with_part if apart else with_text)(system, text, part_type)


def with_text_in(message: Json, text: str, part_type: str = "text", field: str = "content") -> Json:
    """A copy of one of OpenAI's messages with `text` at the end of its content."""
    extend = with_system_text if message.get("role") in SYSTEM_ROLES else with_text
    return {**message, field: extend(message.get(field), text, part_type)}


def without_thinking(message: Json) -> Json:
    """A copy without Anthropic's signed blocks."""
    parts = as_objects(message.get("content"))
    kept = [part for part in parts if not (type_of(part) in THINKING and part.keys() & {"signature", "data"})]
    return message | ({"content": kept} if len(kept) < len(parts) else {})


def is_from_program(call: Json) -> bool:
    """Whether code that the provider runs made a tool call, and so will parse its result."""
    return type_of(as_object(call.get("caller"))) not in ("", "direct")


def readable(turn: Turn) -> str:
    """A turn's text, with a placeholder for each image, file or sound."""
    placeholders = [f"[{name.partition(':')[0]}]" for name in turn.media]
    return "\n".join(filter(None, [turn.text, *placeholders]))
