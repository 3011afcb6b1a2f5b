"""A message's content in chat form, however its program spelled text and images."""

from __future__ import annotations

import re
from typing import Any

from surefoot.protocols.content import text_of
from surefoot.protocols.values import as_object, as_objects, as_text, json_text, type_of
from surefoot.records import Json

# Stands for what a log only names, such as an image that was saved elsewhere or redacted.
PLACEHOLDER = re.compile(r"^\[(\w*image\w*|\w*audio|\w*file|video|document)\]$", re.MULTILINE)

_KEPT = ("image_url", "input_audio", "file")
_ADDRESSES = ("image_url", "image", "url", "uri", "file_uri", "fileUri", "path")
_MEDIA_TYPES = ("media_type", "mime_type", "mediaType", "mimeType")
# Where Anthropic, ATIF and Gemini nest a part's data.
_SOURCES = ("source", "inline_data", "inlineData", "file_data", "fileData")
_BASE64 = re.compile(r"[A-Za-z0-9+/_-]+={0,2}")
_URL_SAFE = str.maketrans("-_", "+/")


def plain_text(content: Any) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    return (text_of(content) if isinstance(content, list) else "") or json_text(content)


def user_content(content: Any) -> str | list[Json]:
    if not isinstance(content, list):
        return plain_text(content)
    parts = [_part(part) for part in content]
    return parts if any(part["type"] != "text" for part in parts) else text_of(parts)


def result_content(content: Any) -> str | list[Json]:
    """A tool may return any list, so it is read as parts only where one of them is an image."""
    return user_content(content) if has_image(content) else plain_text(content)


def has_image(content: Any) -> bool:
    return any(_is_image(_flat(part)) for part in as_objects(content))


def _part(part: Any) -> Json:
    fields = _flat(as_object(part))
    kind = type_of(as_object(part))
    if kind in _KEPT and isinstance(fields.get(kind), dict):
        return {"type": kind, kind: fields[kind]}
    if _is_image(fields):
        url = _address(fields)
        return {"type": "image_url", "image_url": {"url": url}} if url else _text("[image]")
    if isinstance(part, str) or fields.get("text") is not None or kind == "text":
        return _text(text_of([part]))
    name = as_text(fields.get("modality")) or kind or ("file" if _media_type(fields) else "")
    return _text(f"[{name}]" if name else json_text(part))


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _flat(part: Json) -> Json:
    return next((part[name] | part for name in _SOURCES if isinstance(part.get(name), dict)), part)


def _media_type(fields: Json) -> str:
    return next(filter(None, (as_text(fields.get(name)) for name in _MEDIA_TYPES)), "")


def _is_image(fields: Json) -> bool:
    return (
        type_of(fields) in ("image", "image_url", "input_image", "image-url")
        or fields.get("modality") == "image"
        or (_media_type(fields).startswith("image/") and any(map(fields.get, (*_SOURCES, "type"))))
    )


def _address(fields: Json) -> str | None:
    for name in (*_ADDRESSES, "data", "content"):
        given = as_text(fields.get(name))
        if given.startswith(("data:", "https://", "http://")):
            return given
        if name in ("image", "data", "content") and _BASE64.fullmatch(given) and given != "__REDACTED__":
            return f"data:{_media_type(fields) or 'image/png'};base64,{given.translate(_URL_SAFE)}"
    return None
