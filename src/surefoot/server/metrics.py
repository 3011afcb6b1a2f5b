"""Prometheus counters. Every label's values come from a fixed list, or are capped in number."""

from __future__ import annotations

import asyncio
import time
from collections import defaultdict
from collections.abc import Iterator
from operator import attrgetter

from prometheus_client import CollectorRegistry, Histogram, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from surefoot.dashboard.worker import Worker
from surefoot.pipeline.core import Pipeline
from surefoot.records import CONTROL, GUIDED
from surefoot.reports.arms import grouped, rates
from surefoot.reports.snapshots import Snapshots
from surefoot.store import RunFilter, Store

K = 5
MAX_ARMS = 20
# A scrape waits this long for fresh figures, and otherwise shows the last ones.
_WAIT_SECONDS = 0.5
# With none to show yet, it waits longer.
_FIRST_WAIT_SECONDS = 5.0
# Slow figures are kept for this many times as long as they took.
_REST = 20

_COUNTERS = {
    "steps": ("status", "Model calls recorded."),
    "injections": ("placement", "Guidelines newly pinned to a conversation."),
    "guidelines_withheld": ("reason", "Times that a guideline was passed over, as it awaits a new trial."),
    "probes": ("shape", "Steps probed."),
    "probes_skipped": ("reason", "Steps drawn for a probe and not probed."),
    "samples_discarded": ("reason", "Samples that a probe could not use."),
    "steadied": ("result", "Steps that steadying looked at, by whether the agent got the first reply."),
    "extra_samples": ("", "Draws that steadying made after a step's first."),
    "draws_failed": ("", "Those of them that failed, or came too late."),
    "steadying_skipped": ("reason", "Steps of guided runs that could not be steadied."),
    "lessons": ("result", "Attempts to learn from an unstable step."),
    "learning_skipped": ("reason", "Unstable steps not learned from."),
    "spooled": ("", "Records set aside on disk while the store could not take them."),
    "pruned": ("", "Runs that this process pruned for their age."),
    "dropped": ("reason", "Records that were lost."),
    "degraded": ("reason", "Calls that may have gone without their guidelines or pinned text."),
    "queued": ("reason", "Times that new connections had to wait for a free one."),
    "ambiguous": ("", "Runs whose history also fitted a run of another arm."),
    "failures": ("part", "Failures of Surefoot's own that did not reach the agent."),
    "refused": ("reason", "Requests that Surefoot answered with an error of its own."),
    "left_out": ("reason", "Calls sent without a field that their provider does not take."),
    "spans": ("result", "Spans that came over OTLP. The accepted include all but the rejected."),
    "side_calls": ("route", "Proxied calls that are not steps."),
}
_ARM_FIGURES = {
    "runs": ("runs", "Runs in the store."),
    "runs_passed": ("passed", "Runs that passed."),
    "runs_errored": ("errored", "Runs that ended in an error."),
    "runs_ungraded": ("ungraded", "Runs with no outcome."),
    "tasks": ("tasks", "Distinct tasks."),
    "mean": ("mean", "Mean@k: the mean of the tasks' pass rates."),
    "probe_agreement": ("agreement", "Mean agreement of the probed steps."),
    "probed_steps": ("probed_steps", "Steps whose agreement is known."),
}
_ARM_FIGURES_BY_K = {
    "pass_hat": ("pass_hat", "Pass^k: the chance that all k runs of a task pass."),
    "pass_at": ("pass_at", "Pass@k: the chance that one of k runs of a task passes."),
    "tasks_at_k": ("tasks_at", "Tasks with k graded runs or more."),
}
_SPENDING = {"calls": "calls", "tokens": "tokens", "cost": "dollars"}


class Metrics(Collector):
    def __init__(self, pipeline: Pipeline, worker: Worker) -> None:
        self._pipeline = pipeline
        self._worker = worker
        self._registry = CollectorRegistry(auto_describe=False)
        self._registry.register(self)
        overhead = Histogram(
            "surefoot_overhead_seconds",
            "Time in Surefoot's pipeline: before a call is sent on, and to record its reply.",
            ["phase"],
            buckets=(0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5),
            registry=self._registry,
        )
        self._overhead = {phase: overhead.labels(phase) for phase in ("request", "reply")}
        self._stored: list[Metric] = []
        self._refreshing: asyncio.Future[None] | None = None

    def overhead(self, phase: str, seconds: float) -> None:
        self._overhead[phase].observe(seconds)

    async def exposition(self) -> bytes:
        if self._refreshing is None or self._refreshing.done():
            self._refreshing = asyncio.create_task(self._refresh())
        await asyncio.wait([self._refreshing], timeout=_WAIT_SECONDS if self._stored else _FIRST_WAIT_SECONDS)
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        counts: dict[str, dict[str, int]] = defaultdict(dict, {name: {} for name in _COUNTERS})
        for (name, reason), count in self._pipeline.counters.snapshot().items():
            counts[name][reason] = count
        for name, by_reason in counts.items():
            label, about = _COUNTERS.get(name, ("reason", name))
            family = CounterMetricFamily(f"surefoot_{name}", about, labels=[label] if label else [])
            for reason, count in sorted(by_reason.items()):
                family.add_metric([reason] if label else [], count)
            yield family
        yield from self._stored

    async def _refresh(self) -> None:
        with self._pipeline.counters.guard("metrics"):
            await asyncio.to_thread(self._pipeline.writer.flush, _WAIT_SECONDS / 2)
            self._stored = await self._worker.call(_stored_figures)


def _stored_figures(source: Snapshots) -> list[Metric]:
    """Runs in the worker."""
    figures = source.get(_all_figures, rest=_REST)
    about = "When the figures were last known to be the store's."
    as_of = figures.read_at if figures.stale else time.time()
    return [*figures.value, GaugeMetricFamily("surefoot_figures_timestamp_seconds", about, as_of)]


def _all_figures(source: Snapshots) -> list[Metric]:
    return [*_arm_figures(source.store), *_spending(source.store)]


def _arm_figures(store: Store) -> Iterator[Metric]:
    arms = grouped(store.summaries.of(RunFilter()), attrgetter("arm"))
    # Callers name arms, so only the largest become labels.
    ranked = sorted(arms, key=lambda arm: (arm not in (CONTROL, GUIDED), -len(arms[arm]), arm))
    shown = {arm: rates(arms[arm], K) for arm in ranked[:MAX_ARMS]}
    yield GaugeMetricFamily("surefoot_arms_not_shown", "Arms past the cap.", len(arms) - len(shown))
    for name, (field, about) in _ARM_FIGURES.items():
        family = GaugeMetricFamily(f"surefoot_{name}", about, labels=["arm"])
        for arm, figures in shown.items():
            if figures[field] is not None:
                family.add_metric([arm], figures[field])
        yield family
    for name, (field, about) in _ARM_FIGURES_BY_K.items():
        family = GaugeMetricFamily(f"surefoot_{name}", about, labels=["arm", "k"])
        for arm, figures in shown.items():
            for k, value in figures[field].items():
                if value is not None:
                    family.add_metric([arm, k], value)
        yield family
    cost = GaugeMetricFamily("surefoot_agent_dollars", "Cost of the runs with a known one.", labels=["arm"])
    for arm in shown:
        cost.add_metric([arm], sum(run.cost or 0 for run in arms[arm]))
    yield cost


def _spending(store: Store) -> Iterator[Metric]:
    spent = store.ledger.by_purpose()
    for field, unit in _SPENDING.items():
        about = f"Surefoot's own model calls, in {unit}."
        family = CounterMetricFamily(f"surefoot_spent_{unit}", about, labels=["purpose"])
        for purpose, spending in spent.items():
            family.add_metric([purpose], getattr(spending, field) or 0)
        yield family
