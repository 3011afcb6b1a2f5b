"""Checks an installation, and says how to mend what is wrong with it."""

import os
import shlex
import shutil
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from surefoot.config import Settings, load_settings
from surefoot.embeddings.embedder import shared_embedder
from surefoot.errors import ModelError, SurefootError
from surefoot.guidelines.withheld import withheld, withheld_in_words
from surefoot.privacy.credentials import describe_error, scrub
from surefoot.privacy.redaction import Redactor
from surefoot.protocols import CHAT
from surefoot.providers import provider_for
from surefoot.providers.checks import missing_variables, upstream_status
from surefoot.records import Situation
from surefoot.store import RunFilter, Store
from surefoot.text import counted, shorten

_LOW_DISK_BYTES = 2**28
_LOCK_SECONDS = 2.0

Status = Literal["ok", "warning", "failed", "skipped"]


@dataclass(frozen=True, slots=True)
class Finding:
    status: Status
    detail: str
    remedy: str | None = None


def examine(data: Path | None, model: str | None = None) -> Iterator[tuple[str, Finding]]:
    """Each check's name and finding. Only a `model` is called, and that once."""
    try:
        settings = load_settings(data=data)
        store = Store.from_settings(settings)
        finding = _settings(settings)
    except SurefootError as error:
        remedy = (
            "Correct it in surefoot.toml or the SUREFOOT_* variables. The other checks need the settings."
        )
        yield "settings", Finding("failed", str(error), remedy)
        return
    yield "settings", finding
    checks: dict[str, Callable[[], Finding]] = {
        "store": lambda: _store(store),
        "folder": lambda: _folder(settings.data),
        "spool": lambda: _spool(store),
        "embedder": lambda: _embedder(settings),
        "index": lambda: _index(settings),
        "upstream": lambda: _call(settings, model) if model else _upstream(settings),
    }
    for name, check in checks.items():
        try:
            yield name, check()
        except Exception as error:
            detail = scrub(str(error)) if isinstance(error, SurefootError) else describe_error(error)
            yield name, Finding("failed", detail, _remedy(name, detail))
    store.close()


def _remedy(check: str, detail: str) -> str:
    if check == "store":
        causes = {
            "newer Surefoot": "Run `pip install --upgrade surefoot`.",
            "locked": "End the program that holds a transaction open, such as a SQL shell.",
            "not a database": "Stop Surefoot, then restore the file from a backup or move it away.",
            "malformed": "Stop Surefoot, then restore a backup of the file or run sqlite3's .recover.",
        }
        general = "Until it can be written, running processes keep their records in the spool."
        return next((remedy for cause, remedy in causes.items() if cause in detail), general)
    return {
        "embedder": "Run this once with a network, or set `embedder` to a folder that holds the model.",
        "index": "Check `chroma.url` if it is set; otherwise reinstall chromadb, and make room in TMPDIR.",
        "upstream": "Check `upstream` and `upstream_key`, or `models` and the providers' variables.",
    }.get(check, "Set `data` to a folder that this user may write to.")


def _settings(settings: Settings) -> Finding:
    if settings.tracing:
        from surefoot.telemetry.tracing import Tracing

        Tracing(Redactor())
    if function := settings.redact.function:
        try:
            works = isinstance(function("A sample text."), str)
        except Exception:
            works = False
        if not works:
            detail = "redact.function fails on a sample, and each text that it fails on is withheld."
            return Finding("failed", detail, "Make it take a string and return one.")
    return Finding("ok", "They are valid.")


def _store(store: Store) -> Finding:
    with store.database.write(wait=_LOCK_SECONDS, about=["doctor"]):
        pass
    runs, active = store.runs.count(RunFilter()), len(store.guidelines.all(status="active"))
    if waiting := withheld(store):
        return Finding("warning", withheld_in_words(waiting), "Run `surefoot learn`.")
    held = f"{counted(runs, 'run')} and {counted(active, 'active guideline')}"
    return Finding("ok", f"{store.database.name} can be written, and holds {held}.")


def _folder(folder: Path) -> Finding:
    if not folder.exists():
        return Finding("skipped", f"{folder} does not exist.")
    if not folder.is_dir():
        raise NotADirectoryError(f"{folder} is not a folder.")
    free = shutil.disk_usage(folder).free
    room = f"{free / 2**20:,.0f} MiB free"
    if os.name == "posix" and (mode := stat.S_IMODE(folder.stat().st_mode)) & 0o077:
        remedy = f"Run `chmod 700 {shlex.quote(str(folder))}`, or give Surefoot a folder of its own."
        return Finding("warning", f"Other users can look into {folder} (mode {mode:o}).", remedy)
    if free < _LOW_DISK_BYTES:
        remedy = "Make room, or run `surefoot prune --older-than 30d`."
        return Finding("warning", f"The disk of {folder} has {room}.", remedy)
    return Finding("ok", f"{folder} is private, and its disk has {room}.")


def _spool(store: Store) -> Finding:
    if not (files := store.spool.files()):
        return Finding("ok", "No records are waiting.")
    sizes = f"{store.spool.size() / 2**20:,.1f} of {store.spool.limit / 2**20:,.0f} MiB"
    remedy = "Once the store works, any running process delivers them, and so does `surefoot runs list`."
    return Finding("warning", f"Records are waiting in {files[0].parent} ({sizes}).", remedy)


def _embedder(settings: Settings) -> Finding:
    size = shared_embedder(settings.embedder).embed(["A sample text."]).shape[1]
    return Finding("ok", f"{settings.embedder} gives vectors of {size} values.")


def _index(settings: Settings) -> Finding:
    import numpy as np

    from surefoot.guidelines.index import OwnIndex
    from surefoot.guidelines.shared_index import SharedIndex

    if url := settings.chroma.url:
        shared = SharedIndex(url.get_secret_value(), settings.chroma.timeout)
        try:
            shared.check()
        finally:
            shared.close()
        return Finding("ok", "The Chroma server answers.")
    index, vectors = OwnIndex(), np.eye(2, dtype=np.float32)
    try:
        index.fill("sample", {str(n): Situation("", vector=row.tobytes()) for n, row in enumerate(vectors)})
        if index.nearest("sample", vectors[1], 1) != ["1"]:
            raise LookupError("Chroma gave a wrong answer.")
    finally:
        index.close()
    return Finding("ok", "Chroma builds and searches an index. Each process rebuilds its own from the store.")


def _upstream(settings: Settings) -> Finding:
    untried = "This check calls no model; --call and --live do."
    if not settings.upstream:
        if missing := missing_variables(settings):
            return Finding("failed", "A listed model has no key.", f"Set {', '.join(missing)}.")
        if settings.models:
            return Finding("ok", f"The settings list {counted(len(settings.models), 'model')}. {untried}")
        return Finding(
            "skipped", f"Neither `upstream` nor `models` is set, which only `serve` needs. {untried}"
        )
    status = upstream_status(settings)
    answer = f"{scrub(settings.upstream)}/models answers with HTTP {status}."
    if status in (401, 403):
        if settings.upstream_key:
            return Finding("failed", answer, "Set `upstream_key` to a key that it accepts.")
        return Finding(
            "warning", answer, "Clients' own keys pass, but `analyze` and `learn` need `upstream_key`."
        )
    if status >= 500:
        return Finding("failed", answer, "Check that the server behind `upstream` is ready.")
    if status >= 300:
        return Finding(
            "warning", answer, "Most base URLs end in /v1. If this one is right, try --call MODEL."
        )
    return Finding("ok", f"{answer} {untried}")


def _call(settings: Settings, model: str) -> Finding:
    response = provider_for(settings).send(CHAT.question(model, "Say OK.", 16))
    if not response.replies:
        raise ModelError(f"{model!r} gave no reply.")
    return Finding("ok", f"{model} answered: {shorten(CHAT.turn(response.replies[0]).text, 60)}")
