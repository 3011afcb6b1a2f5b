"""What a pass found and learned, in words."""

from collections.abc import Iterator

from surefoot.learning.passes import Learning, estimate_in_words
from surefoot.learning.results import explained
from surefoot.records import Guideline, Json
from surefoot.text import counted, shorten

_POINTS_SHOWN = 3
_RUNS_SHOWN = 6


def point_in_words(point: Json) -> str:
    agent = "" if point["agent"] == "default" else f"{point['agent']}, "
    return (
        f"{agent}{point['place']}: {' or '.join(point['actions'])}{', a write' if point['write'] else ''}. "
        f"About {point['flip_rate']:.0%} of {counted(point['steps'], 'step')} flip "
        f"({point['probed']:,} probed)."
    )


def forecast(done: Learning) -> Iterator[str]:
    probing = done.probing
    yield f"Would probe {counted(len(probing.due), 'step')}: {estimate_in_words(done.estimate)}."
    left = probing.prober.budget.left()
    calls = counted(left.calls - done.estimate.calls, "call")
    cost = "" if left.cost is None else f" or ${max(left.cost - (done.estimate.cost or 0), 0):,.2f}"
    yield (
        f"Would then learn from what flips there, and from {counted(done.unstable, 'step')} known to be "
        f"unstable. Trials take 100 to 1,000 calls a guideline, and would stop at {calls}{cost}."
    )


def account(done: Learning) -> Iterator[str]:
    if done.retried:
        yield f"Tried {counted(len(done.retried), 'guideline')} again, under a new model or prompt."
    if probed := done.probing.found.total():
        yield f"Probed {counted(probed, 'step')}."
    if done.points:
        yield "The worst decision points:"
        yield from (f"  {point_in_words(point.as_json())}" for point in done.points[:_POINTS_SHOWN])
    if not done.unstable:
        yield _why_nothing(done)
        return
    yield f"Learned {counted(len(done.learned), 'guideline')}."
    yield from (f"  {each.id}  {shorten(each.text, 400)}" for each in done.learned)
    if done.lessons:
        yield f"Of {counted(len(done.lessons), 'unstable step')}:"
        yield from explained(done.results)
    yield from _unverified(done.learned, done.probing.prober.settings.inject.unverified)
    if runs := done.to_grade[:_RUNS_SHOWN]:
        yield f"To go on, grade these runs with `surefoot outcomes` or `sf.outcome`: {', '.join(runs)}."
    if done.results["no_tools"]:
        yield "Import those runs with their tools, or record some through the wrapper or the proxy."
    if done.results["held"] or done.results["rejected"]:
        yield "`surefoot guidelines list` shows those that were held or rejected, and `show` says why."


def stop_in_words(done: Learning) -> str:
    left = done.unstable - len(done.lessons)
    return f"Stopped with {counted(left, 'step')} left. {done.stopped}" if left else str(done.stopped)


def _why_nothing(done: Learning) -> str:
    store, only = done.probing.store, done.probing.only
    if not store.steps.newest(only, limit=1):
        return "No step is recorded. Wrap your agent, run it through `surefoot serve`, or import its logs."
    hint = " `surefoot analyze` probes the rest." if store.steps.unprobed(only) else ""
    return f"No step is known to be unstable.{hint}"


def _unverified(learned: list[Guideline], policy: str) -> Iterator[str]:
    if policy != "always" and (count := sum(not guideline.verified for guideline in learned)):
        where = "only in `ab` mode and evals" if policy == "compared" else "nowhere"
        yield (
            f"Unverified, with no outcome behind them: {count}. Such guidelines are injected {where} "
            "until an outcome or `surefoot guidelines approve` backs them."
        )
