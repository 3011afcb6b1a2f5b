"""The groups of settings, such as `probe` and `inject`."""

import pkgutil
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    field_validator,
)

from surefoot.records import Json, Mode, Placement

_TOKENS_A_DOLLAR = 500_000
Share = Annotated[float, Field(ge=0, le=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, allow_inf_nan=False)


def imported(value: Any) -> Any:
    """A setting that takes a function also takes its name, as `module:function`."""
    if not isinstance(value, str):
        return value
    try:
        return pkgutil.resolve_name(value)
    except (ImportError, AttributeError) as error:
        raise ValueError(f"cannot import {value!r} ({error}); write it as module:function") from None


def is_http_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:  # its text may quote a password
        return False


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
    same: Annotated[Callable[[Json, Json], bool] | None, BeforeValidator(imported)] = None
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
        return [imported(each) for each in (value if isinstance(value, list | tuple) else [value])]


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
        if url and not is_http_url(url.get_secret_value()):
            raise ValueError("expected a URL such as http://127.0.0.1:8000")
        return url


class RedactSettings(Section):
    patterns: tuple[re.Pattern[str], ...] = ()
    """Regular expressions whose matches become `[redacted]` in all that is stored."""
    function: Annotated[Callable[[str], str] | None, BeforeValidator(imported)] = None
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
