"""The routes that clients call beside the model itself. They are served, but are not steps."""

from collections.abc import Iterable
from typing import NamedTuple

from surefoot.protocols import MESSAGES, RESPONSES, Protocol
from surefoot.records import Json


class SideRoute(NamedTuple):
    name: str
    method: str
    path: str  # below a base URL that ends in /v1


SIDE_ROUTES = (
    SideRoute("models", "GET", "/models"),
    SideRoute("model", "GET", "/models/{model}"),
    SideRoute("embeddings", "POST", "/embeddings"),
    SideRoute("moderations", "POST", "/moderations"),
    SideRoute("count_tokens", "POST", "/messages/count_tokens"),
    SideRoute("input_tokens", "POST", "/responses/input_tokens"),
    SideRoute("compact", "POST", "/responses/compact"),
    SideRoute("get_response", "GET", "/responses/{response}"),
    SideRoute("delete_response", "DELETE", "/responses/{response}"),
    SideRoute("cancel_response", "POST", "/responses/{response}/cancel"),
    SideRoute("input_items", "GET", "/responses/{response}/input_items"),
    SideRoute("conversations", "POST", "/conversations"),
    *(SideRoute("conversations", method, "/conversations/{id}") for method in ("GET", "POST", "DELETE")),
    *(SideRoute("conversations", method, "/conversations/{id}/items") for method in ("GET", "POST")),
    *(SideRoute("conversations", method, "/conversations/{id}/items/{item}") for method in ("GET", "DELETE")),
)
# What a client may hand to LiteLLM's embedding function.
EMBEDDING_FIELDS = frozenset(("model", "input", "dimensions", "encoding_format", "user"))
# The routes that count a request's tokens: the protocol of the request, and the rest of the answer.
TOKEN_COUNTS: dict[str, tuple[Protocol, Json]] = {
    "count_tokens": (MESSAGES, {}),
    "input_tokens": (RESPONSES, {"object": "response.input_tokens"}),
}


def model_card(name: str) -> Json:
    """Has the fields of both OpenAI's and Anthropic's form, since they share the route."""
    openai = {"object": "model", "created": 0, "owned_by": "surefoot"}
    anthropic = {"type": "model", "display_name": name, "created_at": "1970-01-01T00:00:00Z"}
    return {"id": name, **openai, **anthropic}


def model_cards(names: Iterable[str]) -> Json:
    cards = list(map(model_card, names))
    first, last = (cards[0]["id"], cards[-1]["id"]) if cards else (None, None)
    return {"object": "list", "data": cards, "has_more": False, "first_id": first, "last_id": last}
