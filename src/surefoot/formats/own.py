"""Surefoot's own export. `surefoot.formats.export` writes it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields
from functools import partial
from typing import Annotated, Any, Literal, get_type_hints

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    TypeAdapter,
    ValidateAs,
    ValidationError,
    create_model,
)

from surefoot.files import Record, Source, values
from surefoot.formats.base import LATEST_TIME, UNTIMED, BadRecordError, Format, Found, Options
from surefoot.formats.export import COMPACT_VERSION, FORMAT_VERSION
from surefoot.protocols import PROTOCOLS
from surefoot.protocols.values import as_object
from surefoot.records import (
    Assignment,
    Finding,
    Injection,
    Json,
    Outcome,
    Probe,
    Request,
    Response,
    Route,
    Run,
    Steadied,
    Step,
    StepStatus,
    Trajectory,
    Usage,
)
from surefoot.text import shorten

# Messages in all of a run's steps, which references would otherwise let a short line multiply.
MAX_ENTRIES = 50_000_000

_Time = Annotated[float, Field(ge=0, lt=LATEST_TIME)]
_Count = Annotated[int, Field(ge=0, le=2**53)]
_Samples = Annotated[int, Field(ge=1, le=10**6)]
_Share = Annotated[float, Field(ge=0, le=1)]
_Name = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]


class _Model(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, protected_namespaces=())


def _checked(record: Any, **changed: Any) -> ValidateAs:
    """Validates a record by its own fields. `changed` gives some another type, or a type and a default."""
    types = get_type_hints(record)
    definitions = {each.name: (changed.get(each.name, types[each.name]), each) for each in fields(record)}
    definitions |= {name: pair for name, pair in changed.items() if isinstance(pair, tuple)}
    model = create_model(record.__name__, __base__=_Model, **definitions)  # type: ignore[call-overload]
    return ValidateAs(model, lambda given: record(**vars(given)))


class _Outcome(_Model):
    passed: Annotated[bool | None, BeforeValidator(values.verdict)]
    score: float | None = None
    note: str | None = None
    metrics: dict[str, float | None] = {}
    reported_at: _Time = UNTIMED

    def as_record(self) -> Outcome | None:
        if self.passed is None:
            return None
        metrics = {name: number for name, number in self.metrics.items() if number is not None}
        return Outcome(self.passed, self.score, self.note, metrics, self.reported_at)


class _Held(_Model):
    reply: Json | None = None
    findings: list[str] = []
    advice: str | None = None
    error: str | None = None


_USAGE = _checked(Usage, input=_Count, output=_Count, cached=_Count)
_INJECTION = _checked(Injection, after=_Count | None, versions=tuple[_Count, ...])
_FINDING = _checked(Finding, tool=(str | None, None), advice=(str, ""))
_STEADIED = _checked(Steadied, samples=_Samples, held=list[Annotated[Json, ValidateAs(_Held, dict)]])
_PROBE = _checked(
    Probe,
    groups=list[list[_Count]],
    agreement=_Share | None,
    discarded=dict[str, _Count],
    wordings=_Count | None,
    matching=_Count | None,
    created_at=(_Time, UNTIMED),
)
_RUN = _checked(
    Run,
    id=_Name,
    task=(_Name | None, ...),
    arm=_Name,
    assignment=(Assignment, "imported"),
    share=_Share | None,
    revision=_Count | None,
    tokens=_Count | None,
    started_at=(_Time, UNTIMED),
    ended_at=_Time | None,
    outcome=(Annotated[Any, ValidateAs(_Outcome, _Outcome.as_record)] | None, ...),
    pruned_at=_Time | None,
)
_RUN_READER: TypeAdapter[Run] = TypeAdapter(Annotated[Run, _RUN])


class _Earlier(_Model):
    step: str
    count: _Count


class _Step(_Model):
    id: str = ""
    parent: str | None = None
    agent: _Name | None = None
    started_at: _Time = UNTIMED
    seconds: float | None = None
    status: StepStatus
    protocol: Literal[*PROTOCOLS] = "chat"  # type: ignore[valid-type]
    model: str = ""
    system: Any = None
    messages: list[Any] | None = None  # not list[Json], which would copy each of them
    earlier_messages: _Earlier | None = None
    new_messages: list[Any] = []
    tools: list[Json] | None = None
    same_as: dict[Literal["system", "tools"], str] = {}
    params: Json = {}
    guidelines: tuple[str, ...] = ()
    injections: tuple[Annotated[Injection, _INJECTION], ...] = ()
    replies: list[Json]
    finish_reasons: list[str | None] = []
    usage: Annotated[Usage, _USAGE] | None = None
    cost: float | None = None
    error: str | None = None
    response_id: str | None = None
    replayed: bool = False
    redacted: bool = False
    route: Route = Field(default_factory=Route)
    probe: Annotated[Probe, _PROBE] | None = None
    findings: tuple[Annotated[Finding, _FINDING], ...] | None = None
    steadied: Annotated[Steadied, _STEADIED] | None = None


class _Steps(_Model):
    steps: list[_Step]


def fits(value: Any) -> bool:
    """A later format may have nothing in common with this one but the key that states its version."""
    given = as_object(value)
    whole = {"id", "arm", "outcome"} <= given.keys() and isinstance(given.get("steps"), list)
    return ("format_version" in given or whole) and given.keys().isdisjoint(("passed", "messages", "info"))


def read(source: Source, records: Iterator[Record], options: Options) -> Iterator[Found]:
    for record in records:
        version = as_object(record.value).get("format_version")
        if isinstance(version, int | float) and version > COMPACT_VERSION:
            raise record.error(
                f"this was exported in format {version}, and this Surefoot reads up to format "
                f"{COMPACT_VERSION}. Upgrade Surefoot to import it."
            )
        yield Found(record, partial(_trajectory, record.value))


def _trajectory(value: Any) -> Trajectory:
    if not isinstance(value, dict):
        raise BadRecordError("a run must be a JSON object.")
    if value.get("format_version", FORMAT_VERSION) not in (FORMAT_VERSION, COMPACT_VERSION):
        raise BadRecordError(
            f"its 'format_version' must be the number {FORMAT_VERSION} or {COMPACT_VERSION}."
        )
    try:
        run, given = _RUN_READER.validate_python(value), _Steps.model_validate(value)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        path = shorten(".".join(map(str, first["loc"])), 80)
        raise BadRecordError(f"{path!r}: {first['msg'].removeprefix('Value error, ')}.") from None
    steps: list[Step] = []
    histories: dict[str, list[Json]] = {}
    earlier: dict[str, _Step] = {}
    entries = 0
    for step in given.steps:
        if step.id and step.id in histories:
            raise BadRecordError(f"two of its steps have the id {shorten(step.id, 40)!r}.")
        for part, source in step.same_as.items():
            if source not in earlier:
                raise BadRecordError(f"a step refers to {part} that no earlier step holds.")
            setattr(step, part, getattr(earlier[source], part))
        earlier[step.id] = step
        histories[step.id] = messages = _messages(step, histories)
        if (entries := entries + len(messages)) > MAX_ENTRIES:
            raise BadRecordError(f"its steps hold more than {MAX_ENTRIES:,} messages in all.")
        steps.append(_step(step, messages))
    return Trajectory(run, steps)


def _messages(step: _Step, histories: dict[str, list[Json]]) -> list[Json]:
    own = step.new_messages if step.messages is None else step.messages
    if not all(isinstance(message, dict) for message in own):
        raise BadRecordError("a step's messages must be objects.")
    if step.messages is not None or (earlier := step.earlier_messages) is None:
        return own
    if earlier.step not in histories or earlier.count > len(histories[earlier.step]):
        raise BadRecordError("a step refers to messages that no earlier step holds.")
    return histories[earlier.step][: earlier.count] + own


def _step(step: _Step, messages: list[Json]) -> Step:
    probe = step.probe
    if probe and any(not group or max(group) >= len(probe.samples) for group in probe.groups):
        raise BadRecordError("a probe's groups refer to samples that it does not hold.")
    if probe and max(probe.wordings or 0, probe.matching or 0) > len(probe.samples):
        raise BadRecordError("a probe's 'wordings' or 'matching' counts more samples than it holds.")
    if not PROTOCOLS[step.protocol].accepts_system(step.system):
        raise BadRecordError(f"a {step.protocol} step's 'system' must be a list of messages.")
    return Step(
        run_id="",
        id=step.id,
        parent=step.parent,
        agent=step.agent,
        started_at=step.started_at,
        seconds=step.seconds,
        request=Request(step.protocol, step.model, step.system, messages, step.tools, step.params),
        response=Response(
            status=step.status,
            replies=step.replies,
            finish_reasons=step.finish_reasons,
            usage=step.usage,
            cost=step.cost,
            id=step.response_id,
            error=step.error,
            replayed=step.replayed,
        ),
        injections=step.injections or ((Injection("", step.guidelines),) if step.guidelines else ()),
        route=step.route,
        probe=probe,
        findings=step.findings,
        steadied=step.steadied,
        redacted=step.redacted,
    )


FORMAT = Format(fits, read, ids="reusable", column_flags=())
