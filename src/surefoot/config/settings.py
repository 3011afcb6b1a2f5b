"""The top-level settings, which hold the sections."""

import os
import re
import tomllib
from collections.abc import Callable
from json import detect_encoding
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import (
    Field,
    SecretStr,
    field_validator,
)
from pydantic_core.core_schema import ValidationInfo
from pydantic_settings import BaseSettings, InitSettingsSource, SettingsConfigDict

from surefoot.config.sections import (
    ChromaSettings,
    CompareSettings,
    InjectSettings,
    LearnSettings,
    ModelEntry,
    ProbeSettings,
    RedactSettings,
    ServerSettings,
    SteadySettings,
    StoreSettings,
    imported,
    is_http_url,
)
from surefoot.errors import InputError
from surefoot.records import DEFAULT_AGENT, Json

PREFIX = "SUREFOOT_"
DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
_CUSTOM = re.compile(r"litellm:.*|[\w.]+:[\w.]+")  # values of `embedder` that name no local model
EmbedFunction = Callable[[list[str]], Any]  # returns one vector for each text, as lists or an array


class CustomEmbedder(str):
    """The name of an embedder that is not a sentence-transformers model, with what the name stands for.

    It is a string so that `Settings.embedder` can always be shown, and written as JSON.
    """

    source: EmbedFunction | ModelEntry


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix=PREFIX,
        env_nested_delimiter="__",
        env_ignore_empty=True,
        extra="forbid",
        frozen=True,
        use_attribute_docstrings=True,
    )

    data: Path = Field(Path(".surefoot"), validate_default=True)
    """Folder that holds the store."""
    agent: str = Field(DEFAULT_AGENT, min_length=1)
    """Agent of the runs that name none."""
    upstream: str | None = None
    """Base URL, such as `http://127.0.0.1:8080/v1`, that commands call in place of LiteLLM. A step that
    was sent elsewhere is replayed there."""
    upstream_key: SecretStr | None = None
    """Key for `upstream`, where there is no caller's key. With no `upstream`, for the one host that the
    proxy relayed to or, failing that, to which the agent brought its own key."""
    token: SecretStr | None = None
    """Secret that clients of `surefoot serve` must present."""
    models: tuple[ModelEntry, ...] = ()
    """Models reached through LiteLLM."""
    embedder: str = DEFAULT_EMBEDDER
    """What turns texts into vectors: the name or folder of a sentence-transformers model; your own
    function from a list of texts to their vectors, or its name as `module:function`; or `litellm:MODEL`,
    for an embedding model in `models` or one that LiteLLM knows. With `litellm:`, texts from conversations
    go to that provider, not to `upstream`, and may cost money that no budget here counts. A model
    that scores unrelated texts high is centred, so that similarity thresholds keep their meaning."""
    retention_days: float | None = Field(None, gt=0, allow_inf_nan=False)
    """Running processes prune the content of runs that have been idle this long. Outcomes are kept."""
    spool_mb: float = Field(256.0, gt=0, allow_inf_nan=False)
    """Most MiB of records that wait on disk while the store cannot be written."""
    tracing: bool = False
    """Emit an OpenTelemetry span for each model call and probe. Needs the `otel` extra."""
    probe: ProbeSettings = ProbeSettings()
    compare: CompareSettings = CompareSettings()
    steady: SteadySettings = SteadySettings()
    learn: LearnSettings = LearnSettings()
    inject: InjectSettings = InjectSettings()
    redact: RedactSettings = RedactSettings()
    server: ServerSettings = ServerSettings()
    store: StoreSettings = StoreSettings()
    chroma: ChromaSettings = ChromaSettings()

    @field_validator("data")
    @classmethod
    def _anchor(cls, folder: Path) -> Path:
        # An agent may change its working directory later.
        return Path(os.path.expanduser(folder)).absolute()  # noqa: PTH111 - Path's raises on an unknown user

    @field_validator("upstream")
    @classmethod
    def _base_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        if not is_http_url(url):
            raise ValueError("expected a base URL such as http://127.0.0.1:8080/v1")
        if urlsplit(url).query or urlsplit(url).fragment:
            raise ValueError("expected a base URL with no ? or # part; a client's own query is passed on")
        return url.rstrip("/")

    @field_validator("embedder", mode="plain")
    @classmethod
    def _resolve_embedder(cls, value: Any, info: ValidationInfo) -> str:
        if isinstance(value, CustomEmbedder) or (isinstance(value, str) and not _CUSTOM.fullmatch(value)):
            return value
        embedder = CustomEmbedder(value if isinstance(value, str) else _name_of(value))
        if isinstance(value, str) and value.startswith("litellm:"):
            if not (model := value.removeprefix("litellm:")):
                raise ValueError("expected a model's name, as in litellm:openai/text-embedding-3-small")
            listed = (entry for entry in info.data.get("models", ()) if entry.name == model)
            embedder.source = next(listed, ModelEntry(name=model, model=model))
        elif callable(function := imported(value)):
            embedder.source = function
        else:
            raise ValueError("expected a model's name or folder, a function, or litellm:MODEL")
        return embedder

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        return sources["init_settings"], sources["env_settings"], InitSettingsSource(cls, _read_file())


def _name_of(function: Any) -> str:
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{getattr(named, '__module__', '')}:{named.__qualname__}"


def _read_file() -> Json:
    named = os.environ.get(f"{PREFIX}CONFIG")
    path = Path(named or "surefoot.toml")
    if not named and not path.exists():
        return {}
    try:
        raw = path.read_bytes()
        return tomllib.loads(raw.decode(detect_encoding(raw)))  # Windows tools write a BOM, or UTF-16
    except OSError as error:
        raise InputError(f"Cannot read the settings file {path}: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"The settings file {path} is not valid TOML in UTF-8: {error}.") from None
