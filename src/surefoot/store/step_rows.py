"""Steps and their probes as rows, and back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from sqlalchemy import (
    Connection,
    Row,
)

from surefoot.privacy.credentials import scrub, scrub_fields
from surefoot.records import Finding, Injection, Json, Probe, Request, Response, Route, Steadied, Step, Usage
from surefoot.store.contents import ContentReader, ContentWriter
from surefoot.store.database import insert_new, storable
from surefoot.store.tables import probes, steps
from surefoot.text import well_formed

_ADD_STEP = insert_new(steps)


class StepBatch:
    """Steps made ready for writing, before the write lock is taken."""

    def __init__(self, batch: Sequence[Step], probed: Mapping[str, Probe] | None = None) -> None:
        """`probed` holds further probes, by their steps' ids."""
        self._contents = ContentWriter()
        self._steps = [_step_row(without_credentials(step), self._contents) for step in batch]
        found = {step.id: step.probe for step in batch if step.probe} | dict(probed or {})
        self._probes = [probe_row(step_id, probe, self._contents) for step_id, probe in found.items()]

    def save(self, connection: Connection) -> None:
        self._contents.save(connection)
        if self._steps:
            connection.execute(_ADD_STEP, self._steps)
        if self._probes:
            connection.execute(insert_new(probes), self._probes)


def without_credentials(step: Step) -> Step:
    request, response, route = step.request, step.response, step.route
    tools = request.tools and list(map(_without_secrets, request.tools))
    return replace(
        step,
        request=replace(request, params=scrub_fields(request.params), tools=tools),
        response=replace(response, error=scrub(response.error)) if response.error else response,
        route=replace(route, options=scrub_fields(route.options), headers=scrub_fields(route.headers)),
    )


def _step_row(step: Step, contents: ContentWriter) -> Json:
    request, response, route, usage = step.request, step.response, step.route, step.response.usage
    setup = [
        request.params,
        route.litellm,
        route.options,
        route.headers,
        route.own_key,
        route.imported,
    ]
    injections = [[added.text, added.guidelines, added.after, added.versions] for added in step.injections]
    return {
        "id": step.id,
        "run_id": step.run_id,
        "parent": step.parent,
        "started_at": step.started_at,
        "seconds": step.seconds,
        "protocol": request.protocol,
        "model": well_formed(request.model),
        "setup": contents.add(setup),
        "system": None if request.system is None else contents.add(request.system),
        "tools": None if request.tools is None else contents.add(request.tools),
        "history": contents.add_history(request.messages),
        "injections": contents.add(injections) if injections else None,
        "status": response.status,
        "replies": contents.add_each(response.replies),
        "finish_reasons": response.finish_reasons or None,
        "input_tokens": usage and usage.input,
        "output_tokens": usage and usage.output,
        "cached_tokens": usage and usage.cached,
        "cost": response.cost,
        "error": response.error and well_formed(response.error),
        "replayed": response.replayed,
        "response_id": response.id and well_formed(response.id),
        "history_key": step.history_key,
        "reply_key": step.reply_key,
        "redacted": step.redacted,
        "marks": step.marks if step.redacted else None,
        **findings_row(step.findings),
        "steadied": step.steadied and contents.add(asdict(step.steadied)),
        "samples_drawn": step.steadied and step.steadied.samples,
        "changed": step.steadied and step.steadied.changed,
    }


def findings_row(findings: Sequence[Finding] | None) -> Json:
    return {
        "checked": findings is not None,
        "findings": [storable(asdict(each)) for each in findings or ()] or None,
    }


def _without_secrets(tool: Json) -> Json:
    """Only tools that the provider runs carry credentials; walking the others would be wasted time."""
    client_run = not isinstance(tool, dict) or tool.get("type") in (None, "function", "custom")
    return tool if client_run else scrub_fields(tool)


def probe_row(step_id: str, probe: Probe, contents: ContentWriter) -> Json:
    return {
        "step_id": step_id,
        "created_at": probe.created_at,
        "samples": contents.add_each(probe.samples),
        "groups": probe.groups,
        "agreement": probe.agreement,
        "shape": probe.shape,
        "temperature": probe.temperature,
        "discarded": probe.discarded,
        "skipped": probe.skipped,
    }


def step_from_row(row: Row[Any], contents: ContentReader) -> Step:
    params, *route = contents.get(row.setup)
    counted = row.input_tokens is not None
    return Step(
        id=row.id,
        run_id=row.run_id,
        parent=row.parent,
        started_at=row.started_at,
        seconds=row.seconds,
        request=Request(
            protocol=row.protocol,
            model=row.model,
            system=contents.get(row.system),
            messages=contents.history(row.history),
            tools=contents.get(row.tools),
            params=params,
        ),
        response=Response(
            status=row.status,
            replies=contents.get_each(row.replies),
            finish_reasons=row.finish_reasons or [],
            usage=Usage(row.input_tokens, row.output_tokens, row.cached_tokens) if counted else None,
            cost=row.cost,
            id=row.response_id,
            error=row.error,
            replayed=row.replayed,
        ),
        injections=tuple(
            Injection(text, tuple(names), after, tuple(versions))
            for text, names, after, versions in contents.get(row.injections) or ()
        ),
        route=Route(*route),
        history_key=row.history_key,
        reply_key=row.reply_key,
        findings=tuple(Finding(**each) for each in row.findings or ()) if row.checked else None,
        steadied=row.steadied and Steadied(**contents.get(row.steadied)),
        redacted=row.redacted,
        marks=row.marks or b"",
        probe=None if row.step_id is None else _probe(row, contents),
    )


def _probe(row: Row[Any], contents: ContentReader) -> Probe:
    return Probe(
        samples=contents.get_each(row.samples),
        groups=row.groups,
        agreement=row.agreement,
        shape=row.shape,
        temperature=row.temperature,
        discarded=row.discarded,
        skipped=row.skipped,
        created_at=row.created_at,
    )
