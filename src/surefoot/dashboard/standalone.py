"""The overview and the tasks as one file that loads nothing."""

import time
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path

from markupsafe import Markup

from surefoot.config import Settings
from surefoot.dashboard.overview import Overview
from surefoot.dashboard.point import PointDetail
from surefoot.dashboard.query import Query
from surefoot.dashboard.rendering import FONT, SCRIPTS, STYLES, asset, render
from surefoot.dashboard.steadied import examples
from surefoot.dashboard.summary import Summary, openings
from surefoot.divergence.points import points_in
from surefoot.files.writing import write_whole
from surefoot.reports import Report
from surefoot.reports.stopped import STOPPED
from surefoot.store import RunFilter, Store

MAX_TASKS = 1000
_POINTS = 3
_EXAMPLES = 10


def write_html(path: Path, settings: Settings, store: Store, report: Report, only: RunFilter) -> None:
    """`only` is the filter that `report` was built with. Writes the whole file or none of it."""
    write_whole(path, _html(settings, store, report, only))


def _html(settings: Settings, store: Store, report: Report, only: RunFilter) -> bytes:
    summary, query = Summary(store, only, report), Query("", {})
    shown = query.paged(summary.tasks, MAX_TASKS)
    font = f"data:font/woff2;base64,{b64encode(asset(FONT)).decode()}"
    style = _joined(STYLES, "vendor/inter.LICENSE.txt").replace(FONT, font)
    script = _joined(SCRIPTS, "vendor/uPlot.LICENSE.txt")
    policy = (
        f"default-src 'none'; script-src {_hash_source(script)}; style-src {_hash_source(style)}; "
        "font-src data:; img-src data:; form-action 'none'; base-uri 'none'"
    )
    filters = {name: value for name, value in asdict(only).items() if value}
    return render(
        "standalone",
        **vars(Overview(summary)),
        alone=True,
        query=query,
        summary=summary,
        shown=shown,
        openings=openings(store, [task.last_run for task in shown.items]),
        details=list(_details(settings, store, only)) if report.points else [],
        examples=list(examples(store, store.findings.newest(only, limit=_EXAMPLES))),
        banners=[note.text for note in report.notes if note.code in STOPPED],
        filters=filters,
        written_at=time.time(),
        policy=policy,
        icon=b64encode(asset("icon.svg")).decode(),
        style=Markup(style),
        script=Markup(script),
    )


def _details(settings: Settings, store: Store, only: RunFilter) -> Iterator[tuple[object, ...]]:
    for point in points_in(settings.steady, store, only)[:_POINTS]:
        detail = PointDetail(settings.steady, store, point)
        yield point, detail, detail.guidelines(store.guidelines.briefs())


def _hash_source(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


def _joined(names: tuple[str, ...], licence: str) -> str:
    text = "\n".join([f"/*\n{asset(licence).decode()}*/", *(asset(name).decode() for name in names)])
    # A browser hashes the text after it has changed the line ends.
    return text.replace("\r\n", "\n")
