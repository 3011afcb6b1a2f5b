"""Opens runs and gives each its arm."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from hashlib import sha256

from cachetools import FIFOCache

from surefoot import forks
from surefoot.config import Settings
from surefoot.errors import InputError, StoreError
from surefoot.guidelines.retrieval import Library
from surefoot.records import CONTROL, GUIDED, Request, Run, Switch, new_id
from surefoot.store import RunChange, Store, Writer
from surefoot.telemetry.monitoring import Counters
from surefoot.text import composed, well_formed

MAX_LABEL = 1000
MAX_TAGS = 64


@dataclass(frozen=True, slots=True)
class Labels:
    """What a caller says about its run."""

    id: str | None = None
    task: str | None = None
    arm: str | None = None
    agent: str | None = None
    experiment: str | None = None
    tags: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        named = [(name, getattr(self, name)) for name in ("id", "task", "arm", "agent", "experiment")]
        for name, value in (*named, *(("tag", tag) for tag in self.tags)):
            if value is not None and not (isinstance(value, str) and 0 < len(value) <= MAX_LABEL):
                raise InputError(f"A run's {name} must be text of 1 to {MAX_LABEL:,} characters.")
        if len(self.tags) > MAX_TAGS:
            raise InputError(f"A run can have at most {MAX_TAGS} tags, not {len(self.tags)}.")
        if self.task is not None:
            object.__setattr__(self, "task", composed(self.task))


@dataclass(frozen=True, slots=True)
class Conditions:
    """How a run is treated. An eval holds these fixed for the runs of one arm."""

    library: Library
    revision: int
    guided: bool
    model: str | None  # replaces the one that the agent asks for
    probed: bool
    isolated: bool  # the arms differ in their guidelines alone, so the runs show what each one does


def fitted(label: str) -> str:
    """A task's name or a tag may be a whole prompt. It is cut, and ends in a hash that keeps it distinct."""
    if len(label := composed(label)) <= MAX_LABEL:
        return label
    # At a space, since redaction would not know half of an address or a number.
    start = label[: MAX_LABEL - 20].rpartition(" ")[0]
    return f"{start}… {sha256(label.encode(errors='surrogatepass')).hexdigest()[:16]}"


def draw_arm(run_id: str, share: float) -> str:
    """A function of the id alone, so that processes agree without asking each other."""
    draw = int.from_bytes(sha256(run_id.encode()).digest()[:6]) / 2**48
    return GUIDED if draw < share else CONTROL


class LiveRuns:
    """The runs that this process has seen lately. Nothing here raises because of the store."""

    def __init__(
        self,
        settings: Settings,
        store: Store,
        writer: Writer,
        library: Library,
        counters: Counters,
        size: int,
    ) -> None:
        self._settings = settings
        self._store = store
        self._writer = writer
        self._library = library
        self._counters = counters
        self._recent = FIFOCache[str, Run](size)
        self._guessed = FIFOCache[str, None](size)  # ids that the store could not be asked about
        self.conditions: dict[str, Conditions] = {}  # of the runs that an eval has under way
        self._switch: Switch | None = None
        self._lock = forks.lock()

    def open(self, labels: Labels) -> Run:
        """Continue the run with that id, in its own arm, or begin one."""
        with self._store.database.urgently():
            return self._open(labels)

    def _open(self, labels: Labels) -> Run:
        if labels.id is None:
            return self._begin(new_id(), labels)
        run_id = well_formed(labels.id)
        try:
            run = self.find(run_id)
        except Exception as error:
            self._counters.failed("store", error)
            return self._guess(run_id, labels) if self._store.database.remote else self._begin(run_id, labels)
        if run is None:
            return self._begin(run_id, labels)
        if run.task is None and labels.task is not None:
            self.change(run, task=labels.task)
        return run

    def find(self, run_id: str) -> Run | None:
        if run_id in self._guessed:
            self._confirm(run_id)
        if (run := self.recall(run_id)) is None and (run := self._store.runs.get(run_id)) is not None:
            return self._remember(run)
        return run

    def conditions_of(self, run: Run) -> Conditions:
        return self.conditions.get(run.id) or Conditions(
            self._library, run.revision or 0, run.arm == GUIDED, model=None, probed=True, isolated=True
        )

    def model_for(self, run_id: str | None) -> str | None:
        """The model that the run's arm puts in place of the agent's own, if any."""
        fixed = self.conditions.get(run_id or "")
        return fixed.model if fixed else None

    def recall(self, run_id: str) -> Run | None:
        """A run from memory alone. With no lock, which `_begin` holds while it waits for the writer."""
        try:
            return self._recent[run_id]
        except KeyError:
            return None

    def note_call(self, run: Run, request: Request, task: str) -> None:
        """A run takes its model, and its task unless it has one, from its first call."""
        if run.task is None or run.model is None:
            run.task, run.model = run.task or task, run.model or request.model
            self._writer.put(replace(run))

    def change(self, run: Run, **values: object) -> None:
        for name, value in values.items():
            setattr(run, name, value)
        self._writer.put(RunChange(run.id, values))

    def degrade(self, run: Run, reason: str, **details: str) -> None:
        """Mark a run that may lack text that it should have had, so that reports can say so."""
        self._counters.warn("degraded", reason, 1, **details)
        if not run.degraded:
            self.change(run, degraded=True)

    @contextmanager
    def guard(self, run: Run, part: str) -> Iterator[None]:
        """As `Counters.guard`, for a block whose failure costs a guided run its guidelines."""
        try:
            yield
        except Exception as error:
            self._counters.failed(part, error)
            if self.conditions_of(run).guided:
                self.degrade(run, part)

    def _guess(self, run_id: str, labels: Labels) -> Run:
        """Another replica may have begun the run. Its arm is this one, unless the switch has moved since."""
        run = self._begin(run_id, labels)
        with self._lock:
            self._guessed[run_id] = None
        self.degrade(run, "run_unreadable")
        return run

    def _confirm(self, run_id: str) -> None:
        with suppress(StoreError):
            if (stored := self._store.runs.get(run_id)) and (run := self.recall(run_id)):
                for name in ("arm", "assignment", "share", "revision", "agent"):
                    setattr(run, name, getattr(stored, name))
                with self._lock:
                    self._guessed.pop(run_id, None)

    def _begin(self, run_id: str, labels: Labels) -> Run:
        with self._counters.guard("store"):
            self._switch = self._store.switch.read()
        switch, defaults = self._switch or Switch(), self._settings.inject
        run = Run(
            run_id,
            task=labels.task,
            agent=labels.agent or self._settings.agent,
            experiment=labels.experiment,
            tags=labels.tags,
            revision=fixed.revision if (fixed := self.conditions.get(run_id)) else switch.revision,
        )
        mode = switch.mode or defaults.mode
        if labels.arm is not None:
            run.arm, run.assignment = labels.arm, "named"
        elif mode == "ab":
            run.share = defaults.share if switch.share is None else switch.share
            run.arm, run.assignment = draw_arm(run_id, run.share), "random"
        else:
            run.arm, run.assignment = GUIDED if mode == "on" else CONTROL, "mode"
        with self._lock:
            if (first := self._remember(run)) is run:
                self._writer.put(replace(run))
        if self._switch is None and self.conditions_of(first).guided:
            self.degrade(first, "guidelines_unreadable")
        return first

    def _remember(self, run: Run) -> Run:
        with self._lock:
            return self._recent.setdefault(run.id, run)
