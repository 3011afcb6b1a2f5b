"""Probes steps: resamples each, and compares the decisions that come back."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Self

from surefoot.config import Settings
from surefoot.decisions.comparison import Comparer
from surefoot.decisions.decision import read_decision
from surefoot.errors import ModelError
from surefoot.probing.budget import Budget
from surefoot.probing.outages import Outages
from surefoot.probing.sampling import Sampler, Samples, temperature_of, why_not_replay
from surefoot.providers import Provider
from surefoot.providers.routes import Routes
from surefoot.records import Probe, Request, Response, Step
from surefoot.store import Store


def flips(step: Step, comparer: Comparer) -> bool:
    """Whether decisions compete at a probed step. Its own reply counts: it may have been the lucky one."""
    if step.probe is None or not step.probe.groups:
        return False
    # Compared afresh, since the stored groups may be from a release that told wordings apart.
    leaders = [step.probe.samples[group[0]] for group in step.probe.groups]
    return len(comparer.at(step.request).compare([*step.response.replies, *leaders]).groups) > 1


def grouped(probe: Probe, step: Step, comparer: Comparer) -> Probe:
    """The probe, with its samples compared with each other and with the step's own reply."""
    comparer, own = comparer.at(step.request), step.response.replies
    found = comparer.compare(probe.samples)
    used, asked = probe.temperature, temperature_of(step.request)
    return replace(
        probe,
        groups=found.groups,
        agreement=found.agreement,
        shape=found.shape,
        wordings=found.wordings,
        matching=comparer.matching(own[0], probe.samples) if len(own) == 1 else None,
        raised=used is not None and asked is not None and used > asked,
    )


def competing(probe: Probe) -> list[tuple[str, int]]:
    """Each decision in words, with the number of samples that made it."""
    decisions = (read_decision(probe.samples[group[0]]) for group in probe.groups)
    return [
        (decision.describe() if decision else "", len(group))
        for decision, group in zip(decisions, probe.groups, strict=True)
    ]


class Prober:
    def __init__(self, settings: Settings, budget: Budget, routes: Routes) -> None:
        self.routes = routes
        self.budget = budget
        self.sampler = Sampler(settings.probe, budget, self.routes)
        self.comparer = Comparer(settings.compare, settings.embedder)
        self.settings = settings

    @classmethod
    def for_command(cls, settings: Settings, store: Store, max_calls: int | None = None) -> Self:
        from surefoot.terminal import note

        routes = Routes(settings, store.routes.confirmed, note, store.routes.recorded)
        return cls(settings, Budget(settings.probe, store.ledger, calls=max_calls), routes)

    def probe(
        self, step: Step, provider: Provider | None = None, *, sampled: bool = False
    ) -> tuple[Probe, ModelError | None]:
        """The probe, and the last error among its calls. Raises BudgetError.

        `sampled` says that the step's run was picked at random.
        """
        if reason := why_not_replay(step):
            return Probe(skipped=reason, sampled=sampled), None
        samples = self.sampler.sample(step, provider, self.settings.probe.samples, "probe")
        return replace(self._compared(step, samples), sampled=sampled), samples.error

    def from_votes(self, request: Request, responses: list[Response]) -> Probe:
        """The probe that a vote's samples amount to."""
        samples = Samples(temperature=temperature_of(request))
        answered = [each for each in responses if each.status == "ok"]
        step = Step("", request, Response())
        self.sampler.sort(step, answered, samples)
        samples.discarded += Counter(failed=len(responses) - len(answered))
        return self._compared(step, samples)

    def _compared(self, step: Step, samples: Samples) -> Probe:
        probe = Probe(samples.replies, temperature=samples.temperature, discarded=dict(samples.discarded))
        return grouped(probe, step, self.comparer)

    def probe_all(
        self,
        store: Store,
        step_ids: Sequence[str],
        outages: Outages,
        on_probe: Callable[[Step, Probe], None] = lambda step, probe: None,
        *,
        sampled: bool = False,
        aimed: bool = False,
    ) -> None:
        """Probe stored steps, with a progress bar. Raises BudgetError.

        Each probe is saved as it ends, so that an interruption loses nothing.
        """
        from surefoot.terminal import ProgressBar

        saving, threads = threading.Lock(), self.settings.probe.concurrency

        def work(step: Step) -> None:
            probe, error = self.probe(step, sampled=sampled)
            with saving:
                store.steps.save_probe(step.id, replace(probe, aimed=aimed))
                on_probe(step, probe)
                progress.advance()
                if not probe.skipped:
                    outages.note(step, None if probe.samples else error)

        running: set[Future[None]] = set()
        progress = ProgressBar("Probing", len(step_ids))
        with progress, ThreadPoolExecutor(threads, "surefoot-analyze") as pool:
            for step in store.steps.each(step_ids):
                if len(running) >= threads:
                    ended, running = wait(running, return_when=FIRST_COMPLETED)
                    for future in ended:
                        future.result()
                if not outages.given_up_on(step):
                    running.add(pool.submit(work, step))
        for future in running:
            future.result()
