"""Serves a client's call through LiteLLM, with a model from the settings and the server's own keys."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from operator import attrgetter
from typing import Any
from urllib.parse import parse_qsl

from surefoot import jsonio
from surefoot.config import ModelEntry, Settings
from surefoot.errors import InputError, ModelError
from surefoot.privacy.credentials import describe_error
from surefoot.protocols import Assembler, Protocol, side_routes
from surefoot.protocols.values import as_objects, as_text
from surefoot.providers import provider_for
from surefoot.providers.base import Answer, Forwarder, Headers, Outgoing, Provider
from surefoot.providers.headers import recorded_headers
from surefoot.providers.litellm_objects import plain, with_hidden
from surefoot.providers.prices import add_list_price
from surefoot.providers.via_litellm import (
    destination_of_call,
    entry_arguments,
    load_litellm,
    passing_through,
    secrets_in,
)
from surefoot.records import Json, Response, Route
from surefoot.text import shorten, suggestion

NO_MODEL = (
    "Surefoot has no model to send this to. Start it with `surefoot serve --upstream URL`, "
    "or list `models` in surefoot.toml."
)
_STORED_RESPONSES = {
    "get_response": "aget_responses",
    "delete_response": "adelete_responses",
    "cancel_response": "acancel_responses",
    "input_items": "alist_input_items",
}
_RETRY_HEADERS = ("retry-after", "retry-after-ms")


class ProviderError(ModelError):
    """LiteLLM's exception, with the provider's advice on when to try again."""

    def __init__(self, error: Exception, secrets: list[str]) -> None:
        status = getattr(error, "status_code", None)
        known = isinstance(status, int) and 400 <= status < 600
        super().__init__(describe_error(error, secrets), status=status if known else 502)
        given = getattr(error, "litellm_response_headers", None) or {}
        self.headers: Headers = [(name, str(given[name])) for name in _RETRY_HEADERS if name in given]


class ModelList(Forwarder):
    _litellm: Any

    def __init__(self, settings: Settings, model_of: Callable[[str], str | None]) -> None:
        """`model_of` says, perhaps slowly, which model gave the response with that id."""
        self._settings = settings
        self._entries = {entry.name: entry for entry in reversed(settings.models)}
        self._model_of = model_of

    async def open(self) -> None:
        if self._entries:
            self._litellm = await asyncio.to_thread(load_litellm)
            self._litellm.suppress_debug_info = True
        self._destinations = {
            name: destination_of_call(entry_arguments(entry, keyed=False))
            for name, entry in self._entries.items()
        }

    def check(self, protocol: Protocol, body: Json) -> None:
        entry = self._entry(body.get("model"))
        sent = _allowed(protocol.litellm_fields, body)
        for name in protocol.litellm_required:
            if name not in sent and name not in entry.options:
                raise InputError(f"The field {name!r} is required for a model from Surefoot's `models`.")

    def route(self, call: Outgoing, model: str) -> Route:
        entry = self._entry(model)
        headers, place = recorded_headers(call.headers, accounts=False), self._destinations[entry.name]
        return Route(options={"model": entry.model}, headers=headers, destination=place, via="models")

    def provider(self, call: Outgoing, route: Route) -> Provider:
        return provider_for(self._settings)  # the keys are the server's, so there is none to keep

    async def send(self, protocol: Protocol, call: Outgoing, body: Json) -> Answer:
        entry = self._entry(body.get("model"))
        sent = _allowed(protocol.litellm_fields, body)
        # Without the provider's own counts, LiteLLM would estimate them.
        counted = protocol.with_usage(sent)
        arguments = self._arguments(entry, counted or sent, call)
        with _calling(arguments):
            result = await attrgetter(protocol.litellm_async_function)(self._litellm)(**arguments)
        withheld = protocol.assembler()

        def amend(response: Response) -> None:
            response.usage = response.usage or withheld.result().usage
            add_list_price(with_hidden(response, result), entry.model, entry.model.partition("/")[2])

        if not hasattr(result, "__aiter__"):
            answer = Answer.of_json(plain(result))
        else:
            chunks = _events(protocol, result, arguments, withheld if counted else None)
            answer = Answer(200, [("content-type", "text/event-stream")], chunks=chunks, is_events=True)
        answer.amend = amend
        return answer

    async def send_side_call(self, name: str, call: Outgoing, ids: Mapping[str, str], body: Json) -> Answer:
        if name == "models":
            return Answer.of_json(side_routes.model_cards(reversed(self._entries)))
        if name == "model":
            return Answer.of_json(side_routes.model_card(self._entry(ids["model"]).name))
        if name in side_routes.TOKEN_COUNTS:
            protocol, rest = side_routes.TOKEN_COUNTS[name]
            tokens = await asyncio.to_thread(self._count, self._entry(body.get("model")), protocol, body)
            return Answer.of_json(rest | {"input_tokens": tokens})
        if name == "embeddings":
            entry, sent = self._entry(body.get("model")), _allowed(side_routes.EMBEDDING_FIELDS, body)
            function, arguments = "aembedding", self._arguments(entry, sent, call)
        elif name in _STORED_RESPONSES:
            function, arguments = _STORED_RESPONSES[name], await self._about_response(ids["response"], call)
        else:
            raise ModelError(f"/v1{call.path} is served only with --upstream.", status=404)
        with _calling(arguments):
            return Answer.of_json(plain(await getattr(self._litellm, function)(**arguments)))

    def _entry(self, name: object) -> ModelEntry:
        if not self._entries:
            raise ModelError(NO_MODEL, status=503)
        if not isinstance(name, str) or not name:
            raise InputError(f"The request names no 'model'. {suggestion('', self._entries)}")
        if name not in self._entries:
            shown = shorten(name, 80)
            raise ModelError(
                f"Surefoot has no model {shown!r}. {suggestion(shown, self._entries)}", status=404
            )
        return self._entries[name]

    def _arguments(self, entry: ModelEntry, sent: Json, call: Outgoing) -> Json:
        # The client retries by its own rules, and each attempt should be a step.
        defaults = {"num_retries": 0, "max_retries": 0, "timeout": self._settings.server.timeout}
        arguments: Json = defaults | sent | entry_arguments(entry)
        if headers := recorded_headers(call.headers, accounts=False):
            arguments["extra_headers"] = headers | arguments.get("extra_headers", {})
        return arguments

    async def _about_response(self, response_id: str, call: Outgoing) -> Json:
        # LiteLLM reads the provider out of the id, so an id that a client made up could redirect our key.
        model = await asyncio.to_thread(self._model_of, response_id)
        if model is None:
            raise ModelError(f"Surefoot has recorded no response {shorten(response_id, 80)!r}.", status=404)
        paging: Json = {
            name: value for name, value in parse_qsl(call.query) if name in ("after", "order", "limit")
        }
        arguments = self._arguments(self._entry(model), paging, call) | {"response_id": response_id}
        del arguments["model"]
        return arguments

    def _count(self, entry: ModelEntry, protocol: Protocol, body: Json) -> int:
        """An estimate, with the tokenizer that LiteLLM has for the model."""
        request = protocol.read_request(body)
        text = jsonio.dumps(request.tools).decode() if request.tools else ""
        with _calling({}):
            count = self._litellm.token_counter
            tokens: int = count(model=entry.model, messages=protocol.chat_messages(request))
            return tokens + (count(model=entry.model, text=text) if text else 0)


def _allowed(fields: frozenset[str], body: Json) -> Json:
    """What may be passed on to LiteLLM. Raises InputError for anything else."""
    # Clients send `metadata` as a matter of course and it changes no reply, but to LiteLLM it is a control.
    sent = {name: value for name, value in body.items() if value is not None and name != "metadata"}
    for name in sent:
        if name not in fields:
            raise InputError(
                f"The field {shorten(name, 80)!r} is not accepted for a model from Surefoot's `models`. "
                "Leave it out, or put it in that entry's `options`."
            )
    for tool in as_objects(body.get("tools")):
        if "litellm" in as_text(tool.get("server_url")).partition("/")[0]:
            raise InputError("A tool's 'server_url' may not name LiteLLM's own MCP gateway.")
    return sent


async def _events(
    protocol: Protocol, stream: Any, arguments: Json, withheld: Assembler | None
) -> AsyncGenerator[bytes]:
    """LiteLLM's stream as bytes. Token counts that the client did not ask for go to `withheld`."""
    chunks = aiter(stream)
    try:
        while True:
            with _calling(arguments):
                chunk = await anext(chunks, None)
            if chunk is None:
                break
            if isinstance(chunk, bytes | str):  # some of LiteLLM's streams come ready encoded
                yield chunk if isinstance(chunk, bytes) else chunk.encode()
                continue
            if hasattr(chunk, "model_dump"):
                chunk = chunk.model_dump(mode="json", exclude_none=True, warnings=False)
            if withheld and (shown := protocol.without_usage(chunk)) is not chunk:
                withheld.add(chunk)
                chunk = shown
            if chunk:
                yield protocol.encode_event(chunk)
    except ModelError as error:
        yield protocol.encode_error(error.status or 502, str(error))
    else:
        yield protocol.stream_end
    finally:
        # LiteLLM's streams differ in where they keep the connection.
        for holder in (stream, getattr(stream, "response", None)):
            with suppress(Exception):
                await holder.aclose()  # type: ignore[union-attr]


@contextmanager
def _calling(arguments: Json) -> Iterator[None]:
    try:
        with passing_through():  # the process may also be instrumented
            yield
    except Exception as error:
        raise ProviderError(error, secrets_in(arguments)) from None
