"""List prices from LiteLLM's bundled table, read without the seconds that importing LiteLLM takes."""

import functools
import importlib.util
import re
from pathlib import Path
from typing import Any

from surefoot import jsonio
from surefoot.protocols.bodies import sent_params
from surefoot.records import Request, Response, Usage

_FRESH, _OUTPUT = "input_cost_per_token", "output_cost_per_token"
_READ, _WRITE = "cache_read_input_token_cost", "cache_creation_input_token_cost"
_LONG_PROMPT = re.compile(rf"{_FRESH}(_above_(\d+)k_tokens)")


def add_list_price(response: Response, *names: str, priority: bool = False) -> Response:
    """Give a reply with no cost that of the model that answered, or else of the first known name."""
    if response.cost is None and response.usage is not None:
        names = (response.model, *names)
        response.cost = list_price(response.usage, *names, writes=response.cache_writes, priority=priority)
    return response


def list_price(usage: Usage, *names: str, writes: int = 0, priority: bool = False) -> float | None:
    """By the first known name, with or without its provider. `writes` are tokens written to a cache."""
    known = (price_table().get(each) for name in names for each in (name, name.partition("/")[2]))
    if (prices := next(filter(None, known), None)) is None:
        return None
    tiers = filter(None, map(_LONG_PROMPT.fullmatch, prices))
    lengths = ["", *(tier[1] for tier in tiers if usage.input > 1000 * int(tier[2]))]
    surcharges = [*lengths, *(f"{each}_priority" for each in lengths if priority)]

    def rate(name: str) -> float:
        return max(prices.get((name if name in prices else _FRESH) + each, 0) for each in surcharges)

    fresh = max(usage.input - usage.cached - writes, 0)
    tokens = {_FRESH: fresh, _READ: usage.cached, _WRITE: writes, _OUTPUT: usage.output}
    return sum(count * rate(name) for name, count in tokens.items())


def is_priority(request: Request) -> bool:
    return sent_params(request).get("service_tier") == "priority"


@functools.cache
def price_table() -> dict[str, dict[str, float]]:
    """For each model, dollars a token under LiteLLM's names."""
    spec = importlib.util.find_spec("litellm")
    if spec is None or spec.origin is None:
        return {}
    try:
        path = Path(spec.origin).with_name("model_prices_and_context_window_backup.json")
        entries: dict[str, Any] = jsonio.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    kinds = _FRESH, _OUTPUT, _READ, _WRITE
    return {
        model: {name: rate for name, rate in entry.items() if name.startswith(kinds) and rate is not None}
        for model, entry in entries.items()
        if all(isinstance(entry.get(name), int | float) for name in (_FRESH, _OUTPUT))
    }
