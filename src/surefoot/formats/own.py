"""Surefoot's own export. `surefoot.formats.export` writes it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from surefoot.files import Record, Source, values
from surefoot.formats.base import LATEST_TIME, UNTIMED, BadRecordError, Format, Found, Options
from surefoot.formats.export import FORMAT_VERSION
from surefoot.protocols import PROTOCOLS
from surefoot.protocols.values import as_object
from surefoot.records import (
    CONTROL,
    DEFAULT_AGENT,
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
    Shape,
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
_Share = Annotated[float, Field(ge=0, le=1)]
_Name = Annotated[str, BeforeValidator(lambda value: str(value) if type(value) is int else value)]


class _Shape(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False, protected_namespaces=())


class _Outcome(_Shape):
    passed: Annotated[bool | None, BeforeValidator(values.verdict)]
    score: float | None = None
    note: str | None = None
    metrics: dict[str, float | None] = {}
    reported_at: _Time = UNTIMED


class _Usage(_Shape):
    input: _Count = 0
    output: _Count = 0
    cached: _Count = 0


class _Injection(_Shape):
    text: str
    guidelines: tuple[str, ...] = ()
    after: _Count | None = None
    versions: tuple[_Count, ...] = ()


class _Probe(_Shape):
    samples: list[Json] = []
    groups: list[list[_Count]] = []
    agreement: _Share | None = None
    shape: Shape = "unknown"
    temperature: float | None = None
    discarded: dict[str, _Count] = {}
    skipped: str | None = None
    created_at: _Time = UNTIMED


class _Finding(_Shape):
    check: str
    tool: str | None = None
    advice: str = ""
    procedure: str | None = None
    source: str | None = None


class _Held(_Shape):
    reply: Json | None = None
    findings: list[str] = []
    advice: str | None = None
    error: str | None = None


class _Steadied(_Shape):
    samples: Annotated[int, Field(ge=1, le=10**6)] = 1
    findings: list[str] = []
    changed: bool = False
    advice: str | None = None
    held: list[_Held] = []
    skipped: str | None = None


class _Route(_Shape):
    litellm: bool = False
    options: Json = {}
    headers: dict[str, str] = {}
    own_key: bool = False


class _Earlier(_Shape):
    step: str
    count: _Count


class _Step(_Shape):
    id: str = ""
    parent: str | None = None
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
    params: Json = {}
    guidelines: tuple[str, ...] = ()
    injections: list[_Injection] = []
    replies: list[Json]
    finish_reasons: list[str | None] = []
    usage: _Usage | None = None
    cost: float | None = None
    error: str | None = None
    response_id: str | None = None
    replayed: bool = False
    redacted: bool = False
    route: _Route = _Route()
    probe: _Probe | None = None
    findings: list[_Finding] | None = None
    steadied: _Steadied | None = None


class _Run(_Shape):
    id: _Name
    task: _Name | None
    arm: _Name = CONTROL
    agent: str = DEFAULT_AGENT
    experiment: str | None = None
    tags: tuple[str, ...] = ()
    assignment: Assignment = "imported"
    share: _Share | None = None
    revision: _Count | None = None
    started_at: _Time = UNTIMED
    ended_at: _Time | None = None
    error: str | None = None
    outcome: _Outcome | None
    ambiguous: bool = False
    degraded: bool = False
    pruned_at: _Time | None = None
    model: str | None = None
    answer: str | None = None
    cost: float | None = None
    seconds: float | None = None
    steps: list[_Step]


def fits(value: Any) -> bool:
    """A later format may have nothing in common with this one but the key that states its version."""
    fields = as_object(value)
    whole = {"id", "arm", "outcome"} <= fields.keys() and isinstance(fields.get("steps"), list)
    return ("format_version" in fields or whole) and "passed" not in fields and "messages" not in fields


def read(source: Source, records: Iterator[Record], options: Options) -> Iterator[Found]:
    for record in records:
        version = as_object(record.value).get("format_version")
        if isinstance(version, int | float) and version > FORMAT_VERSION:
            raise record.error(
                f"this was exported in format {version}, and this Surefoot reads up to format "
                f"{FORMAT_VERSION}. Upgrade Surefoot to import it."
            )
        yield Found(record, partial(_trajectory, record.value))


def _trajectory(value: Any) -> Trajectory:
    if not isinstance(value, dict):
        raise BadRecordError("a run must be a JSON object.")
    if value.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise BadRecordError(f"its 'format_version' must be the number {FORMAT_VERSION}.")
    try:
        given = _Run.model_validate(value)
    except ValidationError as error:
        first = error.errors(include_url=False)[0]
        path = shorten(".".join(map(str, first["loc"])), 80)
        raise BadRecordError(f"{path!r}: {first['msg'].removeprefix('Value error, ')}.") from None
    run = Run(**{**_plain(given, "steps"), "outcome": _outcome(given.outcome)})
    steps: list[Step] = []
    histories: dict[str, list[Json]] = {}
    entries = 0
    for step in given.steps:
        if step.id and step.id in histories:
            raise BadRecordError(f"two of its steps have the id {shorten(step.id, 40)!r}.")
        histories[step.id] = messages = _messages(step, histories)
        if (entries := entries + len(messages)) > MAX_ENTRIES:
            raise BadRecordError(f"its steps hold more than {MAX_ENTRIES:,} messages in all.")
        steps.append(_step(step, messages))
    return Trajectory(run, steps)


def _outcome(given: _Outcome | None) -> Outcome | None:
    if given is None or given.passed is None:
        return None
    metrics = {name: number for name, number in given.metrics.items() if number is not None}
    return Outcome(given.passed, given.score, given.note, metrics, given.reported_at)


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
    probe = Probe(**_plain(step.probe)) if step.probe else None
    if probe and any(not group or max(group) >= len(probe.samples) for group in probe.groups):
        raise BadRecordError("a probe's groups refer to samples that it does not hold.")
    if not PROTOCOLS[step.protocol].accepts_system(step.system):
        raise BadRecordError(f"a {step.protocol} step's 'system' must be a list of messages.")
    injections = tuple(Injection(**_plain(added)) for added in step.injections)
    return Step(
        run_id="",
        id=step.id,
        parent=step.parent,
        started_at=step.started_at,
        seconds=step.seconds,
        request=Request(step.protocol, step.model, step.system, messages, step.tools, step.params),
        response=Response(
            status=step.status,
            replies=step.replies,
            finish_reasons=step.finish_reasons,
            usage=Usage(**_plain(step.usage)) if step.usage else None,
            cost=step.cost,
            id=step.response_id,
            error=step.error,
            replayed=step.replayed,
        ),
        injections=injections or ((Injection("", step.guidelines),) if step.guidelines else ()),
        route=Route(**_plain(step.route)),
        probe=probe,
        findings=None if step.findings is None else tuple(Finding(**_plain(each)) for each in step.findings),
        steadied=Steadied(**step.steadied.model_dump()) if step.steadied else None,
        redacted=step.redacted,
    )


def _plain(shape: BaseModel, *without: str) -> Json:
    return {name: value for name, value in vars(shape).items() if name not in without}


FORMAT = Format("surefoot", fits, read, ids="reusable")
