"""The dashboard's routes. Pages are made by the worker; changes are made here."""

from __future__ import annotations

import asyncio
import math
from collections.abc import Callable
from typing import cast, get_args
from urllib.parse import parse_qsl

from aiohttp import web
from aiohttp.typedefs import Handler

from surefoot.dashboard import rendering, views
from surefoot.dashboard.banners import server_banners
from surefoot.dashboard.query import Query, address
from surefoot.embeddings.embedder import shared_embedder
from surefoot.errors import InputError
from surefoot.guidelines import lifecycle
from surefoot.pipeline.core import Pipeline
from surefoot.records import Mode, Outcome, Placement
from surefoot.server.access import OPEN_PAGE, PAGE, Access
from surefoot.server.api import MAX_OUTCOME_BYTES
from surefoot.server.reading import read_content
from surefoot.server.refusals import RefusedError
from surefoot.server.worker import Worker
from surefoot.text import printable, shorten

MAX_FORM_BYTES = 2**16
# An outcome's form sends its note back, and percent-encoding may triple that.
MAX_CHANGE_BYTES = 4 * MAX_OUTCOME_BYTES

_HEADERS = {
    "content-security-policy": rendering.POLICY,
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}


class Pages:
    def __init__(self, pipeline: Pipeline, access: Access, worker: Worker, destination: str) -> None:
        self._pipeline = pipeline
        self._access = access
        self._worker = worker
        self._destination = destination

    def add_routes(self, router: web.UrlDispatcher) -> None:
        for path, view in views.VIEWS.items():
            router.add_get(f"/{path}", self._page, name=PAGE + view.__name__)
        changes = {"switch": self._switch, "outcome": self._outcome, "revise": self._revise}
        for path, change in changes.items():
            router.add_post(f"/{path}", self._changing(change), name=PAGE + path)
        router.add_get("/static/{name:.+}", self._asset, name=OPEN_PAGE + "static")
        router.add_post("/sign-in", self._sign_in, name=OPEN_PAGE + "enter")
        router.add_post("/sign-out", self._sign_out, name=OPEN_PAGE + "leave")

    def refusal(self, request: web.Request, status: int, message: str) -> web.Response:
        if status == 401:
            here = address(request.path[1:], request.query) if request.method == "GET" else "./"
            return _sign_in_form(here, wrong=False)
        return _html(status, rendering.render("problem", query=Query("", {}), status=status, message=message))

    async def _page(self, request: web.Request) -> web.Response:
        await asyncio.to_thread(self._pipeline.writer.flush, 0.25)
        frame = {
            "destination": self._destination,
            "origin": f"{request.scheme}://{request.host}",
            "banners": server_banners(self._pipeline.counters, self._pipeline.backoff),
            "can_sign_out": self._access.is_signed_in(request),
        }
        return _html(*await self._worker.call(views.page, request.path[1:], dict(request.query), frame))

    async def _asset(self, request: web.Request) -> web.Response:
        if (name := request.match_info["name"]) not in rendering.ASSETS:
            raise RefusedError(404, "unknown_route", f"There is no file {shorten(name, 80)!r}.")
        headers = _HEADERS | {"cache-control": "max-age=86400"}
        return web.Response(body=rendering.asset(name), content_type=rendering.ASSETS[name], headers=headers)

    async def _sign_in(self, request: web.Request) -> web.Response:
        form = await _read_form(request)
        response = _go_back(form)
        if self._access.sign_in(request, form.get("token") or "", response):
            return response
        self._pipeline.counters.add("refused", "token")
        return _sign_in_form(response.headers["location"], wrong=True)

    async def _sign_out(self, request: web.Request) -> web.Response:
        response = _go_back(await _read_form(request))
        self._access.sign_out(request, response)
        return response

    def _changing(self, change: Callable[[Query], None]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            form = await _read_form(request, MAX_CHANGE_BYTES)
            await asyncio.to_thread(change, form)
            return _go_back(form)

        return handle

    def _switch(self, form: Query) -> None:
        mode, share = _chosen(form, "mode", *get_args(Mode), "reset"), None
        if mode == "ab" and (given := form.get("percent")):
            try:
                share = float(given) / 100
            except ValueError:
                share = math.nan
            if not 0 <= share <= 1:
                raise InputError(f"The guided share must be from 0 to 100%, not {shorten(given, 40)!r}.")
        self._pipeline.store.switch.set(None if mode == "reset" else cast(Mode, mode), share)

    def _outcome(self, form: Query) -> None:
        passed, run_id = _chosen(form, "result", "passed", "failed") == "passed", form.get("id") or ""
        run = self._pipeline.store.runs.get(run_id)
        # The form has no place for a score or metrics, and must not erase them.
        was = run.outcome if run and run.outcome else Outcome(passed)
        note = _edited(form.get("note") or "", was.note or "")
        self._pipeline.grade(
            run_id, Outcome(passed, was.score, was.note if note is None else note or None, was.metrics)
        )

    def _revise(self, form: Query) -> None:
        store, action = self._pipeline.store, _chosen(form, "action", "approve", "retire", "edit")
        guideline = store.guidelines.get(form.get("id") or "")
        if form.whole("version", guideline.version) != guideline.version:
            raise RefusedError(
                409, "conflict", "Someone edited this guideline after you opened it. Read it again first."
            )
        if action == "approve":
            lifecycle.approve(guideline)
        elif action == "retire":
            lifecycle.retire(guideline, form.get("reason"))
        else:
            placement = cast(Placement, _chosen(form, "placement", *get_args(Placement)))
            lifecycle.edit(
                guideline,
                text=_edited(form.get("text") or "", guideline.text),
                when=_edited(form.get("when") or "", guideline.when),
                placement=None if placement == guideline.placement else placement,
            )
        lifecycle.save(store, shared_embedder(self._pipeline.settings.embedder), guideline)


async def _read_form(request: web.Request, limit: int = MAX_FORM_BYTES) -> Query:
    # Access has checked that an Origin, if there is one, is ours. Browsers send one with every POST.
    if "origin" not in request.headers:
        raise RefusedError(403, "foreign_origin", "Changes must come from the dashboard's own forms.")
    content = await read_content(request, limit)
    return Query("", dict(await asyncio.to_thread(parse_qsl, content.decode(errors="replace"))))


def _chosen(form: Query, name: str, *known: str) -> str:
    if form.get(name) is None:
        raise InputError(f"The form needs a {name}: {', '.join(known)}.")
    return form.choice(name, known)


def _edited(given: str, stored: str) -> str | None:
    """None where a field came back as it was shown. Browsers change line ends."""
    given = given.replace("\r\n", "\n").strip()
    return None if given == printable(stored.replace("\r\n", "\n")).strip() else given


def _go_back(form: Query) -> web.Response:
    """To the page that the form names, which can only be one of ours."""
    path, _, query = (form.get("next") or "").removeprefix("./").partition("?")
    location = address(path, dict(parse_qsl(query))) if path in views.VIEWS else "./"
    # The switch is below the fold.
    anchor = "#injection" if form.get("mode") else ""
    return web.Response(status=303, headers=_HEADERS | {"location": location + anchor})


def _sign_in_form(then: str, *, wrong: bool) -> web.Response:
    return _html(401, rendering.render("sign_in", query=Query("", {}), then=then, wrong=wrong))


def _html(status: int, body: bytes) -> web.Response:
    return web.Response(status=status, body=body, content_type="text/html", charset="utf-8", headers=_HEADERS)
