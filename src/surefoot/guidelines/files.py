"""Guidelines as JSON, and as a YAML file that a team can review and move between stores."""

from hashlib import sha256
from typing import TYPE_CHECKING, Annotated, Any, Literal

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    StrictBool,
    StrictFloat,
    StrictStr,
    ValidationError,
)

from surefoot.errors import InputError
from surefoot.guidelines.lifecycle import checked_situation, checked_text, cue_for
from surefoot.kinds import KINDS
from surefoot.records import Guideline, GuidelineStatus, Json, Placement, Situation

FORMAT_VERSION = 1

_Situation = Annotated[str, AfterValidator(checked_situation)]
_Situations = Annotated[list[_Situation], BeforeValidator(lambda it: [it] if isinstance(it, str) else it)]
if TYPE_CHECKING:
    _Form = str
else:
    _Form = Literal[*KINDS]


class _Source(BaseModel):
    run: str
    step: str
    task: str | None = None


class _Tally(BaseModel):
    hits: int
    samples: int


class _Attempt(BaseModel):
    form: _Form
    text: str
    placement: Placement
    helps: bool
    baseline: _Tally
    guided: _Tally


class _Neighbour(BaseModel):
    run: str
    step: str
    changed: bool
    baseline: _Tally
    guided: _Tally


class _Confirmation(BaseModel):
    baseline: _Tally
    guided: _Tally
    level: float


class _Version(BaseModel):
    model: str
    prompt: str


class _Trial(_Version):
    earlier: list[_Version] = []
    attempts: list[_Attempt]
    confirmation: _Confirmation | None = None
    neighbours: list[_Neighbour]
    calls: int
    tokens: int
    cost: float | None


_Range = Annotated[dict[Literal["min", "max"], float], Field(min_length=1)]
_Values = Annotated[list[StrictBool | StrictStr | StrictFloat | None], Field(min_length=1)]


class _Entry(BaseModel):
    """Only `text` and `when` are needed, so that people can write one."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    id: str | None = Field(None, pattern=r"^[\w.-]{1,64}$")
    text: Annotated[str, AfterValidator(checked_text)]
    when: _Situations = Field(min_length=1)
    not_when: _Situations = []
    agent: str | None = Field(None, min_length=1)
    status: GuidelineStatus = "active"
    form: _Form = "manual"
    placement: Placement = "system"
    cue: str | None = Field(None, pattern=r"^(opening|any|user|tool:.*)$")
    floor: float | None = Field(None, ge=0, le=1)
    margin: float = Field(0, ge=0, le=1)
    version: int = Field(1, ge=1, le=10**9)
    verified: bool = True
    approved: bool = True
    harmful: bool = False
    reason: str | None = None
    decision: dict[str, JsonValue] | None = None
    action: str | None = None
    sources: list[_Source] = []
    trial: _Trial | None = None
    created_at: float | None = None
    conditions: dict[str, _Range | _Values] | None = None


def guideline_as_json(guideline: Guideline) -> Json:
    derived = {
        "when": [each.text for each in guideline.examples],
        "not_when": [each.text for each in guideline.counter_examples],
        "reason": guideline.explanation,
    }
    return {
        name: derived[name] if name in derived else getattr(guideline, name) for name in _Entry.model_fields
    }


def as_yaml(guidelines: list[Guideline]) -> str:
    entries = [
        {name: value for name, value in guideline_as_json(guideline).items() if value not in (None, [])}
        for guideline in guidelines
    ]
    document = {"format_version": FORMAT_VERSION, "guidelines": entries}
    return yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=110)


def from_document(document: Any, name: str, *, agent: str) -> list[Guideline]:
    """Read a parsed file. Entries with no `agent` get this one."""
    if isinstance(document, dict) and "guidelines" in document:
        if document.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise InputError(f"{name} comes from a newer Surefoot. Upgrade to read it.")
        document = document["guidelines"]
    if not isinstance(document, list):
        raise InputError(f"{name} must hold a list of guidelines, as `surefoot guidelines export` writes.")
    found: dict[str, Guideline] = {}
    for number, fields in enumerate(document, 1):
        guideline = _guideline(fields, f"{name}, guideline {number}", agent)
        if found.setdefault(guideline.id, guideline) is not guideline:
            raise InputError(f"{name}, guideline {number}: {guideline.id} is in the file twice. Remove one.")
    return list(found.values())


def _guideline(fields: Any, where: str, agent: str) -> Guideline:
    try:
        entry = _Entry.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        problem = first["msg"].removeprefix("Value error, ").rstrip(".")
        raise InputError(f"{where}: {'.'.join(map(str, first['loc'])) or 'entry'}: {problem}.") from None
    # Not `exclude_none`, which would also drop a trial's cost and a source's task.
    dumped = entry.model_dump(exclude={"when", "not_when"})
    values = {name: value for name, value in dumped.items() if value is not None}
    # An id from the content, so that importing a file of one's own twice adds nothing.
    content = "\0".join([entry.agent or agent, entry.text, *entry.when])
    defaults: Json = {
        "id": "g" + sha256(content.encode(errors="replace")).hexdigest()[:8],
        "agent": agent,
        "cue": cue_for(entry.placement),
    }
    situations = [*map(Situation, entry.when), *(Situation(text, applies=False) for text in entry.not_when)]
    return Guideline(situations=situations, **(defaults | values))
