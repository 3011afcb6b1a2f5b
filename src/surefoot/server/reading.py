"""Reads what a client sent: its body, within limits, and what it says about its run."""

from __future__ import annotations

import asyncio
import gc
import json
import math
from typing import Any, NoReturn

import orjson
from aiohttp import web

from surefoot.errors import InputError
from surefoot.jsonio import may_hold_huge_integer
from surefoot.pipeline.runs import Labels, fitted
from surefoot.protocols.compression import Decoder, TooLargeError
from surefoot.records import Json
from surefoot.text import well_formed

MAX_NESTING = 200
# Work on more than this leaves the event loop, so that other calls are not held up.
LARGE_BYTES = 2**19


async def read_content(request: web.Request, limit: int) -> bytes:
    """The body, decoded. Raises InputError as soon as it is known to be too large."""
    if (request.content_length or 0) > limit:
        raise TooLargeError(limit)
    encoding = request.headers.get("content-encoding")
    decoder = Decoder(encoding, limit) if encoding else None
    pieces, size = [], 0
    try:
        while piece := await request.content.readany():
            if (size := size + len(piece)) > limit:
                raise TooLargeError(limit)
            pieces.append(await asyncio.to_thread(decoder.decode, piece) if decoder else piece)
    except web.RequestPayloadError:
        raise InputError("The request body is cut short or wrongly framed.") from None
    return b"".join(pieces)


def parse_object(content: bytes) -> Json:
    """Every value comes back as it will be written out again. Raises InputError."""
    try:
        body = _parse(content)
    except RecursionError:
        raise _too_deep() from None
    except ValueError as error:
        raise InputError(f"The request body is not valid JSON: {error}.") from None
    if not isinstance(body, dict):
        raise InputError("The request body must be a JSON object.")
    check_nesting(body)
    return body


def check_nesting(body: Json) -> None:
    level: list[Any] = [body]
    for _ in range(MAX_NESTING):
        # The items of every list and object on a level, far quicker than a loop of ours would find them.
        if not (level := gc.get_referents(*level)):
            return
    if any(isinstance(value, dict | list) for value in level):
        raise _too_deep()


def _parse(content: bytes) -> Any:
    if not may_hold_huge_integer(content):
        try:
            return orjson.loads(content)
        except orjson.JSONDecodeError:
            pass  # it refuses lone surrogates, which JSON allows
    return json.loads(content, **EXACT_JSON)


def _finite(text: str) -> float:
    return number if math.isfinite(number := float(text)) else _not_json(text[:40])


def _not_json(text: str) -> NoReturn:
    raise ValueError(f"{text} is not a finite number")


EXACT_JSON: Json = {"parse_float": _finite, "parse_constant": _not_json}


def _too_deep() -> InputError:
    return InputError(f"The request body is nested more than {MAX_NESTING} levels deep.")


def read_labels(request: web.Request) -> Labels:
    """A run named in the URL stands over one named in a header. Raises InputError."""

    def label(name: str) -> str | None:
        value = request.headers.get(name)
        return well_formed(value) if value else None

    task, tags = label("x-surefoot-task"), label("x-surefoot-tags")
    return Labels(
        id=request.match_info.get("run") or label("x-surefoot-run"),
        task=task and fitted(task),
        arm=label("x-surefoot-arm"),
        agent=label("x-surefoot-agent"),
        experiment=label("x-surefoot-experiment"),
        tags=tuple(fitted(tag.strip()) for tag in tags.split(",") if tag.strip()) if tags else (),
    )


def is_marked_retry(request: web.Request) -> bool:
    """OpenAI's and Anthropic's SDKs count their attempts in a header."""
    return request.headers.get("x-stainless-retry-count", "0").strip() not in ("", "0")
