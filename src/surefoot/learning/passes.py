"""One pass of `analyze` or of `learn`, for the commands, the `Surefoot` class and `eval --learn`."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

from surefoot import terminal
from surefoot.divergence.points import DecisionPoint, points_in, visits
from surefoot.errors import BudgetError
from surefoot.guidelines.files import guideline_as_json
from surefoot.learning import upkeep
from surefoot.learning.loop import Loop
from surefoot.learning.plan import Plan, plan
from surefoot.learning.results import Lesson, Result
from surefoot.probing import costs
from surefoot.probing.outages import Outages
from surefoot.probing.prober import Prober, competing
from surefoot.probing.sampled import steps_to_probe
from surefoot.probing.unstable import described, unstable_groups
from surefoot.records import Guideline, Json, Probe, Spending, Step
from surefoot.steadying.checks import Checker
from surefoot.store import RunFilter, Store
from surefoot.text import counted

_PRICED_STEPS = 50


class Batch(NamedTuple):
    steps: list[str]
    sampled: bool = False
    aimed: bool = False


@dataclass
class Probing:
    """The probes of one pass: which are due, and what came of them."""

    prober: Prober
    store: Store
    only: RunFilter
    outages: Outages = field(default_factory=Outages)
    batches: list[Batch] = field(default_factory=list)
    found: Counter[str] = field(default_factory=Counter)
    discarded: Counter[str] = field(default_factory=Counter)
    redacted: int = 0
    reworded: int = 0  # stable steps whose samples differ in wording
    stopped: str | None = None  # why, if before the end

    @property
    def due(self) -> list[str]:
        return [step for batch in self.batches for step in batch.steps]

    @property
    def left(self) -> int:
        return len(self.due) - self.found.total()

    def choose_all(self, *, again: bool = False) -> None:
        """What learning needs comes first, then the random sample for Same^k, then any other step."""
        sample, (graded, needed, rest) = self._waiting(again=again)
        room, at_random = self._room(self.prober.budget.calls_left("probe")), set(sample)
        if len(at_random.union(graded, needed, rest)) <= room:
            self.batches = _unaimed(sample, [*graded, *needed, *rest])
            return
        # Were the sample's graded runs to go first, one that is cut short would not be random.
        early = at_random <= set(graded)
        graded = [step for step in graded if not (early and step in at_random)]
        needed, rest = ([step for step in part if step not in at_random] for part in (needed, rest))
        self.batches = [Batch(graded, aimed=len(graded) > room), Batch(needed, aimed=True)]
        self.batches += [Batch(rest, aimed=True)]
        self.batches.insert(0 if early else 2, Batch(sample, sampled=True))

    def choose_for_learning(self) -> None:
        """Only what learning needs, with room left for its trials."""
        sample, (graded, needed, rest) = self._waiting()
        room, wanted = self._room(_calls_before_trials(self.prober)), [*graded, *needed]
        if len(wanted) <= room and not rest and set(sample) <= set(wanted):
            self.batches = _unaimed(sample, wanted)
        else:
            needed = needed[: max(room - len(graded), 0)]
            self.batches = [Batch(graded[:room], aimed=len(graded) > room), Batch(needed, aimed=True)]

    def estimate(self) -> Spending:
        """From steps spread evenly over those that are due."""
        due, samples = self.due, self.prober.settings.probe.samples
        priced = self.store.steps.get(due[:: len(due) // _PRICED_STEPS + 1])
        total = sum((costs.estimate(step, samples) for step in priced), Spending())
        scale = len(due) / max(len(priced), 1)
        return Spending(len(due) * samples, round(total.tokens * scale), total.cost and total.cost * scale)

    def run(self) -> None:
        try:
            for steps, sampled, aimed in self.batches:
                if steps:
                    self.prober.probe_all(
                        self.store, steps, self.outages, self._count, sampled=sampled, aimed=aimed
                    )
        except BudgetError as error:
            self.stopped = str(error)
            terminal.note(f"Stopped with {counted(self.left, 'step')} left. {error}")
        if self.redacted:
            replayed = counted(self.redacted, "step")
            terminal.note(f"Replayed {replayed} as redacted, which is not what the model first saw.")

    def points(self) -> list[DecisionPoint]:
        return points_in(self.prober.settings.steady, self.store, self.only)

    def _waiting(self, *, again: bool = False) -> tuple[list[str], Plan]:
        """The steps of the random sample, and all that lack a probe."""
        waiting = self.store.steps.unprobed(self.only, again=again)
        seen = list(visits(self.prober.settings.steady, self.store, self.only)) if waiting else []
        return steps_to_probe(self.store, self.only, again=again), plan(seen, waiting)

    def _room(self, calls: int) -> int:
        return calls // self.prober.settings.probe.samples

    def _count(self, step: Step, probe: Probe) -> None:
        self.found["skipped" if probe.skipped else probe.shape] += 1
        self.discarded.update(probe.discarded)
        self.reworded += probe.shape == "stable" and (probe.wordings or 0) > 1
        self.redacted += step.redacted and not probe.skipped


def analyze(probing: Probing, *, again: bool = False, dry_run: bool = False, top: int = 10) -> Json:
    probing.choose_all(again=again)
    estimate, budget = probing.estimate(), probing.prober.budget
    if not probing.due:
        terminal.note("No recorded step is waiting for a probe.")
    else:
        room = budget.calls_left("probe")
        short = f" The budget allows {room:,}." if room < estimate.calls else ""
        terminal.note(f"{counted(len(probing.due), 'step')} to probe: {estimate_in_words(estimate)}.{short}")
    if not dry_run:
        probing.run()
    return {
        "estimate": asdict(estimate),
        "spent": asdict(budget.spent),
        "found": dict(probing.found),
        "redacted": probing.redacted,
        "reworded": probing.reworded,
        "discarded": dict(probing.discarded),
        "left": probing.left,
        "points": [point.as_json() for point in probing.points()[:top]],
        "steps": _least_stable(probing.store, probing.only, top),
    }


@dataclass
class Learning:
    """What one `learn` did."""

    probing: Probing
    estimate: Spending = field(default_factory=Spending)  # of its probes
    points: list[DecisionPoint] = field(default_factory=list)
    unstable: int = 0
    lessons: list[Lesson] = field(default_factory=list)
    retried: list[Guideline] = field(default_factory=list)
    withdrawn: list[Guideline] = field(default_factory=list)
    stopped: str | None = None  # why, if before the end

    @property
    def results(self) -> Counter[Result]:
        return Counter(lesson.result for lesson in self.lessons)

    @property
    def learned(self) -> list[Guideline]:
        return [each.guideline for each in self.lessons if each.guideline and each.result == "learned"]

    @property
    def to_grade(self) -> list[str]:
        return list(dict.fromkeys(run for lesson in self.lessons for run in lesson.to_grade))

    def as_json(self, top: int = 10) -> Json:
        return {
            "estimate": asdict(self.estimate),
            "probed": self.probing.found.total(),
            "points": [point.as_json() for point in self.points[:top]],
            "steps": dict(self.results),
            "left": self.unstable - len(self.lessons),
            "learned": list(map(guideline_as_json, self.learned)),
            "retired": list(map(guideline_as_json, self.withdrawn)),
            "retried": [guideline.id for guideline in self.retried],
            "to_grade": self.to_grade,
            "stopped": self.stopped,
            "spent": asdict(self.probing.prober.budget.spent),
        }


def learn(probing: Probing, *, dry_run: bool = False) -> Learning:
    """Bring the guidelines up to date, probe what is needed, and learn. Failed calls go to `outages`."""
    prober, store, outages = probing.prober, probing.store, probing.outages
    done, loop = Learning(probing), Loop(prober.settings, store, prober)
    Checker(prober.settings.steady).catch_up(store)
    if not dry_run:
        done.withdrawn = upkeep.after_outcomes(loop)
        upkeep.add_counter_examples(loop)
        try:
            done.retried = upkeep.try_again(loop, outages)
        except BudgetError as error:
            done.stopped = str(error)
        done.withdrawn += [guideline for guideline in done.retried if guideline.status == "retired"]
    probing.choose_for_learning()
    done.estimate = probing.estimate()
    if not dry_run:
        probing.run()
    done.points = probing.points()
    loop = Loop(prober.settings, store, prober)  # the first has read the steps without their new probes
    waiting = loop.recorded.unstable_steps(probing.only, done.points)
    done.unstable, done.lessons = len(waiting), loop.lessons
    try:
        if waiting and not dry_run:
            loop.learn_all(waiting, outages)
    except BudgetError as error:
        done.stopped = str(error)
    if not (done.stopped or waiting or probing.found or dry_run) and store.steps.unprobed(probing.only):
        done.stopped = probing.stopped or _why_no_probe(prober)
    return done


def estimate_in_words(estimate: Spending) -> str:
    sizes = [counted(estimate.calls, "call")]
    sizes += [f"about {estimate.tokens:,} tokens"] if estimate.tokens else []
    sizes += [f"about ${estimate.cost:,.2f}"] if estimate.cost else []
    return ", ".join(sizes)


def _unaimed(sample: list[str], waiting: list[str]) -> list[Batch]:
    """Where every step gets its probe, none was picked for looking likely to flip."""
    at_random = set(sample)
    return [Batch(sample, sampled=True), Batch([step for step in waiting if step not in at_random])]


def _calls_before_trials(prober: Prober) -> int:
    """What `learn` may spend on probes. An allowance from --max-calls keeps no share for trials by itself."""
    budget, share = prober.budget, prober.settings.probe.learning_share
    return min(budget.calls_left("probe"), int(budget.calls_left() * (1 - share)))


def _why_no_probe(prober: Prober) -> str | None:
    if _calls_before_trials(prober) >= prober.settings.probe.samples:
        return None
    return "The budget has no room for a probe. Raise probe.daily_calls or --max-calls, or wait a day (UTC)."


def _least_stable(store: Store, only: RunFilter, top: int) -> list[Json]:
    return [
        {
            "run": each.run.id,
            "task": each.run.task,
            "step": each.number,
            "passed": each.run.passed,
            "situation": each.situation,
            "agreement": each.probe.agreement,
            "shape": each.probe.shape,
            "decisions": [{"decision": text, "count": count} for text, count in competing(each.probe)],
        }
        for each in described(store, unstable_groups(store, only)[:top])
    ]
