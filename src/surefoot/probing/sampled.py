"""The random sample of runs that are probed whole. Probes aimed at suspicious steps would bias Same^k."""

import heapq
from collections import defaultdict
from hashlib import sha256

from surefoot.records import Step
from surefoot.store import RunFilter, Store

# In each arm. That gives Same^k to within about 12 points.
RUNS = 60


def is_sampled(run_id: str, share: float) -> bool:
    """Whether a run is in a random sample of this share of all runs. Every process gives one answer."""
    return _rank(run_id) < share


def steps_to_probe(store: Store, only: RunFilter, runs: int = RUNS, *, again: bool = False) -> list[str]:
    """Ids of the steps still to probe, with `sampled=True`, for a sample of so many runs in each arm.

    They come run by run in random order, so stopping early leaves a smaller random sample.
    """
    if only.ids or only.task is not None:  # chosen by the user, so not at random
        return []
    arms = defaultdict(list)
    for run in store.summaries.of(only):
        if run.steps:
            arms[run.arm].append(run.id)
    chosen = {run for ids in arms.values() for run in heapq.nsmallest(runs, ids, _rank)}
    # Live probing skips steps when it is busy.
    begun = store.summaries.sampled_steps(only)
    chosen |= {run for run, steps in begun.items() if any(step.matching is None for step in steps)}
    in_order = (step for run in sorted(chosen, key=_rank) for step in store.steps.of_runs([run]))
    return [step.id for step in in_order if step.response.status == "ok" and (again or _is_waiting(step))]


def _is_waiting(step: Step) -> bool:
    probe = step.probe
    return not probe or not probe.sampled or "failed" in probe.discarded


def _rank(run_id: str) -> float:
    """A fixed place in [0, 1) that says nothing about the run, its arm included."""
    digest = sha256(b"probe\0" + run_id.encode(errors="surrogatepass")).digest()
    return int.from_bytes(digest[:6]) / 2**48
