"""Reads the settings, and words what is wrong with them."""

import difflib
import os
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import (
    BaseModel,
    ValidationError,
)
from pydantic_core import ErrorDetails
from pydantic_settings import SettingsError

from surefoot.config.sections import (
    ModelEntry,
    Section,
)
from surefoot.config.settings import PREFIX, Settings
from surefoot.errors import InputError
from surefoot.text import suggestion


def load_settings(**arguments: Any) -> Settings:
    """Read and check the settings. An argument that is None is left to the other sources."""
    _check_variables()
    try:
        return Settings(**{name: value for name, value in arguments.items() if value is not None})
    except ValidationError as error:
        raise InputError(" ".join(map(_explain, error.errors()))) from None
    except SettingsError as error:
        raise InputError(f"A {PREFIX}* variable is not valid JSON: {error}.") from None


def setting_names(section: type[BaseModel] = Settings, prefix: str = "") -> Iterator[str]:
    """Every setting and section, dotted."""
    for name, about in section.model_fields.items():
        yield prefix + name
        if isinstance(about.default, Section):
            yield from setting_names(type(about.default), f"{prefix}{name}.")


def _check_variables() -> None:
    """Refuse near misses. Other SUREFOOT_* variables, such as an eval's input, are not settings."""
    known = {PREFIX + name.upper().replace(".", "__") for name in setting_names()} | {f"{PREFIX}CONFIG"}
    for variable in os.environ:
        name = variable.upper()
        if name.startswith(PREFIX) and name not in known:
            bare = [candidate.removeprefix(PREFIX) for candidate in known]
            if near := difflib.get_close_matches(name.removeprefix(PREFIX), bare, n=1, cutoff=0.74):
                raise InputError(f"Unknown variable {variable}. Did you mean {PREFIX}{near[0]}?")


def _explain(error: ErrorDetails) -> str:
    name = ".".join(map(str, error["loc"]))
    if error["type"] == "extra_forbidden":
        if error["loc"][0] == "models":
            return f"Unknown setting {name!r}. {suggestion(str(error['loc'][-1]), ModelEntry.model_fields)}"
        return f"Unknown setting {name!r}. {suggestion(name, setting_names())}"
    # A value is shown only where it cannot be a credential.
    secret = error["loc"][0] in ("upstream", "upstream_key", "models") or "token" in error["loc"]
    secret |= error["loc"] in (("store",), ("chroma",)) or "url" in error["loc"]
    given = "" if secret or isinstance(error["input"], Mapping) else f" (got {error['input']!r})"
    return f"Setting {name!r}: {error['msg'].removeprefix('Value error, ')}{given}."
