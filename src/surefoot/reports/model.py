"""The report. Its JSON form is what `surefoot report --json` prints; docs/json.md lists each key."""

import math
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict

from surefoot.divergence.branches import Kind


def _tidy(value: float | None) -> float | None:
    """None for what overflowed, and 0.2 for 0.19999999999999998, which would fail a gate at 0.2."""
    return round(float(value), 12) + 0.0 if value is not None and math.isfinite(value) else None


Figure = Annotated[float | None, AfterValidator(_tidy)]
Category = Literal["always_pass", "flaky", "always_fail"]
Pattern = Literal["same", "two_readings", "scattered", "unknown"]
# Why a comparison is inconclusive.
Reason = Literal[
    "no_outcomes",
    "graded_shares_differ",
    "different_tasks",
    "too_few_tasks",
    "mixed",
    "errors_overweighted",
    "within_noise",
]


class Part(BaseModel):
    """Can be read by attribute or, like its JSON, by key."""

    model_config = ConfigDict(from_attributes=True)  # a field takes any record with the same attributes

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        return getattr(self, key)

    def __contains__(self, key: object) -> bool:
        return key in type(self).model_fields

    def get(self, key: str, default: Any = None) -> Any:
        return getattr(self, key) if key in self else default

    def keys(self) -> list[str]:
        return list(type(self).model_fields)

    def __eq__(self, other: object) -> bool:
        return self.model_dump(mode="json") == other if isinstance(other, dict) else super().__eq__(other)


class Interval(Part):
    low: Figure = None
    high: Figure = None


class Intervals(Part):
    """95% intervals for one arm, good for one look."""

    mean: Interval
    pass_hat: dict[str, Interval]


class Estimate(Interval):
    """With a 95% interval, good for one look."""

    estimate: Figure
    runs: int


class SameHat(Estimate):
    """Same^k, over the randomly sampled runs that have every step probed."""

    floor: Estimate | None  # under Pass^k, from those that have an outcome
    raised: int  # runs probed above their own temperature


class Triage(Part):
    """Tasks with two graded runs or more."""

    always_pass: int = 0
    flaky: int = 0
    always_fail: int = 0

    @property
    def total(self) -> int:
        return self.always_pass + self.flaky + self.always_fail


class Failing(Part):
    """The tasks that always fail, by how their runs ended."""

    same_way: int = 0
    different_ways: int = 0
    unknown: int = 0


class Amount(Part):
    """Over the `runs` where it is known."""

    mean: Figure = None
    total: Figure = None
    runs: int = 0


class CurvePoint(Interval):
    """Pass^k with its 95% interval, and Pass@k."""

    k: int
    pass_hat: Figure
    pass_at: Figure


class Rates(Part):
    """How often one arm's runs passed. An errored run counts as a graded failure."""

    tasks: int
    runs: int
    passed: int
    errored: int
    ungraded: int
    ambiguous: int
    degraded: int
    error_rate: Figure
    graded_share: Figure  # of the runs that did not error
    graded_success: Figure  # likewise
    mean: Figure
    tasks_at_k: int
    tasks_left_out: int  # of Pass^k
    gap: Figure
    pass_hat: dict[str, Figure]
    pass_at: dict[str, Figure]
    tasks_at: dict[str, int]  # how many tasks each of those is over
    intervals: Intervals
    curve: list[CurvePoint]  # up to the largest k that half the graded tasks have runs for, over those tasks
    triage: Triage
    agreement: Figure  # mean over the probed steps
    probed_steps: int
    reworded_steps: int  # those whose samples differ in wording alone, and so agree

    @property
    def success_known(self) -> bool:
        """False where the only failures on record are errors, and nothing else is graded."""
        return bool(self.graded_share) or not self.ungraded

    @property
    def depth(self) -> int:
        """The k to lead with: the largest, up to the report's, that half the graded tasks have runs for."""
        return len(self.curve)


class Draws(Part):
    """Over the steps at which steadying was on."""

    steps: int
    samples: int  # each step's first included
    changed: int  # steps at which the agent got another reply than the first
    repaired: int  # those of them whose first reply had a finding


class Period(Draws):
    start: int  # Unix seconds
    seconds: int


class Steadying(Draws):
    periods: list[Period]  # those with a step, oldest first


class PointReport(Part):
    """A decision point: two actions that compete at one place in the work. Over the latest 5,000 steps."""

    id: str
    agent: str
    place: str
    actions: list[str]
    write: bool
    steps: int
    probed: int
    flip_rate: Figure  # the share of its steps that are expected not to make their commonest decision
    runs: list[str]  # in which it flipped, least stable first
    guidelines: list[str]  # the active ones that were learned from its steps, or given at them


class Passes(Part):
    runs: int = 0
    graded: int = 0
    passed: int = 0
    pass_rate: Figure = None


class FindingReport(Passes):
    """One check's findings in the calls of one tool, and how the runs that had one ended."""

    check: str
    tool: str | None
    steps: int


class ArmReport(Rates):
    model_config = ConfigDict(validate_assignment=True)  # later sections fill figures in

    failing: Failing = Failing()
    unanswered: int = 0  # of the ungraded runs, those whose every model call failed
    repeated_tasks: int
    same_answer: Figure = None  # the chance that two runs of a task end alike
    same_hat: SameHat | None = None
    measures: dict[str, Amount]  # cost, seconds, steps, tokens and score
    metrics: dict[str, Amount]  # the user's own
    steadying: Steadying | None = None


class DecisionCount(Part):
    """The runs of a task that ended on one decision."""

    text: str
    runs: int
    passed: int


class TaskReport(Part):
    """A task that is flaky, or always fails, in one arm."""

    agent: str
    task: str
    arm: str
    runs: int  # graded ones
    passed: int
    errored: int
    pile: Category  # this key, `endings` and `sides` keep their released names
    pattern: Pattern
    endings: list[DecisionCount]  # the commonest few
    advice: str


class Place(Part):
    """Where one run made a decision. The step is None where the run has none."""

    run: str
    step: str | None
    number: int | None  # of the step within its run, from 1
    passed: bool


class Branch(Part):
    """The runs of a task that decided alike."""

    decision: str
    tool: str | None
    runs: int
    passed: int
    places: list[Place]


class TaskDivergence(Part):
    task: str
    kind: Kind
    arguments: list[str]  # those that differ
    separates: bool  # no branch has both passing and failing runs
    chance: Figure  # at most how often luck would give a split as good
    strong: bool
    sides: list[Branch]  # those that fail most come first


class DivergenceGroup(Part):
    """One way in which passing and failing runs differ, with each task where they do."""

    agent: str
    arm: str
    tool: str | None
    summary: str
    tasks: list[TaskDivergence]


class Divergences(Part):
    """Counts are of flaky tasks, once for each arm, that have passing and failing runs to compare."""

    examined: int = 0
    left_out: int = 0
    unexplained: int = 0  # examined, and no decision tells the runs apart
    contrasts: list[DivergenceGroup] = []  # best evidence first


class Difference(Part):
    """The candidate less the baseline, with a 95% interval. Each task has equal weight."""

    baseline: Figure = None
    candidate: Figure = None
    difference: Figure = None
    low: Figure = None
    high: Figure = None
    tasks: int = 0


class Note(Part):
    code: str
    text: str
    warning: bool = False


class Comparison(Part):
    baseline: str
    candidate: str
    method: str
    paired: bool
    live: bool  # the arms were drawn at random, and the intervals allow for repeated looks
    pass_hat: Difference
    mean: Difference
    metric: Literal["pass_hat", "mean"]
    verdict: Literal["better", "worse", "inconclusive"] = "inconclusive"
    reason: Reason | None = None
    summary: str = ""
    more_tasks: int | None = None
    agreement: Difference
    measures: dict[str, Difference]
    metrics: dict[str, Difference]
    warnings: list[Note] = []


class Slice(Part):
    """The figures for some of the runs."""

    name: str | None
    arms: dict[str, Rates]
    comparison: Comparison | None


class Spent(Part):
    calls: int
    tokens: int
    cost: Figure


class Gate(Part):
    name: Literal["fail_under", "fail_if_worse", "against"]
    passed: bool
    text: str

    @property
    def flag(self) -> str:
        return f"--{self.name.replace('_', '-')}"


class BuildChange(Part):
    """One figure in the saved build and in this one, over the tasks that have it in both."""

    before: Figure = None
    after: Figure = None
    tasks: int = 0
    chance: Figure = None  # of such a fall, were nothing changed


class TaskChange(Part):
    agent: str
    task: str
    passed_before: int
    runs_before: int
    passed_after: int
    runs_after: int


class LastBuild(Part):
    """The comparison that `--against` makes. Its gate fails on `worse` and on `unknown`."""

    saved_arm: str
    arm: str
    verdict: Literal["worse", "not_worse", "too_few_runs", "unknown"] = "unknown"
    summary: str = ""
    pass_hat: BuildChange
    mean: BuildChange
    detectable_fall: Figure  # in the mean, four times in five
    missing_tasks: int  # saved, and with no graded run now
    new_tasks: int
    fallen: list[TaskChange]  # the largest fall first


class NullBaseline(Part):
    """What always giving the commonest expected answer scores, over the tasks where that can be told."""

    answer: str
    score: Figure
    tasks: int
    arms: dict[str, Figure]  # each arm's mean on the same tasks


class EvalReport(Part):
    """For runs that `surefoot eval` made. The first four are None where experiments are pooled."""

    experiment: str | None
    planned: int | None
    finished: int | None
    null_baseline: NullBaseline | None
    grader_errors: dict[str, int]  # by arm
    bypassed: dict[str, int]  # runs with no recorded call
    cut_off: dict[str, int]  # runs whose last model call failed
    injected: dict[str, int] | None  # runs that were given a guideline; None once any is pruned


class Report(Part):
    k: int
    arms: dict[str, ArmReport]
    comparison: Comparison | None
    unseen: Slice | None = None  # both None unless a guideline was learned from one of the tasks
    learned_from: Slice | None = None
    by: str | None
    slices: list[Slice] = []
    tasks: list[TaskReport] = []
    divergence: Divergences = Divergences()
    points: list[PointReport] = []  # worst first
    findings: list[FindingReport] = []  # in the replies that the agent got
    with_findings: Passes = Passes()
    without_findings: Passes = Passes()  # of the runs that have steps
    spending: dict[str, Spent]  # Surefoot's own calls, by purpose, for the whole store
    notes: list[Note] = []
    evaluation: EvalReport | None = None
    last_build: LastBuild | None = None
    gates: list[Gate] = []

    @property
    def depth(self) -> int:
        """The k to lead with. An arm whose own is smaller has no figure at it."""
        return max((arm.depth for arm in self.arms.values()), default=0)
