"""Templates, the files that they load, and the policy that they are shown under."""

from __future__ import annotations

import functools
import re
import time
from base64 import b64encode
from datetime import UTC, datetime
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from surefoot.dashboard.decisions import probe_rivals, shown_call
from surefoot.dashboard.query import SCOPE
from surefoot.dashboard.summary import PILES
from surefoot.reports import transcript, wording
from surefoot.reports.rows import side_record
from surefoot.text import counted, printable, shorten

_HERE = Path(__file__).parent
_CODE = re.compile(r"(`[^`]+`|(?<= )--[a-z][a-z-]*)")
FONT = "vendor/inter-latin-wght-normal.woff2"
STYLES = ("vendor/uPlot.min.css", "base.css", "pages.css")
SCRIPTS = ("vendor/uPlot.iife.min.js", "charts.js")
ASSETS = {
    **dict.fromkeys(STYLES, "text/css"),
    **dict.fromkeys(SCRIPTS, "text/javascript"),
    FONT: "font/woff2",
    "icon.svg": "image/svg+xml",
}
POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; font-src 'self'; img-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


@functools.cache
def asset(name: str) -> bytes:
    return (_HERE / "static" / name).read_bytes()


def digest(content: bytes) -> str:
    return b64encode(sha256(content).digest()).decode()


def render(template: str, **values: Any) -> bytes:
    return _environment().get_template(f"{template}.html").render(values).encode(errors="replace")


@functools.cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        finalize=_visible,
    )
    filters = (
        *(wording.number, wording.percent, wording.points, counted, shorten, side_record, probe_rivals),
        *(
            transcript.result_of,
            transcript.step_in_words,
            transcript.place_in_words,
            transcript.probe_in_words,
        ),
        *(shown_call, commas, dollars, moment, age, with_code),
    )
    environment.filters |= {each.__name__: each for each in filters}
    version = sha256(b"".join(map(asset, ASSETS))).hexdigest()[:10]
    environment.globals |= {
        "PILES": PILES,
        "SCOPE": SCOPE,
        "MEASURE_NAMES": wording.MEASURE_NAMES,
        "STYLES": STYLES,
        "SCRIPTS": SCRIPTS,
        "asset_version": version,
        "alone": False,
        "can_sign_out": False,
        "snapshot": None,
    }
    return environment


def _visible(value: object) -> object:
    """Control characters are spelled out, so that recorded text cannot reorder what is around it."""
    return printable(value.replace("\r\n", "\n")) if type(value) is str else value


def commas(count: int | None) -> str:
    return "–" if count is None else f"{count:,}"


def dollars(amount: float | None) -> str:
    if amount is None:
        return "–"
    return f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.6f}".rstrip("0").ljust(5, "0")


def moment(seconds: float, form: str = "%Y-%m-%d %H:%M") -> str:
    try:
        return datetime.fromtimestamp(seconds, UTC).strftime(form)
    except (ValueError, OverflowError, OSError):  # an imported time that no calendar holds
        return "–"


def age(since: float) -> str:
    seconds = max(time.time() - since, 1)
    unit, size = next(each for each in (("hour", 3600), ("minute", 60), ("second", 1)) if seconds >= each[1])
    return counted(int(seconds // size), unit)


def with_code(text: str) -> Markup:
    """Sets off the commands and flags in one of Surefoot's sentences."""
    pieces, code = _CODE.split(printable(text)), Markup("<code>{}</code>")
    return Markup().join(
        code.format(piece.strip("`")) if at % 2 else piece for at, piece in enumerate(pieces)
    )
