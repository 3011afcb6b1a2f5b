"""List prices from LiteLLM's bundled table, read without the seconds that importing LiteLLM takes."""

import functools
import importlib.util
from pathlib import Path
from typing import Any

from surefoot import jsonio
from surefoot.records import Response, Usage

_FIELDS = ("input_cost_per_token", "cache_read_input_token_cost", "output_cost_per_token")


def add_list_price(response: Response, *names: str) -> Response:
    """Give a reply with no cost that of the first known model name."""
    if response.cost is None and response.usage is not None:
        response.cost = list_price(response.usage, *names)
    return response


def list_price(usage: Usage, *names: str) -> float | None:
    """By the first known name, with or without its provider. Discounts and surcharges are left out."""
    known = (price_table().get(each) for name in names for each in (name, name.partition("/")[2]))
    if (prices := next(filter(None, known), None)) is None:
        return None
    fresh, cached, output = prices
    return (usage.input - usage.cached) * fresh + usage.cached * cached + usage.output * output


@functools.cache
def price_table() -> dict[str, tuple[float, float, float]]:
    spec = importlib.util.find_spec("litellm")
    if spec is None or spec.origin is None:
        return {}
    try:
        path = Path(spec.origin).with_name("model_prices_and_context_window_backup.json")
        entries: dict[str, Any] = jsonio.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    table = {}
    for model, entry in entries.items():
        fresh, cached, output = (entry.get(name) for name in _FIELDS)
        if isinstance(fresh, int | float) and isinstance(output, int | float):
            table[model] = fresh, fresh if cached is None else cached, output
    return table
