"""Outcomes in; runs, the report and the counters out. All reading of the store stays off the event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from concurrent.futures import Executor

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST

from surefoot.dashboard.worker import Worker
from surefoot.errors import InputError
from surefoot.formats.export import run_as_json
from surefoot.pipeline.core import Pipeline
from surefoot.pipeline.outcomes import checked_outcome
from surefoot.records import Json, Outcome
from surefoot.reports import build_report
from surefoot.reports.snapshots import Snapshots
from surefoot.server.metrics import Metrics
from surefoot.server.reading import parse_object, read_content
from surefoot.server.refusals import json_response
from surefoot.store import RunFilter
from surefoot.text import shorten, suggestion

MAX_OUTCOME_BYTES = 2**20

_RUN = r"/api/runs/{run:[\s\S]+}"  # an id may hold anything, slashes included
_OUTCOME_FIELDS = ("passed", "score", "note", "metrics")
_REPORT_OPTIONS = ("k", "agent", "experiment", "model", "tag", "baseline", "candidate", "by")


class Api:
    def __init__(self, pipeline: Pipeline, metrics: Metrics, readers: Executor, worker: Worker) -> None:
        self._pipeline = pipeline
        self._metrics = metrics
        self._readers = readers
        self._worker = worker

    def add_routes(self, router: web.UrlDispatcher) -> None:
        router.add_post(_RUN + "/outcome", self._outcome)
        router.add_get(_RUN, self._run)
        router.add_get("/api/report", self._report)
        router.add_get("/metrics", self._counters)

    async def _outcome(self, request: web.Request) -> web.Response:
        run_id = request.match_info["run"]
        outcome = _read_outcome(parse_object(await read_content(request, MAX_OUTCOME_BYTES)))
        await asyncio.to_thread(self._pipeline.grade, run_id, outcome)
        return json_response({"run": run_id, "passed": outcome.passed})

    async def _run(self, request: web.Request) -> web.Response:
        def respond() -> web.Response:
            self._pipeline.flush()
            return json_response(run_as_json(self._pipeline.store.trajectory(request.match_info["run"])))

        return await asyncio.get_running_loop().run_in_executor(self._readers, respond)

    async def _report(self, request: web.Request) -> web.Response:
        query = request.query
        _refuse_unknown("The report has no option", query, _REPORT_OPTIONS)
        k = query.get("k", "5")
        if not (k.isascii() and k.isdecimal() and len(k) < 10):
            raise InputError(f"k must be a whole number, not {shorten(k, 40)!r}.")
        only = RunFilter(
            agent=query.get("agent"),
            experiment=query.get("experiment"),
            model=query.get("model"),
            tags=tuple(query.getall("tag", ())),
        )
        options: Json = {name: query.get(name) for name in ("baseline", "candidate", "by")}
        await asyncio.to_thread(self._pipeline.flush)
        return json_response(await self._worker.call(_report_as_json, int(k), only, options))

    async def _counters(self, request: web.Request) -> web.Response:
        return web.Response(
            body=await self._metrics.exposition(), headers={"content-type": CONTENT_TYPE_LATEST}
        )


def _report_as_json(source: Snapshots, k: int, only: RunFilter, options: Json) -> Json:
    report = build_report(source.store, k=k, only=only, settings=source.settings, **options)
    return report.model_dump(mode="json")


def _read_outcome(body: Json) -> Outcome:
    _refuse_unknown("An outcome has no field", body, _OUTCOME_FIELDS)
    passed, score, note, metrics = map(body.get, _OUTCOME_FIELDS)
    if not isinstance(passed, bool):
        raise InputError('An outcome needs "passed": true or "passed": false.')
    if not isinstance(note, str | None) or not isinstance(metrics, dict | None):
        raise InputError("An outcome's note must be text, and its metrics an object of numbers.")
    return checked_outcome(passed, score, note, metrics)


def _refuse_unknown(lead: str, given: Iterable[str], known: tuple[str, ...]) -> None:
    for name in given:
        if name not in known:
            raise InputError(f"{lead} {shorten(name, 40)!r}. {suggestion(name[:40], known)}")
