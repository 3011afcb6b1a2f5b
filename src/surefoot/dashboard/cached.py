"""What the pages read from the store. Each is a `build` for `Snapshots`, which keeps it until a write."""

from surefoot.dashboard.point import PointDetail
from surefoot.dashboard.query import NotFoundError, Scope
from surefoot.dashboard.summary import Summary
from surefoot.divergence.points import DecisionPoint, points_in
from surefoot.learning.retirement import measured_effects
from surefoot.probing.unstable import StepGroup, unstable_groups
from surefoot.records import Guideline
from surefoot.reports import Report, build_report
from surefoot.reports.model import Note
from surefoot.reports.snapshots import Snapshots
from surefoot.reports.stopped import stopped_notes
from surefoot.stats.harm import Effect
from surefoot.store import RunFilter
from surefoot.store.findings import KINDS
from surefoot.store.summaries import RunSummary

LATEST_FINDINGS = 1000
_CHOICES = 200


def report(source: Snapshots, scope: Scope, *, brief: bool = False) -> Report:
    return build_report(source.store, **scope._asdict(), settings=source.settings, brief=brief)


def summary(source: Snapshots, scope: Scope) -> Summary:
    return Summary(source.store, scope.only, report(source, scope))


def brief_summary(source: Snapshots, scope: Scope) -> Summary:
    return Summary(source.store, scope.only, report(source, scope, brief=True), brief=True)


def one_task(source: Snapshots, scope: Scope) -> tuple[Report, list[RunSummary]]:
    return report(source, scope), source.store.summaries.of(scope.only)[::-1]


def unstable(source: Snapshots, only: RunFilter) -> list[StepGroup]:
    return unstable_groups(source.store, only)


def points(source: Snapshots, only: RunFilter) -> list[DecisionPoint]:
    return points_in(source.settings.steady, source.store, only)


def point(source: Snapshots, only: RunFilter, point_id: str | None) -> PointDetail:
    for found in points(source, only):
        if found.id == point_id:
            return PointDetail(source.settings.steady, source.store, found)
    raise NotFoundError("No such decision point is among the latest steps within these filters.")


def findings(source: Snapshots, only: RunFilter, check: str | None, tool: str | None) -> dict[str, list[str]]:
    """Step ids by kind. A reply that was held back keeps no tool's name, so a check's are all `found`."""
    if check is None:
        return {kind: source.store.findings.newest(only, limit=LATEST_FINDINGS, kind=kind) for kind in KINDS}
    found = (
        it.step for it in source.store.findings.of(only) if it.check == check and tool in (None, it.tool)
    )
    ids = list(dict.fromkeys(found))[:LATEST_FINDINGS]
    return {"all": ids, "found": ids, "changed": []}


def stopped(source: Snapshots, agent: str | None, _day: str) -> list[Note]:
    """Kept by the day too, since the budget begins again with no write."""
    return stopped_notes(source.settings, source.store, agent)


def briefs(source: Snapshots) -> list[Guideline]:
    return source.store.guidelines.briefs()


def effects(source: Snapshots, agent: str, _changed_at: float) -> dict[str, Effect]:
    return measured_effects(source.store, agent)


def choices(source: Snapshots) -> dict[str, list[str]]:
    return {
        name: source.store.browsing.labels(name, limit=_CHOICES) for name in ("agent", "experiment", "arm")
    }
