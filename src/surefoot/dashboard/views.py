"""What each page shows. A view returns the values for the template of its name."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, get_args

from surefoot.dashboard import cached
from surefoot.dashboard.banners import store_banners
from surefoot.dashboard.cards import branch_cards, by_source, decision_cards
from surefoot.dashboard.commands import command
from surefoot.dashboard.overview import Overview
from surefoot.dashboard.query import BadValueError, NotFoundError, Query, Scope
from surefoot.dashboard.rendering import render
from surefoot.dashboard.steadied import examples
from surefoot.dashboard.summary import CATEGORIES, SORTS, openings
from surefoot.errors import InputError
from surefoot.guidelines import conditions
from surefoot.guidelines.lifecycle import MAX_SITUATION_CHARACTERS
from surefoot.guidelines.prompt import MAX_CHARACTERS, why_too_long
from surefoot.learning.retirement import in_words
from surefoot.records import Guideline, GuidelineStatus, Json
from surefoot.reports.build import point_reports
from surefoot.reports.snapshots import Snapshot, Snapshots
from surefoot.reports.transcript import new_turns
from surefoot.stats.harm import Effect
from surefoot.store import RunFilter, UnknownRunError
from surefoot.store.browsing import ProbedStep
from surefoot.store.findings import KINDS
from surefoot.store.ledger import current_day
from surefoot.text import shorten

ROWS = 50
CARDS = 25
STEPS = 40
# From this many runs, the overview shows its rates before it has read any step.
LARGE_STORE = 20_000
_ARMS = ("baseline", "candidate")
_ARMS_SHOWN = 6
# Live traffic changes the store between any two views, so a list is not waited for past this.
_LIST_SECONDS = 0.05


def page(source: Snapshots, path: str, values: Mapping[str, str], frame: Json) -> tuple[int, bytes]:
    """The status and the HTML. `frame` holds what only the server knows.

    A filter that cannot be used is left out, and the page says so.
    """
    query, view = Query(path, values), VIEWS[path]
    refused: list[str] = []
    frame = frame | {
        "banners": [*_banners(source, query.get("agent")), *frame.get("banners", ())],
        "command": partial(command, source.settings),
        "shared_store": source.settings.store.url is not None,
    }
    while True:
        try:
            return 400 if refused else 200, render(view.__name__, query=query, **frame, **view(source, query))
        except InputError as error:
            missing = isinstance(error, NotFoundError | UnknownRunError)
            # All else that a report refuses is a choice of arms.
            rest = query.without(*[error.name] if isinstance(error, BadValueError) else _ARMS)
            if missing or rest.values == query.values:
                problem = {"status": (status := 404 if missing else 400), "message": str(error)}
                return status, render("problem", query=Query(path, {}), **problem, **frame | {"notice": None})
            query, refused = rest, [*refused, str(error)]
            frame["notice"] = " ".join([*refused, "The page is shown without that."])


def overview(source: Snapshots, query: Query) -> Json:
    store, settings, scope = source.store, source.settings, query.scope()
    choices = _filter_choices(source)
    if store.runs.count(RunFilter()) < LARGE_STORE:
        summary = source.get(cached.summary, scope)
    else:
        summary = source.get_or_draft(cached.summary, cached.brief_summary, scope)
    switch = store.switch.read()
    return {
        **vars(Overview(summary.value)),
        "snapshot": summary,
        "choices": choices,
        "switch": switch,
        "switched": switch.mode is not None,
        "mode": switch.mode or settings.inject.mode,
        "share": settings.inject.share if switch.share is None else switch.share,
        "active": sum(each.status == "active" for each in source.get(cached.briefs).value),
        "today": store.ledger.today(),
        "budget": settings.probe,
    }


def tasks(source: Snapshots, query: Query) -> Json:
    summary = source.get(cached.summary, query.scope())
    category, sort = query.choice("pile", ["all", *CATEGORIES]), query.choice("sort", list(SORTS))
    found, arm, words = summary.value, query.get("arm"), (query.get("q") or "").strip()
    shown = query.paged(found.select(category, arm, words, sort), ROWS)
    return _scoped(source, summary) | {
        "summary": found,
        "report": found.report,
        "shown": shown,
        "openings": openings(source.store, [each.last_run for each in shown.items]),
        "category": category,
        "sort": sort,
        "counts": {name: len(found.select(name, arm, words, "flakiest")) for name in ("all", *CATEGORIES)},
    }


def task(source: Snapshots, query: Query) -> Json:
    name, scope, store = query.get("name") or "", query.scope(), source.store
    only = replace(scope.only, task=name, agent=query.get("of") or scope.only.agent)
    read = source.get(cached.one_task, Scope(scope.k, only))
    report, runs = read.value
    if not runs:
        raise NotFoundError(f"No run of task {shorten(name, 80)!r} is within these filters.")
    divergences = [
        (group, found, *branch_cards(store, found))
        for group in report.divergence.contrasts[:_ARMS_SHOWN]
        for found in group.tasks
    ]
    agents = {run.agent for run in runs[:ROWS]}
    return {
        "name": name,
        "report": report,
        "snapshot": read,
        "opening": openings(store, [runs[0].id]).get(runs[0].id),
        "divergences": sorted(divergences, key=lambda each: list(report.arms).index(each[0].arm)),
        "shown": query.paged(runs, ROWS),
        "unanswered": store.summaries.unanswered(only),
        "unstable": decision_cards(source, source.get(cached.unstable, only).value[:3]),
        "guidelines": [
            brief
            for brief in source.get(cached.briefs).value
            if brief.agent in agents and any(each["task"] == name for each in brief.sources)
        ],
    }


def run(source: Snapshots, query: Query) -> Json:
    store, run_id = source.store, query.get("id") or ""
    if (found := store.runs.get(run_id)) is None:
        raise UnknownRunError([run_id])
    ids = store.browsing.step_ids(found.id)
    opened = ids.index(wanted) + 1 if (wanted := query.get("step")) in ids else None
    shown = query.paged(ids, STEPS, default=((opened or 1) - 1) // STEPS + 1)
    # The step before a page says which messages are new on it.
    earlier = ids[shown.start - 1 : shown.start] if shown.start else []
    read = list(new_turns(store.steps.get([*earlier, *shown.items])))[len(earlier) :]
    return {
        "run": found,
        "summary": store.summaries.of(RunFilter(ids=(found.id,)))[0],
        "shown": shown,
        "steps": list(enumerate(read, shown.start + 1)),
        "opened": opened,
        "unanswered": store.summaries.unanswered(RunFilter(ids=(found.id,))),
        # Read afresh, since a grade from this page may just have retired one.
        "taught": [
            brief
            for brief in store.guidelines.briefs()
            if brief.status != "rejected" and any(each["run"] == found.id for each in brief.sources)
        ],
        "learned": by_source(source),
    }


def decisions(source: Snapshots, query: Query) -> Json:
    groups = source.get(cached.unstable, only := query.scope().only, quick=_LIST_SECONDS)
    shown = query.paged(groups.value, CARDS)
    return _scoped(source, groups) | {
        "shown": shown,
        "cards": decision_cards(source, shown.items),
        "any_probed": bool(groups.value) or source.store.steps.any_probed(only),
        "found": point_reports(source.store, source.get(cached.points, only).value),
        "most": ROWS,
    }


def point(source: Snapshots, query: Query) -> Json:
    detail = source.get(cached.point, query.scope().only, query.get("id"))
    found = detail.value.point
    [reported] = point_reports(source.store, [found])
    shown = query.paged(found.flipped, CARDS // 5)
    flipped = [[ProbedStep(each.step, 0, found.agent, None, None)] for each in shown.items]
    return {
        "snapshot": detail,
        "point": reported,
        "detail": detail.value,
        "guidelines": detail.value.guidelines(source.store.guidelines.briefs()),
        "shown": shown,
        "cards": decision_cards(source, flipped),
    }


def findings(source: Snapshots, query: Query) -> Json:
    only, kind = query.scope().only, query.choice("kind", list(KINDS))
    lists = source.get(cached.findings, only, query.get("check"), query.get("tool"), quick=_LIST_SECONDS)
    shown = query.paged(lists.value[kind], CARDS)
    return _scoped(source, lists) | {
        "kind": kind,
        "counts": {name: len(ids) for name, ids in lists.value.items()},
        "most": cached.LATEST_FINDINGS,
        "shown": shown,
        "examples": list(examples(source.store, shown.items)),
        "learned": by_source(source),
        "unchecked": 0 if lists.value["all"] else len(source.store.findings.unchecked(only)),
    }


def guidelines(source: Snapshots, query: Query) -> Json:
    statuses = ["active", *(each for each in get_args(GuidelineStatus) if each != "active")]
    status, agent = query.choice("status", ["all", *statuses]), query.get("agent")
    # Read afresh, since people change these from here.
    every = [each for each in source.store.guidelines.briefs() if agent in (None, each.agent)]
    every.sort(key=lambda each: (statuses.index(each.status), -each.created_at, each.id))
    lists = {name: [each for each in every if name in ("all", each.status)] for name in ("all", *statuses)}
    shown = query.paged(lists[status], CARDS)
    measured = {name: _measured(source, name, every) for name in {each.agent for each in shown.items}}
    return {
        "status": status,
        "counts": {name: len(some) for name, some in lists.items()},
        "shown": shown,
        "effects": {each.id: measured[each.agent].value.get(each.id) for each in shown.items},
        "snapshot": next((each for each in measured.values() if each.stale), None),
        "several_agents": len({each.agent for each in every}) > 1,
    }


def guideline(source: Snapshots, query: Query) -> Json:
    try:
        found = source.store.guidelines.get(query.get("id") or "")
    except InputError as error:
        raise NotFoundError(str(error)) from None
    measured = _measured(source, found.agent, source.store.guidelines.briefs())
    effect = measured.value.get(found.id)
    return {
        "guideline": found,
        "effect": effect,
        "effect_in_words": in_words(effect),
        "snapshot": measured,
        "versions": source.store.guidelines.versions(found.id)[::-1],
        "shown": query.paged(found.sources, CARDS),
        "conditions": conditions.in_words(found.conditions or {}),
        "too_long": why_too_long(found, source.settings.inject.max_tokens),
        "limits": {"text": MAX_CHARACTERS, "when": MAX_SITUATION_CHARACTERS},
    }


VIEWS: dict[str, Callable[[Snapshots, Query], Json]] = {
    "": overview,
    **{view.__name__: view for view in (tasks, task, run, decisions, point, findings, guidelines, guideline)},
}


def _scoped(source: Snapshots, shown: Snapshot[Any]) -> Json:
    return {"snapshot": shown, "choices": _filter_choices(source)}


def _filter_choices(source: Snapshots) -> dict[str, list[str]]:
    # They seldom change, and are not worth a wait.
    return source.get(cached.choices, rest=20, quick=0.02).value


def _banners(source: Snapshots, agent: str | None) -> list[str]:
    stopped = source.get(cached.stopped, agent, current_day(), quick=_LIST_SECONDS).value
    return [*(note.text for note in stopped), *store_banners(source.store, agent)]


def _measured(source: Snapshots, agent: str, briefs: Sequence[Guideline]) -> Snapshot[dict[str, Effect]]:
    """Kept by the latest change to a guideline, so that a new text never shows an old one's effect."""
    changed_at = max(each.changed_at for each in briefs if each.agent == agent)
    return source.get(cached.effects, agent, changed_at, quick=_LIST_SECONDS)
