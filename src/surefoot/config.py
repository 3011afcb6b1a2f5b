"""Settings: from arguments, then SUREFOOT_* variables, then surefoot.toml."""

import difflib
import os
import pkgutil
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from json import detect_encoding
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    ValidationError,
    field_validator,
)
from pydantic_core import ErrorDetails
from pydantic_core.core_schema import ValidationInfo
from pydantic_settings import BaseSettings, InitSettingsSource, SettingsConfigDict, SettingsError

from surefoot.errors import InputError
from surefoot.records import DEFAULT_AGENT, Json, Mode, Placement
from surefoot.text import suggestion

PREFIX = "SUREFOOT_"
DEFAULT_EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
_CUSTOM = re.compile(r"litellm:.*|[\w.]+:[\w.]+")  # values of `embedder` that name no local model
_TOKENS_A_DOLLAR = 500_000
Share = Annotated[float, Field(ge=0, le=1)]
EmbedFunction = Callable[[list[str]], Any]  # returns one vector for each text, as lists or an array


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


def _imported(value: Any) -> Any:
    """A setting that takes a function also takes its name, as `module:function`."""
    if not isinstance(value, str):
        return value
    try:
        return pkgutil.resolve_name(value)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"cannot import {value!r} ({error}); write it as module:function") from None


def _is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:  # its text may quote a password
        return False


def _name_of(function: Any) -> str:
    named = function if hasattr(function, "__qualname__") else type(function)
    return f"{getattr(named, '__module__', '')}:{named.__qualname__}"


class ProbeSettings(Section):
    rate: Share = 0.02
    """Share of live runs whose steps are all probed in the background."""
    samples: int = Field(5, ge=2, le=100)
    """Fresh samples in one probe."""
    temperature: float = Field(0.5, ge=0, le=2)
    """A step's lower temperature is raised to this, where the model allows."""
    daily_calls: int = Field(3000, ge=0)
    """Most samples a day (UTC) for probes, learning and trials together, across processes."""
    daily_cost: float | None = Field(10.0, ge=0)
    """Most dollars a day for the same, counting models whose prices are known."""
    daily_tokens: int | None = Field(None, ge=0)
    """A model with no known price is not called past this many tokens a day. By default, 500,000 for
    each dollar of `daily_cost`."""
    learning_share: Share = 0.4
    """Share of each daily limit that probes leave for learning and trials."""
    concurrency: int = Field(2, ge=1, le=64)
    """Steps probed at once."""
    queue: int = Field(100, ge=1)
    """Live steps that may wait for a probe. Further ones are skipped and counted."""
    timeout: float = Field(120.0, gt=0)
    """Seconds allowed for one call."""

    @property
    def token_limit(self) -> int | None:
        if self.daily_tokens is None and self.daily_cost is not None:
            return round(self.daily_cost * _TOKENS_A_DOLLAR)
        return self.daily_tokens


class CompareSettings(Section):
    ignore: tuple[str, ...] = ()
    """Arguments that are no part of a decision, as `name` or `tool.name`."""
    prose: tuple[str, ...] = ()
    """Arguments that are compared by meaning, as `name` or `tool.name`."""
    same: Annotated[Callable[[Json, Json], bool] | None, BeforeValidator(_imported)] = None
    """Your own comparison: given two assistant messages, whether they make the same decision."""


class SteadySettings(Section):
    checks: bool = False
    """Hold back a reply with a finding, say what to do instead, and draw again."""
    vote: Literal["off", "writes", "all"] = "off"
    """Draw until one decision leads: at no step, where the first reply is a write, or at every step."""
    lead: int = Field(3, ge=1, le=20)
    """A vote ends when one decision has this many more samples than any other."""
    max_samples: int = Field(7, ge=1, le=50)
    """Most draws of one step, the first included."""
    timeout: float = Field(60.0, gt=0)
    """Seconds that a step's further draws may take together."""
    reads: tuple[str, ...] = ()
    """Tools that change nothing, by name or by a pattern such as `crm_get*`."""
    writes: tuple[str, ...] = ()
    """Tools that may change something. This overrules `reads`."""
    functions: tuple[Callable[[Json, Json], str | None], ...] = ()
    """Your own checks: given a request and a reply in chat form, what to do instead, or None."""

    @field_validator("functions", mode="before")
    @classmethod
    def _import_by_name(cls, value: Any) -> Any:
        return [_imported(each) for each in (value if isinstance(value, list | tuple) else [value])]


class LearnSettings(Section):
    auto: bool = False
    """Learn in the background from live steps that were repaired, or that a probe finds unstable."""
    model: str | None = None
    """Model that writes guidelines. By default, the step's own."""
    forms: tuple[Literal["procedure", "evidence", "written", "advice"], ...] = Field(
        ("procedure", "evidence", "written", "advice"), min_length=1
    )
    """Forms of a guideline to try. For runs with outcomes, `evidence` and `written` are tried in order."""
    placements: tuple[Placement, ...] = Field(("system", "step"), min_length=1)
    """Places to try it, in order: after the system text, or after the newest message."""
    trial_samples: int = Field(10, ge=4, le=500)
    """Fresh samples with the guideline, and without it, in each of a trial's at most four rounds."""
    require_approval: bool = False
    """Keep every learned guideline a candidate until `surefoot guidelines approve`."""


class InjectSettings(Section):
    mode: Mode = "on"
    """`off`: every run is control. `on`: every run is guided. `ab`: each run's arm is drawn."""
    share: Share = 0.5
    """Chance that a run is guided in `ab` mode."""
    max_guidelines: int = Field(3, ge=1)
    """Most guidelines added at one step."""
    max_tokens: int = Field(800, ge=1)
    """Most tokens that guidelines add to one conversation, estimated from their length."""
    min_similarity: Share = 0.3
    """Least cosine similarity of a step to a guideline's situation. Its match threshold may be higher."""
    unverified: Literal["never", "compared", "always"] = "compared"
    """Where guidelines with no outcome or approval behind them are injected. `compared` means in
    `ab` mode and in runs whose arm is named, where a control arm can expose them."""


class ServerSettings(Section):
    host: str = Field("127.0.0.1", min_length=1)
    """Address that `surefoot serve` listens on. Any but a loopback one needs `token`."""
    port: int = Field(8484, ge=0, le=65535)
    """Its port. 0 picks a free one."""
    max_body_mb: int = Field(64, ge=1)
    """Largest request body in MiB, before and after decompression."""
    timeout: float = Field(900.0, gt=0)
    """Seconds that a provider may stay silent before a proxied call is given up."""
    shutdown_seconds: float = Field(60.0, gt=0)
    """Seconds that open calls get to finish after SIGTERM."""


class StoreSettings(Section):
    url: SecretStr | None = None
    """PostgreSQL database that replicas share, as `postgresql://user:password@host/name`. Without it, the
    store is a SQLite file in `data`."""
    timeout: float = Field(2.0, gt=0, le=600)
    """Seconds that a model call waits for PostgreSQL each time it needs it, before it goes on without."""
    connections: int = Field(10, ge=2, le=1000)
    """Most connections to PostgreSQL from one process."""

    @field_validator("url")
    @classmethod
    def _postgres(cls, url: SecretStr | None) -> SecretStr | None:
        if url is None:
            return None
        scheme, found, rest = url.get_secret_value().strip().partition("://")
        # SQLAlchemy's URLs name a driver after a plus sign.
        if not found or scheme.lower().partition("+")[0] not in ("postgresql", "postgres"):
            raise ValueError("expected postgresql://user:password@host/name. For SQLite, set `data` instead")
        return SecretStr(f"postgresql://{rest}")


class ChromaSettings(Section):
    url: SecretStr | None = None
    """Chroma server, such as `http://127.0.0.1:8000`. Without it, each process keeps an index of its own."""
    timeout: float = Field(1.0, gt=0, le=60)
    """Seconds that a step waits for that server, before its guidelines are found without it."""

    @field_validator("url")
    @classmethod
    def _http(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not _is_http_url(url.get_secret_value()):
            raise ValueError("expected a URL such as http://127.0.0.1:8000")
        return url


class RedactSettings(Section):
    patterns: tuple[re.Pattern[str], ...] = ()
    """Regular expressions whose matches become `[redacted]` in all that is stored."""
    function: Annotated[Callable[[str], str] | None, BeforeValidator(_imported)] = None
    """Your own redaction, run after the patterns: given a text, the text to store."""
    labels: bool = False
    """Redact task names and tags too. Those that differed stay different."""


class ModelEntry(Section):
    name: str
    """What clients and recorded steps call the model."""
    model: str
    """LiteLLM's name for it."""
    api_base: str | None = None
    """The provider's address, where it is not the usual one."""
    api_key_env: str | None = None
    """Environment variable that holds its key, where it is not the usual one."""
    options: Json = {}
    """Further LiteLLM arguments, such as `api_version`."""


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
        if not _is_http_url(url):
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
        elif callable(function := _imported(value)):
            embedder.source = function
        else:
            raise ValueError("expected a model's name or folder, a function, or litellm:MODEL")
        return embedder

    @classmethod
    def settings_customise_sources(cls, *_: Any, **sources: Any) -> tuple[Any, ...]:
        return sources["init_settings"], sources["env_settings"], InitSettingsSource(cls, _read_file())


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
