"""Probes steps: resamples each, and compares the decisions that come back."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Self

from surefoot.config import Settings
from surefoot.decisions.comparison import Comparer
from surefoot.decisions.decision import read_decision
from surefoot.errors import ModelError
from surefoot.probing.budget import Budget
from surefoot.probing.outages import Outages
from surefoot.probing.sampling import Sampler, Samples, temperature_of, why_not_replay
from surefoot.providers import Provider, provider_for
from surefoot.records import Probe, Request, Response, Step
from surefoot.store import Store


def flips(step: Step, comparer: Comparer) -> bool:
    """Whether decisions compete at a probed step. Its own reply counts: it may have been the lucky one."""
    if step.probe is None or not step.probe.groups:
        return False
    usual = step.probe.samples[step.probe.groups[0][0]]
    return len(step.probe.groups) > 1 or len(comparer.compare([*step.response.replies, usual]).groups) > 1


def competing(probe: Probe) -> list[tuple[str, int]]:
    """Each decision in words, with the number of samples that made it."""
    decisions = (read_decision(probe.samples[group[0]]) for group in probe.groups)
    return [
        (decision.describe() if decision else "", len(group))
        for decision, group in zip(decisions, probe.groups, strict=True)
    ]


class Prober:
    def __init__(self, settings: Settings, budget: Budget) -> None:
        self.budget = budget
        self.sampler = Sampler(settings.probe, budget)
        self.comparer = Comparer(settings.compare, settings.embedder)
        self.settings = settings

    @classmethod
    def for_command(cls, settings: Settings, store: Store, max_calls: int | None = None) -> Self:
        return cls(settings, Budget(settings.probe, store.ledger, calls=max_calls))

    def probe(self, step: Step, provider: Provider) -> tuple[Probe, ModelError | None]:
        """The probe, and the last error among its calls. Raises BudgetError."""
        if reason := why_not_replay(step):
            return Probe(skipped=reason), None
        samples = self.sampler.sample(step, provider, self.settings.probe.samples, "probe")
        return self._compared(samples), samples.error

    def from_votes(self, request: Request, responses: list[Response]) -> Probe:
        """The probe that a vote's samples amount to."""
        samples = Samples(temperature=temperature_of(request))
        answered = [each for each in responses if each.status == "ok"]
        self.sampler.sort(Step("", request, Response()), answered, samples)
        samples.discarded += Counter(failed=len(responses) - len(answered))
        return self._compared(samples)

    def _compared(self, samples: Samples) -> Probe:
        found = self.comparer.compare(samples.replies)
        return Probe(
            samples=samples.replies,
            groups=found.groups,
            agreement=found.agreement,
            shape=found.shape,
            temperature=samples.temperature,
            discarded=dict(samples.discarded),
        )

    def probe_all(
        self,
        store: Store,
        step_ids: Sequence[str],
        outages: Outages,
        on_probe: Callable[[Step, Probe], None] = lambda step, probe: None,
    ) -> None:
        """Probe stored steps, with a progress bar. Raises BudgetError.

        Each probe is saved as it ends, so that an interruption loses nothing.
        """
        from surefoot.terminal import ProgressBar

        saving, threads = threading.Lock(), self.settings.probe.concurrency

        def work(step: Step) -> None:
            probe, error = self.probe(step, provider_for(self.settings, step.route))
            with saving:
                store.steps.save_probe(step.id, probe)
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
