"""Whether this build is less reliable than one whose counts were saved."""

from collections.abc import Sequence

from surefoot.reports.counts import Counts, TaskCounts
from surefoot.reports.model import BuildChange, LastBuild, TaskChange
from surefoot.reports.wording import percent
from surefoot.stats.balance import shares_differ
from surefoot.stats.estimators import pass_hat
from surefoot.stats.intervals import ALPHA
from surefoot.stats.permutation import Pair, chance_of_such_a_fall, detectable_fall, least_chance
from surefoot.text import counted, shorten

# Where a fall this large would often be missed, finding none says little.
_LARGE_FALL = 0.2


def compare_builds(saved: Counts, current: Counts, k: int) -> LastBuild:
    before, after = ({each.key: each for each in side.tasks if each.graded} for side in (saved, current))
    pairs = {
        key: Pair(old.passed, old.graded, new.passed, new.graded)
        for key, old in before.items()
        if (new := after.get(key))
    }
    shared = list(pairs.values())
    fallen = [
        TaskChange(agent=agent, task=task, **pair._asdict())
        for (agent, task), pair in sorted(pairs.items(), key=lambda item: _rise(item[1]))
        if _rise(pair) < 0
    ]
    found = LastBuild(
        saved_arm=saved.arm,
        arm=current.arm,
        mean=_change(shared, 1),
        pass_hat=_change(shared, k),
        missing_tasks=len(before) - len(pairs),
        new_tasks=len(after) - len(pairs),
        detectable_fall=detectable_fall(shared) if shared else None,
        fallen=fallen,
    )
    # Two tests share the error rate. Pass^k alone shows failures that spread to more tasks.
    figures = {f"Pass^{k}": found.pass_hat} if k > 1 and found.pass_hat.tasks else {}
    figures["the pass rate"] = found.mean
    level = ALPHA / len(figures)
    chance = min(1.0 if each.chance is None else each.chance for each in figures.values())
    moves = " and ".join(
        f"{name} went from {percent(each.before)} to {percent(each.after)}"
        + f" ({counted(each.tasks, 'task')})" * (each.tasks < len(shared))
        for name, each in figures.items()
    )
    over = f"Over {counted(len(shared), 'task')}, {moves}."
    if shared and chance <= level:
        luck = percent(max(chance * len(figures), 0.001))
        found.verdict = "worse"
        found.summary = (
            f"Less reliable than the saved build. {over} Luck does that at most {luck} of the time."
        )
    elif obstacle := _obstacle(saved, current, shared, level):
        found.summary = f"Cannot be evaluated: {obstacle}"
    else:
        fall = found.detectable_fall or 1
        few = fall > _LARGE_FALL
        found.verdict = "too_few_runs" if few else "not_worse"
        opening = "Too few runs to tell this from" if few else "Not shown to be less reliable than"
        advice = " Add tasks, or runs to both builds." * few
        limit = f"A fall under about {fall * 100:.0f} points can be missed."
        found.summary = f"{opening} the saved build. {over} {limit}{advice}"
    found.summary += _left_out(found, current.tasks)
    return found


def _rise(pair: Pair) -> float:
    return pair.passed_after / pair.runs_after - pair.passed_before / pair.runs_before


def _change(pairs: Sequence[Pair], k: int) -> BuildChange:
    if not (deep := [each for each in pairs if min(each.runs_before, each.runs_after) >= k]):
        return BuildChange()
    passed_before, runs_before, passed_after, runs_after = zip(*deep, strict=True)
    return BuildChange(
        before=pass_hat(passed_before, runs_before, k).mean(),
        after=pass_hat(passed_after, runs_after, k).mean(),
        tasks=len(deep),
        chance=chance_of_such_a_fall(deep, k),
    )


def _obstacle(saved: Counts, current: Counts, shared: Sequence[Pair], level: float) -> str | None:
    """Why finding no fall would mean nothing."""
    wanted = sum(each.graded > 0 for each in saved.tasks)
    if not shared or 2 * len(shared) < wanted:
        return (
            f"{len(shared):,} of the {counted(wanted, 'saved task')} have graded runs now. Run the same "
            "tasks, under the same names and agent, or save the counts again."
        )
    both = {each.key for each in saved.tasks} & {each.key for each in current.tasks}
    old, new = (_graded([each for each in side.tasks if each.key in both]) for side in (saved, current))
    if shares_differ(*old, *new):
        return (
            f"{percent(old[0] / old[1])} of the saved runs were graded and {percent(new[0] / new[1])} of "
            "these, so the graded runs may not be alike. Grade the rest."
        )
    if least_chance(shared) > level:
        return "there are too few runs to tell, even if every one failed. Add tasks, or runs to both builds."
    return None


def _graded(tasks: Sequence[TaskCounts]) -> tuple[int, int]:
    return sum(each.graded for each in tasks), sum(each.graded + each.ungraded for each in tasks)


def _left_out(found: LastBuild, tasks: Sequence[TaskCounts]) -> str:
    counts = {
        "saved task": found.missing_tasks,
        "new task": found.new_tasks,
        "ungraded run": sum(each.ungraded for each in tasks),
    }
    parts = [counted(count, noun) for noun, count in counts.items() if count]
    text = f" Left out: {', '.join(parts)}." if parts else ""
    if found.arm != found.saved_arm:
        text += f" The saved arm is {shorten(found.saved_arm, 40)}, and this one {shorten(found.arm, 40)}."
    return text
