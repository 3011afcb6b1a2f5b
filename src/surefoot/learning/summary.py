"""What a pass found and learned, in words."""

from collections.abc import Iterator

from surefoot.divergence.points import point_in_words
from surefoot.learning.passes import Learning, estimate_in_words
from surefoot.learning.results import explained
from surefoot.learning.retrial import Retrial
from surefoot.records import Guideline
from surefoot.text import counted, shorten

_POINTS_SHOWN = 3
_RUNS_SHOWN = 6
_VERDICTS = {
    "helps": "It helps.",
    "harms": "It harms runs that passed without it.",
    "unclear": "It made no clear difference to that.",
    "ungraded": "No outcome says what is right at these steps. Grade some of their runs, and try again.",
}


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


def retrial_in_words(done: Retrial) -> Iterator[str]:
    yield f"It matches {counted(done.matched, 'recent step')}, of which the trial replayed {len(done.steps)}."
    changed = [each for each in done.steps if each.changed]
    yield f"It changed the decision at {len(changed)}{':' if changed else '.'}"
    for each in changed:
        ended = {True: "passed", False: "failed", None: "ungraded"}[each.passed]
        change = f"{shorten(each.before, 120)} became {shorten(each.after, 120)}"
        yield f"  run {each.run}, {ended}: {change}{', a write' if each.write else ''}"
    before, after = done.baseline, done.guided
    if before.samples:
        yield (
            f"Where outcomes say what is right, {before.hits} of {before.samples} samples did that "
            f"without it, and {after.hits} of {after.samples} with it."
        )
    yield _VERDICTS[done.verdict]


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
