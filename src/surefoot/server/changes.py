"""What the dashboard's forms do.

A form names the state that its reader saw, and is refused where that has changed. One that asks for what
already holds, as the second of a double click does, succeeds and writes nothing.
"""

import math
import threading
from concurrent.futures import Future
from copy import deepcopy
from functools import partial
from typing import cast, get_args

from surefoot.dashboard.query import Query
from surefoot.dashboard.seen import outcome_state, switch_state
from surefoot.embeddings.embedder import shared_embedder
from surefoot.errors import ConflictError, InputError, SurefootError
from surefoot.guidelines import lifecycle
from surefoot.pipeline.core import Pipeline
from surefoot.probing.prober import Prober
from surefoot.records import Guideline, Json, Mode, Outcome, Placement
from surefoot.reports.wording import dollars
from surefoot.text import counted, printable, shorten

# The last three show the edited guideline first. `save` then goes on unless there is a warning.
_ACTIONS = ("approve", "retire", "edit", "save", "preview", "try")
_MATCHES_SHOWN = 8


class Changes:
    """Its methods block, and may be called from several threads."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline = pipeline
        self._store = pipeline.store
        self._in_turn = threading.Lock()
        self._trials: dict[tuple[str, ...], Future[list[str]]] = {}

    def switch(self, form: Query) -> None:
        chosen, share = _chosen(form, "mode", *get_args(Mode), "reset"), None
        mode = None if chosen == "reset" else cast(Mode, chosen)
        if mode == "ab" and (given := form.get("percent")):
            try:
                share = float(given) / 100
            except ValueError:
                share = math.nan
            if not 0 <= share <= 1:
                raise InputError(f"The guided share must be from 0 to 100%, not {shorten(given, 40)!r}.")
        with self._in_turn:
            now = self._store.switch.read()
            if now.mode != mode or share not in (None, now.share):
                _require_seen(form, switch_state(now), "someone switched injection")
                self._store.switch.set(mode, share)

    def outcome(self, form: Query) -> None:
        passed, run_id = _chosen(form, "result", "passed", "failed") == "passed", form.get("id") or ""
        with self._in_turn:
            run = self._store.runs.get(run_id)
            # The form has no place for a score or metrics, and must not erase them.
            was = run.outcome if run and run.outcome else Outcome(passed)
            note = _edited(form.get("note") or "", was.note or "")
            if not (run and run.outcome and was.passed == passed and note is None):
                _require_seen(form, outcome_state(run.outcome if run else None), "someone graded this run")
                new = Outcome(passed, was.score, was.note if note is None else note or None, was.metrics)
                self._pipeline.grade(run_id, new)
            # At once, so that the page which follows can say what the grade did to them.
            if any(each["run"] == run_id for it in self._store.guidelines.briefs() for each in it.sources):
                self._pipeline.learning.recheck_now({run_id})

    def revise(self, form: Query) -> Json | None:
        """None once it is done, and otherwise a draft for the guideline's page to show."""
        action, guideline_id = _chosen(form, "action", *_ACTIONS), form.get("id") or ""
        apply = partial(_apply, form, action)
        version, state = form.whole("version", 1) if form.get("version") else None, form.get("seen")
        if action in ("save", "preview", "try"):
            stored = self._store.guidelines.get(guideline_id)
            apply(edited := deepcopy(stored))
            if (differs := edited != stored) or action != "save":
                lifecycle.require_seen(stored, version, state)
                draft = self._previewed(edited) | {"unsaved": differs}
                if action == "try":
                    draft["tried"] = self._tried(edited)
                if action != "save" or draft["warnings"]:
                    return draft
        embedder = shared_embedder(self._pipeline.settings.embedder)
        lifecycle.change(self._store, embedder, guideline_id, apply, version=version, state=state)
        return None

    def _previewed(self, guideline: Guideline) -> Json:
        from surefoot.learning.preview import preview  # a server that never learns does not load these
        from surefoot.learning.recorded import Recorded

        self._pipeline.flush()
        found = preview(Recorded(self._pipeline.settings, self._store), guideline)
        newest: dict[str, tuple[str, str]] = {}
        for each in found.matched:
            newest.setdefault(each.history.situation, (each.run.id, each.step.id))
        matches = [(*ids, situation) for situation, ids in newest.items()][:_MATCHES_SHOWN]
        return {"summary": found.summary, "warnings": found.warnings, "matches": matches, "tried": []}

    def _tried(self, guideline: Guideline) -> list[str]:
        """A second click joins the trial that is under way, and does not pay for another."""
        key, own = (guideline.id, *lifecycle.wording_of(guideline)), Future[list[str]]()
        if (trial := self._trials.setdefault(key, own)) is own:
            try:
                own.set_result(self._trial_in_words(guideline))
            except Exception as error:
                own.set_exception(error)
            del self._trials[key]
        return trial.result()

    def _trial_in_words(self, guideline: Guideline) -> list[str]:
        from surefoot.learning.recorded import Recorded
        from surefoot.learning.retrial import try_guideline
        from surefoot.learning.summary import retrial_in_words

        settings = self._pipeline.settings
        prober = Prober.for_command(settings, self._store)
        try:
            lines = list(retrial_in_words(try_guideline(Recorded(settings, self._store), prober, guideline)))
        except SurefootError as error:
            lines = [f"The trial stopped. {error}"]
        spent = prober.budget.spent
        cost = "" if spent.cost is None else f", for {dollars(spent.cost)}"
        return [*lines, f"It took {counted(spent.calls, 'call')}{cost}."]


def _apply(form: Query, action: str, guideline: Guideline) -> None:
    if action == "approve":
        lifecycle.approve(guideline)
    elif action == "retire":
        lifecycle.retire(guideline, form.get("reason"))
    elif action in ("edit", "save") or form.get("placement"):  # the stored text too may be previewed
        lifecycle.edit(
            guideline,
            text=_edited(form.get("text") or "", guideline.text),
            when=_edited(form.get("when") or "", guideline.when),
            placement=cast(Placement, _chosen(form, "placement", *get_args(Placement))),
        )


def _require_seen(form: Query, state: str, event: str) -> None:
    if form.get("seen") not in (None, state):
        raise ConflictError(f"Nothing was changed: {event} after you opened the page. This is how it is now.")


def _chosen(form: Query, name: str, *known: str) -> str:
    if form.get(name) is None:
        raise InputError(f"The form needs a {name}: {', '.join(known)}.")
    return form.choice(name, known)


def _edited(given: str, stored: str) -> str | None:
    """None where a field came back as it was shown. Browsers change line ends."""
    given = given.replace("\r\n", "\n").strip()
    return None if given == printable(stored.replace("\r\n", "\n")).strip() else given
