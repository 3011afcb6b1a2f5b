"""Message content, which every protocol gives as a string or as a list of typed parts."""

from hashlib import blake2b
from typing import Any, Literal, NamedTuple

from surefoot.protocols.values import as_objects, as_text, json_text, type_of
from surefoot.records import Json
from surefoot.text import composed

SYSTEM_ROLES = ("system", "developer")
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


def with_text(content: Any, text: str, part_type: str = "text") -> Any:
    """The content with `text` at its end. A string stays a string, and a list's parts stay as they are."""
    if isinstance(content, list | tuple):
        return [*content, {"type": part_type, "text": text}]
    if isinstance(content, dict):
        return [content, {"type": part_type, "text": text}]
    return f"{content}{PARAGRAPH}{text}" if content not in (None, "") else text


def with_system_text(system: Any, text: str) -> Any:
    """As `with_text`, but never in the billing header's own block, which gateways drop whole."""
    if as_text(system).startswith(_BILLING_HEADER):
        system = [{"type": "text", "text": system}]
    return with_text(system, text)


def with_text_in(message: Json, text: str) -> Json:
    """A copy of a chat or Anthropic message with `text` at the end of its content."""
    extend = with_system_text if message.get("role") in SYSTEM_ROLES else with_text
    return {**message, "content": extend(message.get("content"), text)}


def readable(turn: Turn) -> str:
    """A turn's text, with a placeholder for each image, file or sound."""
    placeholders = [f"[{name.partition(':')[0]}]" for name in turn.media]
    return "\n".join(filter(None, [turn.text, *placeholders]))
