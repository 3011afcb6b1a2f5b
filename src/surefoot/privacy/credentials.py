"""Keeps credentials out of everything that is stored or logged."""

import os
import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from surefoot.records import Json, Record, Run, RunChange, Step

REDACTED = "[redacted]"

_SECRET_NAME = re.compile(
    r"(api[-_]?key|access[-_]?key(_id)?|secret([-_]?key)?|private[-_]?key|password|credentials?"
    r"|authorization|cookie|(subscription|functions|virtual)[-_]?key|(^|[-_])(token|auth))$",
    re.IGNORECASE,
)
_SECRET_TEXT = re.compile(
    r"(?<=://)[^/\s@]{1,512}(?=@)"  # user and password in a URL
    r"|(?<=[Bb]earer )[\w.~+/=-]{8,}"
    r"|(?:(?<=[kK]ey=)|(?<=token=)|(?<=secret=)|(?<=sig=)|(?<=password=))[^&\s'\"]+"
    r"|\b(?:sk-|gsk_|xai-|hf_|AIza|AKIA)[\w*-]{12,}"
)
_QUERY_VALUE = re.compile(r"(?<=[?&])(?!api[-_]version=)([^=&#?]++=)([^&#]++)")
_LOGIN = re.compile(r"://([^/\s@:]{0,512}):?([^/\s@]{0,512})@")
# Any other header may be a gateway's key, whatever it is called.
_PLAIN_HEADER = re.compile(
    r"accept.*|content-.*|host|connection|user-agent|cache-control|anthropic-(beta|version)|openai-beta"
    r"|x-stainless-.*|trace(parent|state)",
    re.IGNORECASE,
)
_SCHEMAS = ("schema", "parameters", "input_schema")  # they describe fields, whatever those are called
_lately_known: deque[str] = deque(maxlen=256)


def is_secret_name(name: str) -> bool:
    return _SECRET_NAME.search(name) is not None


def scrub(text: str, known: Iterable[str] = ()) -> str:
    """Remove the `known` secrets, and whatever looks like one, from an error text or a URL."""
    for secret in sorted(known, key=len, reverse=True):  # one may hold another
        # Anything shorter is a placeholder, and replacing it would only mangle the text.
        if len(secret) >= 8:
            text = text.replace(secret, REDACTED)
    return _SECRET_TEXT.sub(REDACTED, text)


def scrub_fields(value: Any) -> Any:
    """A copy of JSON without the credentials that parameters and provider-run tools can carry."""
    if isinstance(value, list):
        return [scrub_fields(item) for item in value]
    if not isinstance(value, dict):
        return value
    clean: dict[str, Any] = {}
    for name, item in value.items():
        if isinstance(item, str | dict | list) and is_secret_name(name):
            clean[name] = REDACTED
        elif isinstance(item, str) and _is_address(name):
            clean[name] = scrub(_QUERY_VALUE.sub(rf"\1{REDACTED}", item))
        elif name.endswith("headers") and isinstance(item, dict):
            clean[name] = dict.fromkeys(item, REDACTED)
        elif name in _SCHEMAS:
            clean[name] = item
        else:
            clean[name] = scrub_fields(item)
    return clean


def without_credentials(record: Record) -> Record:
    """The record, or a copy of it, with no credential in its parameters, tools, route or error."""
    if isinstance(record, Step):
        request, response, route = record.request, record.response, record.route
        tools = request.tools and list(map(_scrub_tool, request.tools))
        return replace(
            record,
            request=replace(request, params=scrub_fields(request.params), tools=tools),
            response=replace(response, error=scrub(response.error)) if response.error else response,
            route=replace(route, options=scrub_fields(route.options), headers=scrub_fields(route.headers)),
            marks=record.marks if record.redacted else b"",
        )
    if isinstance(record, Run) and record.error:
        return replace(record, error=scrub(record.error))
    if isinstance(record, RunChange) and record.values.get("error"):
        return replace(record, values=record.values | {"error": scrub(record.values["error"])})
    return record


def _scrub_tool(tool: Json) -> Any:
    """Only tools that the provider runs carry credentials; walking the others would be wasted time."""
    client_run = not isinstance(tool, dict) or tool.get("type") in (None, "function", "custom")
    return tool if client_run else scrub_fields(tool)


def secrets_among(value: Any) -> Iterator[str]:
    """What may be a credential in a call's arguments, in each form that an error could quote it in."""
    if isinstance(value, list | tuple):
        for item in value:
            yield from secrets_among(item)
    elif isinstance(value, Mapping):
        for name, item in ((str(name), item) for name, item in value.items()):
            if name.endswith(("headers", "extra_query")) and isinstance(item, Mapping):
                yield from _texts(
                    [each for key, each in item.items() if not _PLAIN_HEADER.fullmatch(str(key))]
                )
            elif is_secret_name(name):
                yield from _texts(item)
            elif isinstance(item, str) and _is_address(name):
                login = _LOGIN.search(item)
                for part in (*(login.groups() if login else ()), *(v for _, v in _QUERY_VALUE.findall(item))):
                    yield from (part, unquote(part))
            elif name not in _SCHEMAS:
                yield from secrets_among(item)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from {value, value.rpartition(" ")[2]}  # with and without a scheme, such as Bearer
    elif isinstance(value, list | Mapping):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)


def _is_address(name: str) -> bool:
    return name.endswith(("url", "api_base", "endpoint"))


def describe_error(error: BaseException, known: Iterable[str] = ()) -> str:
    """Providers quote keys in their errors, and an agent may raise one again where its key is not at hand."""
    try:
        detail = str(error)
    except Exception:
        detail = ""
    name = type(error).__name__
    return scrub_known(f"{name}: {detail}" if detail else name, known)[:2000]


def scrub_known(text: str, known: Iterable[str]) -> str:
    """As `scrub`, and also of the environment's secrets and those that were `known` lately."""
    known = list(known)
    _lately_known.extend([secret for secret in known if secret not in _lately_known])
    known += [*_lately_known, *(value for name, value in os.environ.items() if is_secret_name(name))]
    return scrub(text, known)
