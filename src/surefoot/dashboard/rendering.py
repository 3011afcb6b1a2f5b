"""Templates, the files that they load, and the policy that they are shown under."""

import functools
import re
import time
from hashlib import sha256
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup

from surefoot.dashboard.diffs import diffed, probe_decisions, shown_call
from surefoot.dashboard.query import SCOPE
from surefoot.dashboard.seen import outcome_state, switch_state
from surefoot.dashboard.steadied import draws_of, fault
from surefoot.dashboard.summary import CATEGORIES
from surefoot.guidelines.lifecycle import state_of
from surefoot.reports import wording
from surefoot.reports.transcript import (
    answered,
    place_in_words,
    probe_in_words,
    prompt_of,
    result_of,
    step_in_words,
)
from surefoot.text import counted, printable, shorten, shorten_among

_HERE = Path(__file__).parent
_CODE = re.compile(r"(`[^`]+`|(?<= )--[a-z][a-z-]*(?: \d+\b)?)")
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


def render(template: str, **values: Any) -> bytes:
    return _environment().get_template(f"{template}.html").render(values).encode(errors="replace")


def compile_templates() -> None:
    for name in _environment().list_templates():
        _environment().get_template(name)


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
        *(state_of, switch_state, outcome_state),
        *(wording.number, wording.percent, wording.points, wording.span, wording.branch_in_words),
        *(result_of, step_in_words, place_in_words, probe_in_words, probe_decisions, shown_call),
        *(answered, counted, shorten, shorten_among, commas, wording.dollars, moment, age, with_code),
        *(wording.findings_in_words, wording.repairs_in_words, diffed, draws_of, fault, rough),
        *(prompt_of, wording.trial_caveat),
    )
    environment.filters |= {each.__name__: each for each in filters}
    environment.globals |= {
        "CATEGORIES": CATEGORIES,
        "SCOPE": SCOPE,
        "MEASURES": wording.MEASURES,
        "STYLES": STYLES,
        "SCRIPTS": SCRIPTS,
        "asset_version": sha256(b"".join(map(asset, ASSETS))).hexdigest()[:10],
        "alone": False,
        "can_sign_out": False,
        "token_as": None,
        "notice": None,  # why a form or a filter was refused
        "typed": {},  # the fields of a form that is shown again
        "draft": None,
        "snapshot": None,
        "banners": (),
        "ROWS": 6,
    }
    return environment


def _visible(value: object) -> object:
    """Control characters are spelled out, so that recorded text cannot reorder what is around it."""
    return printable(value.replace("\r\n", "\n")) if type(value) is str else value


def commas(count: int | None) -> str:
    return "–" if count is None else f"{count:,}"


def rough(rate: float) -> str:
    """For an estimate from a few probes."""
    return "<1%" if 0 < rate < 0.01 else f"{rate:.0%}"


def moment(seconds: float, form: str = "%Y-%m-%d %H:%M") -> str:
    return wording.utc(seconds, form) or "–"


def age(since: float) -> str:
    seconds = max(time.time() - since, 1)
    unit, size = next(each for each in (("hour", 3600), ("minute", 60), ("second", 1)) if seconds >= each[1])
    return counted(int(seconds // size), unit)


@pass_context
def with_code(page: Context, text: str) -> Markup:
    """Sets off the commands and flags in one of Surefoot's sentences, and aims the commands at the store."""

    def code(words: str) -> Markup:
        if (command := page.get("command")) and words.startswith("surefoot "):
            words = command(words.removeprefix("surefoot "))
        return Markup("<code>{}</code>").format(words)

    pieces = _CODE.split(printable(text))
    return Markup().join(code(piece.strip("`")) if at % 2 else piece for at, piece in enumerate(pieces))
