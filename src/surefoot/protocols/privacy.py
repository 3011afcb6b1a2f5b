"""The parameters by which a request says who may see its conversation, and for how long."""

import re

from surefoot.protocols.values import as_object
from surefoot.records import Json

_PRIVACY = re.compile(
    r"retention|zdr|privacy|data_collection|no[-_]log|training|inference_geo|residency", re.I
)
# A gateway's choice among providers, with its rules on retention: OpenRouter's and Vercel's.
_ROUTING = ("provider", "providerOptions")
_NESTING = (*_ROUTING, "gateway", "extra_body")


def privacy_params(params: Json, *, routing: bool = True) -> Json:
    """Without `routing`, for another model: a gateway's rules are kept, but not its choice of providers."""
    found: Json = {}
    for name, value in params.items():
        if name == "store":
            found[name] = False
        elif _PRIVACY.search(name) or (routing and name in _ROUTING):
            found[name] = value
        elif name in _NESTING and (inner := privacy_params(as_object(value), routing=routing)):
            found[name] = inner
    return found


def merged(params: Json, over: Json) -> Json:
    """Objects are merged at every depth, so that neither side's options are lost."""
    both = (name for name in over if isinstance(over[name], dict) and isinstance(params.get(name), dict))
    return params | over | {name: merged(params[name], over[name]) for name in both}
