"""What has lately been skipped or lost, in words. What lasts is in `reports.stopped`."""

import time

from surefoot.probing.backoff import Backoff
from surefoot.store import RunFilter, Store
from surefoot.telemetry.monitoring import Counters
from surefoot.text import counted, shorten

_MINUTES = 15
_SKIPPED = {
    "probes_skipped": "Probes were skipped",
    "learning_skipped": "Learning was skipped",
    "matching_skipped": "Control runs were not matched with guidelines",
    "upkeep_skipped": "Guidelines were not checked against new outcomes",
    "steadying_skipped": "Steps went without steadying",
    "draws_failed": "Steadying's further samples failed",
    "injections_skipped": "Guidelines could not be added",
    "dropped": "Records were lost",
    "queued": "New connections had to wait",
    "failures": "A part of Surefoot failed, and calls went on without it",
}


def store_banners(store: Store, agent: str | None) -> list[str]:
    """For any process that shares the store."""
    lately = RunFilter(agent=agent, since=time.time() - 60 * _MINUTES)
    count = store.runs.count(lately, degraded=True)
    text = f"Guidelines could not be given to {counted(count, 'run')} in the last {_MINUTES} minutes."
    return [f"{text} The agent's log has the cause."] if count else []


def server_banners(counters: Counters, backoff: Backoff) -> list[str]:
    banners = []
    if backoff.paused:
        banners.append(
            "The provider is busy or limiting the rate, so probes, learning and steadying are paused for "
            f"{counted(round(backoff.seconds_left), 'more second')}."
        )
    for (name, reason), details in counters.warned_within(60 * _MINUTES).items():
        if name in _SKIPPED and reason != "budget":  # which has a banner for as long as it is used up
            cause = str(details.get("error") or details.get("why") or "")
            why = ": ".join(filter(None, [reason.replace("_", " "), shorten(cause, 200).rstrip(".")]))
            banners.append(f"{_SKIPPED[name]} in the last {_MINUTES} minutes ({why}).")
    return banners
