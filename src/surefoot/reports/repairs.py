"""What steadying did in each arm, and how its repairs went over time."""

from collections import defaultdict
from collections.abc import Sequence

from surefoot.reports.model import Period, Report, Steadying
from surefoot.store import RunFilter, Store
from surefoot.store.findings import Drawn

# Seconds. The shortest that covers the steps in at most MAX_PERIODS is used.
_LENGTHS = (60, 600, 3600, 6 * 3600, 86_400, 7 * 86_400, 28 * 86_400)
MAX_PERIODS = 40
# A share of fewer steps is mostly noise.
_STEPS_A_PERIOD = 10


def add_steadying(report: Report, store: Store, only: RunFilter) -> None:
    drawn = [each for each in store.findings.steadying(only) if each.arm in report.arms]
    length = _length(drawn) if drawn else 0
    for name in dict.fromkeys(each.arm for each in drawn):
        own, periods = [each for each in drawn if each.arm == name], defaultdict(list)
        for each in own:
            periods[each.minute * 60 // length * length].append(each)
        report.arms[name].steadying = Steadying(
            **_counts(own),
            periods=[Period(start=at, seconds=length, **_counts(periods[at])) for at in sorted(periods)],
        )


def _length(drawn: Sequence[Drawn]) -> int:
    minutes, steps = {each.minute for each in drawn}, sum(each.steps for each in drawn)
    for length in _LENGTHS:
        periods = {minute * 60 // length for minute in minutes}
        enough = len(periods) == 1 or steps >= _STEPS_A_PERIOD * len(periods)
        if enough and max(periods) - min(periods) < MAX_PERIODS:
            break
    return length


def _counts(drawn: Sequence[Drawn]) -> dict[str, int]:
    return {
        "steps": sum(each.steps for each in drawn),
        "samples": sum(each.samples for each in drawn),
        "changed": sum(each.steps for each in drawn if each.changed),
        "repaired": sum(each.steps for each in drawn if each.repaired),
    }
