"""The dashboard's routes. Pages are made by the worker; changes in this process."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from urllib.parse import parse_qsl

from aiohttp import web
from aiohttp.typedefs import Handler

from surefoot.dashboard import rendering, views
from surefoot.dashboard.banners import server_banners
from surefoot.dashboard.query import Query, address
from surefoot.dashboard.worker import Worker
from surefoot.errors import InputError
from surefoot.pipeline.core import Pipeline
from surefoot.records import Json
from surefoot.server.access import OPEN_PAGE, PAGE, Access
from surefoot.server.api import MAX_OUTCOME_BYTES
from surefoot.server.changes import Changes
from surefoot.server.reading import read_content
from surefoot.server.refusals import RefusedError, classify
from surefoot.text import shorten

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
        changes = Changes(self._pipeline)
        for change in (changes.switch, changes.outcome, changes.revise):
            router.add_post(f"/{change.__name__}", self._changing(change), name=PAGE + change.__name__)
        router.add_get("/static/{name:.+}", self._asset, name=OPEN_PAGE + "static")
        router.add_post("/sign-in", self._sign_in, name=OPEN_PAGE + "enter")
        router.add_post("/sign-out", self._sign_out, name=OPEN_PAGE + "leave")

    def refusal(self, request: web.Request, status: int, message: str) -> web.Response:
        if status == 401:
            here = address(request.path[1:], request.query) if request.method == "GET" else "./"
            return _sign_in_form(here, wrong=False)
        return _html(status, rendering.render("problem", query=Query("", {}), status=status, message=message))

    async def _page(self, request: web.Request) -> web.Response:
        return await self._shown(request, Query(request.path[1:], request.query))

    async def _shown(self, request: web.Request, page: Query, **extra: object) -> web.Response:
        await asyncio.to_thread(self._pipeline.writer.flush, 0.25)
        frame = {
            "destination": self._destination,
            "origin": f"{request.scheme}://{request.host}",
            "banners": server_banners(self._pipeline.counters, self._pipeline.backoff),
            "can_sign_out": self._access.has_token,
            "token_as": self._access.token_as,
        }
        return _html(*await self._worker.call(views.page, page.path, page.values, frame | extra))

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

    def _changing(self, change: Callable[[Query], Json | None]) -> Handler:
        async def handle(request: web.Request) -> web.Response:
            form = await _read_form(request, MAX_CHANGE_BYTES)
            try:
                if (draft := await asyncio.to_thread(change, form)) is None:
                    return _go_back(form)
            except InputError as error:
                if not form.get("next"):
                    raise
                status, reason = classify(error)
                self._pipeline.counters.add("refused", reason)
                # On the page that it came from, with what was typed.
                page = await self._shown(request, _next_page(form), notice=str(error), typed=form.values)
                page.set_status(status)
                return page
            here = Query("guideline", _next_page(form).values | {"id": form.get("id") or ""})
            return await self._shown(request, here, draft=draft, typed=form.values)

        return handle


async def _read_form(request: web.Request, limit: int = MAX_FORM_BYTES) -> Query:
    # Access has checked that an Origin, if there is one, is ours. Browsers send one with every POST.
    if "origin" not in request.headers:
        raise RefusedError(403, "foreign_origin", "Changes must come from the dashboard's own forms.")
    content = await read_content(request, limit)
    return Query("", dict(await asyncio.to_thread(parse_qsl, content.decode(errors="replace"))))


def _next_page(form: Query) -> Query:
    """The page that the form names, which can only be one of ours."""
    path, _, query = (form.get("next") or "").removeprefix("./").partition("?")
    return Query(path, dict(parse_qsl(query))) if path in views.VIEWS else Query("", {})


def _go_back(form: Query) -> web.Response:
    page = _next_page(form)
    location = address(page.path, page.values)
    # The switch is below the fold.
    anchor = "#injection" if form.get("mode") else ""
    return web.Response(status=303, headers=_HEADERS | {"location": location + anchor})


def _sign_in_form(then: str, *, wrong: bool) -> web.Response:
    return _html(401, rendering.render("sign_in", query=Query("", {}), then=then, wrong=wrong))


def _html(status: int, body: bytes) -> web.Response:
    return web.Response(status=status, body=body, content_type="text/html", charset="utf-8", headers=_HEADERS)
