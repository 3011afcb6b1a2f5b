"""The records that every layer shares. Times are Unix seconds and money is US dollars."""

import os
import time
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from surefoot.kinds import KINDS, Kind

Json = dict[str, Any]

StepStatus = Literal["ok", "error", "incomplete"]
Shape = Literal["stable", "split", "scattered", "unknown"]
Mode = Literal["off", "on", "ab"]
Placement = Literal["system", "step"]
Purpose = Literal["probe", "learn", "trial", "judge"]
GuidelineStatus = Literal["candidate", "active", "rejected", "retired"]
# How a run got its arm: drawn in `ab` mode, set by mode `on` or `off`, named by the caller, or
# read from a file.
Assignment = Literal["random", "mode", "named", "imported"]

CONTROL = "control"
GUIDED = "guided"
DEFAULT_AGENT = "default"
# A step's cue is what it answers: a conversation's opening, a later "user" turn, or "tool:NAME".
OPENING = "opening"
ANY_STEP = "any"
# The `after` of text that a request inherits from the provider's copy of its history. No message has
# this index, so the text is not sent again.
INHERITED = 2**31 - 1
PRUNED = "[pruned]"  # stands for a text that was deleted
# Most reasons for a guideline's status are only shown. This one is acted on, so it is stored as a code.
REGRADED = "source_regraded"
# Release 0.1.0 stored this sentence instead, and exported files hold it. If it is reworded, read this too.
_REGRADED_IN_WORDS = "One of the runs that it quotes has since been graded as failing."
# Why a new trial or outcome retired a guideline. The lesson may be learned again from new runs.
# They are stored and compared as they read, so rewording one needs a migration.
NEEDLESS = "The agent's new model or prompt makes the right decision without it."
UNHELPFUL = "It does not help under the agent's new model or prompt."
OVERRULED = "Under its new prompt the agent decides otherwise, so the rule may have changed."
TOO_WIDE = "A run that meets its conditions has since passed with another action."
OUTDATED = NEEDLESS, UNHELPFUL, OVERRULED, TOO_WIDE


def new_id() -> str:
    """A random id that starts with the time, so that inserts land at the end of an index."""
    return f"{int(time.time()):08x}{os.urandom(6).hex()}"


@dataclass(slots=True)
class Request:
    """A model call as the agent made it, in its protocol's own form, split so that parts can be shared."""

    protocol: str  # a key of `protocols.PROTOCOLS`
    model: str
    # Chat: the leading system and developer messages. Messages: `system`. Responses: `instructions`.
    system: Any = None
    messages: list[Json] = field(default_factory=list)
    tools: list[Json] | None = None
    params: Json = field(default_factory=dict)
    # Where the provider keeps the history: the tools that the reply before called. Found again, not stored.
    called: tuple[str, ...] = field(default=(), compare=False)


@dataclass(slots=True)
class Usage:
    """Tokens as the provider counted them. `input` includes the `cached` ones."""

    input: int = 0
    output: int = 0
    cached: int = 0


@dataclass(slots=True)
class Response:
    """What came back from a model call, in chat form whatever the protocol."""

    status: StepStatus = "ok"
    replies: list[Json] = field(default_factory=list)  # assistant messages, one a choice
    finish_reasons: list[str | None] = field(default_factory=list)  # chat's words, one a reply
    usage: Usage | None = None
    cost: float | None = None
    id: str | None = None  # the provider's
    error: str | None = None
    replayed: bool = False  # a response cache answered, not the model
    # These help to work out `cost`, and are not stored.
    model: str = field(default="", compare=False)  # the one that answered, behind any deployment's name
    cache_writes: int = field(default=0, compare=False)  # input tokens that were written to a prompt cache


@dataclass(frozen=True, slots=True)
class Injection:
    """Text added to a request, after the system text or after `messages[after]`."""

    text: str
    guidelines: tuple[str, ...] = ()
    after: int | None = None
    versions: tuple[int, ...] = ()  # one a guideline


@dataclass(slots=True)
class Probe:
    """Fresh samples of one step. Only usable ones are kept; the rest are counted in `discarded`."""

    samples: list[Json] = field(default_factory=list)
    groups: list[list[int]] = field(default_factory=list)  # indexes into `samples`, largest first
    agreement: float | None = None
    shape: Shape = "unknown"
    temperature: float | None = None  # None is the provider's default
    discarded: dict[str, int] = field(default_factory=dict)  # empty, cut_off, failed, replayed
    skipped: str | None = None  # why the step may not be resampled
    created_at: float = field(default_factory=time.time)
    # Different samples, word for word. None where release 0.1.0 grouped them, which told wordings apart.
    wordings: int | None = None
    matching: int | None = None  # samples that make the step's own decision; None if it made no single one
    raised: bool = False  # drawn at a higher temperature than the step's own
    sampled: bool = False  # its run was picked at random, so it may count towards Same^k
    aimed: bool = False  # its step was picked as likely to flip, so it does not count towards mean agreement


@dataclass(frozen=True, slots=True)
class Finding:
    """What a check found wrong in a reply. A built-in check's words hold nothing of the conversation."""

    check: str
    tool: str | None
    advice: str  # what to do instead, at this step
    procedure: str | None = None  # the same as a rule for any run; None where none would be safe
    source: str | None = None  # the tool that gives the missing value

    @property
    def needs_call(self) -> bool:
        """Whether its advice is to make a call. A reply with none passes the checks too, but ignores that."""
        return self.source is not None or self.check == "schema"


@dataclass(slots=True)
class Steadied:
    """What steadying did with a step."""

    samples: int = 1  # the first included
    findings: list[str] = field(default_factory=list)  # the checks that any of them tripped
    changed: bool = False  # the agent got another than the first
    advice: str | None = None  # pinned by a repair
    held: list[Json] = field(default_factory=list)  # the others: reply, findings, advice and error
    skipped: str | None = None  # why the step could not be drawn again

    @property
    def repaired(self) -> bool:
        """Whether a first reply that had a finding was replaced. Any other change is a vote's."""
        return self.changed and any(first["findings"] for first in self.held[:1])


@dataclass(slots=True)
class Route:
    """How a recorded call reached its provider, so that it can be replayed. Holds no credentials."""

    litellm: bool = False  # the model's name is LiteLLM's, provider prefix included
    options: Json = field(default_factory=dict)  # api_base, api_version and the like
    headers: dict[str, str] = field(default_factory=dict)  # those that change a reply: anthropic-beta
    own_key: bool = False  # the caller brought a key, so the environment's must not go to its api_base
    imported: bool = False  # read from a file, so nothing in it may say where a replay goes
    # A base URL, or LiteLLM's name for a provider at its usual address. None where that is not known.
    destination: str | None = None
    via: Literal["litellm", "client", "upstream", "models"] | None = None  # `client` is a provider's SDK


@dataclass(slots=True)
class Step:
    """One model call. A run's steps are ordered by `started_at`, then `id`."""

    run_id: str
    request: Request
    response: Response
    id: str = field(default_factory=new_id)
    started_at: float = field(default_factory=time.time)
    seconds: float | None = None
    injections: tuple[Injection, ...] = ()  # all that were sent, those pinned earlier included
    route: Route = field(default_factory=Route)
    parent: str | None = None  # the step that this one continues or retries
    agent: str | None = None  # the sub-agent that made the call; None for the run's own agent
    # Fingerprints by which the conversation's next request finds this step. Live steps only.
    history_key: bytes | None = None
    reply_key: bytes | None = None
    probe: Probe | None = None
    findings: tuple[Finding, ...] | None = None  # in its replies; None until it is checked
    steadied: Steadied | None = None
    redacted: bool = False  # what is stored differs from what was sent or answered
    marks: bytes = b""  # its messages' fingerprints, end to end. Stored only if it is redacted.

    @property
    def guidelines(self) -> list[str]:
        return list(dict.fromkeys(name for added in self.injections for name in added.guidelines))


@dataclass(slots=True)
class Outcome:
    passed: bool
    score: float | None = None
    note: str | None = None
    metrics: dict[str, float] = field(default_factory=dict)
    reported_at: float = field(default_factory=time.time)


@dataclass(slots=True)
class Run:
    """One attempt at a task. With an `error` it counts as a failure, whatever its outcome."""

    id: str
    task: str | None = None  # None until the first call, where the caller named none
    arm: str = CONTROL
    agent: str = DEFAULT_AGENT
    experiment: str | None = None
    tags: tuple[str, ...] = ()
    assignment: Assignment = "named"
    share: float | None = None  # the chance of `guided`, where the arm was drawn
    revision: int | None = None  # of the set of guidelines when the run began
    started_at: float = field(default_factory=time.time)
    ended_at: float | None = None
    error: str | None = None
    outcome: Outcome | None = None
    ambiguous: bool = False  # its history also fitted a run of another arm
    degraded: bool = False  # a failure may have cost it some injected text
    # Stated by whoever ran it. Where one is None, it is worked out from the steps.
    model: str | None = None
    answer: str | None = None
    cost: float | None = None
    seconds: float | None = None
    tokens: int | None = None
    pruned_at: float | None = None  # when its steps and texts were deleted

    @property
    def passed(self) -> bool | None:
        if self.error is not None:
            return False
        return self.outcome.passed if self.outcome else None


@dataclass(frozen=True, slots=True)
class RunChange:
    """New values for some of a run's fields."""

    run_id: str
    values: Json


@dataclass(frozen=True, slots=True)
class Graded:
    run_id: str
    outcome: Outcome


@dataclass(frozen=True, slots=True)
class Matched:
    guideline_id: str
    run_id: str
    version: int


@dataclass(frozen=True, slots=True)
class Probed:
    """A live step's probe, which follows the step through the queue."""

    run_id: str
    step_id: str
    started_at: float  # the step's
    probe: Probe


# What is written in the background. The spool stores the names of these classes and of their fields.
Record = Run | Step | RunChange | Graded | Matched | Probed


@dataclass(slots=True)
class Trajectory:
    run: Run
    steps: list[Step] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Switch:
    """What `surefoot inject` last set, and the revision of the guidelines. None defers to the settings."""

    mode: Mode | None = None
    share: float | None = None
    revision: int = 0


@dataclass(frozen=True, slots=True)
class Spending:
    """Surefoot's own model calls. Each sample counts as a call; `cost` covers those that had a price."""

    calls: int = 0
    tokens: int = 0
    cost: float | None = None

    def __add__(self, other: Self) -> "Spending":
        prices = [cost for cost in (self.cost, other.cost) if cost is not None]
        return Spending(self.calls + other.calls, self.tokens + other.tokens, sum(prices) if prices else None)

    def __mul__(self, times: int) -> "Spending":
        return Spending(self.calls * times, self.tokens * times, self.cost and self.cost * times)


@dataclass(frozen=True, slots=True)
class Pin:
    """Injected text that was committed before it was first sent."""

    run_id: str
    anchor: bytes  # fingerprint of the history that it was chosen for
    placement: Placement | Literal["repair"]
    text: str
    guidelines: tuple[str, ...]
    versions: tuple[int, ...]


@dataclass(slots=True)
class Situation:
    """An example of where a guideline applies or, with `applies` false, of where it must not."""

    text: str
    applies: bool = True
    step_id: str | None = None
    vector: bytes | None = None  # float32, from the model named in `embedder`
    embedder: str | None = None


@dataclass(slots=True)
class Guideline:
    text: str
    situations: list[Situation]
    id: str = field(default_factory=lambda: "g" + os.urandom(4).hex())
    agent: str = DEFAULT_AGENT
    status: GuidelineStatus = "candidate"
    form: str = "manual"  # a key of KINDS
    placement: Placement = "system"
    cue: str = OPENING  # the kind of step that it is matched against
    floor: float | None = None  # its match threshold, where that is not the setting's
    margin: float = 0.0  # how much nearer than to any counter-example a step must be
    version: int = 1
    verified: bool = False  # an outcome or a person stands behind it
    approved: bool = False  # a person does, so only a person retires it
    harmful: bool = False  # by its measured effect
    decision: Json | None = None  # the reply that it favours
    action: str | None = None  # that decision in words, without its particulars
    sources: list[Json] = field(default_factory=list)  # {"run": id, "step": id, "task": name}
    trial: Json | None = None
    reason: str | None = None  # why it has its status. To show it, use `explanation`.
    created_at: float = field(default_factory=time.time)
    changed_at: float = field(default_factory=time.time)
    conditions: Json | None = None  # on the facts of a step; see `guidelines.conditions`

    def __post_init__(self) -> None:
        if self.reason == _REGRADED_IN_WORDS:
            self.reason = REGRADED

    @property
    def explanation(self) -> str | None:
        return _REGRADED_IN_WORDS if self.reason == REGRADED else self.reason

    @property
    def kind(self) -> Kind:
        """One that a later release added is treated as a plain rule."""
        return KINDS.get(self.form) or Kind(self.form, "rules")

    @property
    def examples(self) -> list[Situation]:
        return [each for each in self.situations if each.applies]

    @property
    def counter_examples(self) -> list[Situation]:
        return [each for each in self.situations if not each.applies]

    @property
    def standing(self) -> str:
        """Its status, with what a reader should know about an active one."""
        if self.status == "active" and (self.harmful or not self.verified):
            return "active, flagged as harmful" if self.harmful else "active, unverified"
        return self.status

    @property
    def trial_is_of_another_text(self) -> bool:
        """True once its text or placement has been edited, until it is tried again."""
        tried = [(each["text"], each["placement"]) for each in (self.trial or {}).get("attempts", ())]
        return bool(tried) and (self.text, self.placement) not in tried

    @property
    def when(self) -> str:
        return next(situation.text for situation in self.situations if situation.applies)


@dataclass(frozen=True, slots=True)
class Version:
    """A guideline as it read from one edit to the next."""

    version: int
    text: str
    when: str
    placement: Placement
    created_at: float
