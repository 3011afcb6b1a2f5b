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
from surefoot.privacy.credentials import describe_error, scrub_known
from surefoot.protocols import CHAT, Assembler, Protocol, side_routes
from surefoot.protocols.privacy import merged
from surefoot.protocols.replies import error_text, parsed
from surefoot.protocols.values import as_object, without_nulls
from surefoot.providers import provider_for
from surefoot.providers.base import Answer, Forwarder, Outgoing, Provider
from surefoot.providers.client_fields import check_fields, client_arguments, not_accepted
from surefoot.providers.headers import recorded_headers
from surefoot.providers.litellm_objects import plain, with_hidden
from surefoot.providers.prices import add_list_price
from surefoot.providers.rate_limits import advice_in, headers_of, refusal_in, status_of
from surefoot.providers.token_counts import estimate, providers_count
from surefoot.providers.via_litellm import (
    destination_of_call,
    entry_arguments,
    load_litellm,
    passing_through,
    secrets_in,
)
from surefoot.records import Json, Response, Route
from surefoot.telemetry.monitoring import Counters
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


class ProviderError(ModelError):
    """The provider's own error, out of LiteLLM's exception."""

    def __init__(self, error: Exception, secrets: list[str]) -> None:
        refusal, status = refusal_in(error), status_of(error)
        self._body = refusal and parsed(scrub_known(refusal.text, secrets))
        self._headers = advice_in(headers_of(error))
        super().__init__(
            error_text(self._body) if self._body else describe_error(error, secrets),
            status=status if isinstance(status, int) and 400 <= status < 600 else 502,
        )

    def answer(self, protocol: Protocol) -> Answer:
        """Clients act on an error's code and words, so it is put in their form only if it is in another."""
        status, body = self.status or 502, as_object(self._body)
        ours = protocol.error_body(status, str(self))
        if isinstance(body.get("error"), dict) and body.get("type") == ours.get("type"):
            ours = body | {"error": {"type": ours["error"]["type"]} | body["error"]}
        answer = Answer.of_json(ours, status)
        answer.headers += self._headers
        return answer


class ModelList(Forwarder):
    _litellm: Any

    def __init__(self, settings: Settings, model_of: Callable[[str], str | None], counters: Counters) -> None:
        """`model_of` says, perhaps slowly, which model gave the response with that id."""
        self._settings = settings
        self._entries = {entry.name: entry for entry in reversed(settings.models)}
        self._model_of = model_of
        self._counters = counters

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
        check_fields(protocol, body)
        for name in protocol.litellm_required:
            if body.get(name) is None and name not in entry.options:
                raise InputError(f"The field {name!r} is required for a model from Surefoot's `models`.")

    def route(self, call: Outgoing, model: str) -> Route:
        entry = self._entry(model)
        headers, place = recorded_headers(call.headers, accounts=False), self._destinations[entry.name]
        return Route(options={"model": entry.model}, headers=headers, destination=place, via="models")

    def provider(self, call: Outgoing, route: Route) -> Provider:
        return provider_for(self._settings)  # the keys are the server's, so there is none to keep

    async def send(self, protocol: Protocol, call: Outgoing, body: Json) -> Answer:
        entry = self._entry(body.get("model"))
        # A copy, since a conversation's requests share their messages and LiteLLM may change them.
        sent, left_out = client_arguments(
            self._litellm, protocol, jsonio.loads_exactly(call.content), entry_arguments(entry, keyed=False)
        )
        if left_out:
            self._counters.warn(
                "left_out", "field", model=entry.name, fields=shorten(" ".join(left_out), 200)
            )
        # Without the provider's own counts, LiteLLM would estimate them.
        counted = protocol.with_usage(sent)
        arguments = self._arguments(entry, counted or sent, call)
        try:
            with _calling(arguments):
                result = await attrgetter(protocol.litellm_async_function)(self._litellm)(**arguments)
        except ProviderError as error:
            return error.answer(protocol)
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
            return await asyncio.to_thread(self._count, *side_routes.TOKEN_COUNTS[name], call, body)
        if name == "embeddings":
            entry, sent = self._entry(body.get("model")), without_nulls(body)
            sent.pop("metadata", None)
            if others := sent.keys() - side_routes.EMBEDDING_FIELDS:
                raise not_accepted(min(others))
            function, arguments = "aembedding", self._arguments(entry, sent, call)
        elif name in _STORED_RESPONSES:
            function, arguments = _STORED_RESPONSES[name], await self._about_response(ids["response"], call)
        else:
            raise ModelError(f"/v1{call.path} is served only with --upstream.", status=404)
        try:
            with _calling(arguments):
                return Answer.of_json(plain(await getattr(self._litellm, function)(**arguments)))
        except ProviderError as error:
            return error.answer(CHAT)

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
        if "extra_body" in sent:
            arguments["extra_body"] = merged(sent["extra_body"], entry.options.get("extra_body", {}))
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

    def _count(self, protocol: Protocol, rest: Json, call: Outgoing, body: Json) -> Answer:
        entry = self._entry(body.get("model"))
        protocol.read_request(body)
        if answer := providers_count(
            self._litellm, self._settings, protocol, call, body, entry_arguments(entry)
        ):
            return answer
        with _calling({}):
            answer = Answer.of_json(
                rest | {"input_tokens": estimate(self._litellm, protocol, body, entry.model)}
            )
        answer.headers.append(("x-surefoot-estimate", "true"))
        return answer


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
