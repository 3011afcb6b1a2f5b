"""Which tasks need attention, and what each calls for."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from surefoot.reports.arms import Runs, grouped, task_of
from surefoot.reports.final_decisions import MAX_READ, Ended, Endings, by_changes
from surefoot.reports.model import Ending, Failing, Note, TaskReport
from surefoot.reports.trajectories import Courses, key_of
from surefoot.stats.triage import Pattern, Pile, pattern, pile
from surefoot.store import Store
from surefoot.text import counted

_SHOWN_ENDINGS = 3
_URGENCY = {"always_fail": 0, "flaky": 1, None: 2, "always_pass": 3}
_AMBIGUOUS = "Two readings recur: look for what is ambiguous in the input."
_SHAKY = "The endings vary: find the shaky step with `surefoot analyze`."
_WORDED = "The endings vary, if only in wording: find the shaky step with `surefoot analyze`."
_STEPLESS = "The endings vary: record trajectories to find the shaky step."
_UNRECORDED = "Record answers or trajectories to see how the runs differ."
_SAME_ERROR = "The same error every time: fix the crash."
_SOME_ERRORS = "Every failure is an error: fix the crash, or retry."
_ADVICE: dict[tuple[Pile, Pattern], str] = {
    ("always_fail", "same"): "The same wrong answer every time: check the agent's rules and the answer key.",
    ("always_fail", "two_readings"): _AMBIGUOUS,
    ("always_fail", "scattered"): _SHAKY,
    ("always_fail", "unknown"): _UNRECORDED,
    ("flaky", "same"): "One ending both passes and fails: check the grader, and the steps before the end.",
    ("flaky", "two_readings"): _AMBIGUOUS,
    ("flaky", "scattered"): _SHAKY,
    ("flaky", "unknown"): _UNRECORDED,
}
_SHAKY_ACTIONS = "The actions vary: find the shaky step with `surefoot analyze`."
_BY_CHANGES: dict[tuple[Pile, Pattern], str] = {
    ("always_fail", "same"): "The same actions every time: check the agent's rules and the answer key.",
    ("always_fail", "scattered"): _SHAKY_ACTIONS,
    ("flaky", "same"): "The same changes both pass and fail: check what the runs said, and the grader.",
    ("flaky", "scattered"): _SHAKY_ACTIONS,
}


@dataclass(slots=True)
class ArmTriage:
    failing: Failing = field(default_factory=Failing)
    repeated_tasks: int = 0
    alike: list[float] = field(default_factory=list)  # for each task, the share of pairs that end alike


@dataclass(slots=True)
class Triaged:
    arms: dict[str, ArmTriage]
    tasks: list[TaskReport]
    notes: list[Note]


def piled(arms: Mapping[str, Runs]) -> list[tuple[Pile | None, Runs]]:
    """The runs of each task that an arm repeated, the most urgent pile first."""
    repeated = [(_pile(runs), runs) for arm in arms.values() for runs in _repeated(arm)]
    return sorted(repeated, key=lambda entry: _URGENCY[entry[0]])


def triage(
    store: Store, arms: Iterable[str], repeated: Sequence[tuple[Pile | None, Runs]], courses: Courses
) -> Triaged:
    endings = Endings(store, (runs for _, runs in repeated))
    found = Triaged({name: ArmTriage() for name in arms}, [], [])
    worded, acted = 0, False
    for its_pile, runs in repeated:
        arm, ended = found.arms[runs[0].arm], endings.of(runs)
        arm.repeated_tasks += 1
        counts = Counter(ending.key for ending in ended if ending)
        if (known := counts.total()) > 1:
            arm.alike.append(sum(count * (count - 1) for count in counts.values()) / (known * (known - 1)))
            worded += len({ending.key for ending in ended if ending and ending.prose}) > 1
        if its_pile is None or its_pile == "always_pass":
            continue
        read = (courses.flaky if its_pile == "flaky" else courses.failing).get(key_of(runs))
        if read and (changed := by_changes(runs, ended, read)):
            ended, acted = changed, True
        found.tasks.append(task := _task_report(its_pile, runs, ended))
        if its_pile == "always_fail":
            arm.failing.same_way += task.pattern == "same"
            arm.failing.unknown += task.pattern == "unknown"
            arm.failing.different_ways += task.pattern not in ("same", "unknown")
    # Nearest to a coin toss first, and among equals the task with more runs behind it.
    found.tasks.sort(key=lambda task: (abs(task.passed / task.runs - 0.5), -task.runs))
    if worded:
        text = (
            f"In {counted(worded, 'task')}, runs end in prose, which is compared word for word here, so "
            "one answer in two wordings counts as two. `surefoot analyze` compares by meaning."
        )
        if acted:
            text += " Triage goes by actions instead where runs change things with tools."
        found.notes.append(Note(code="prose_endings", text=text))
    if courses.failing_left_out:
        text = (
            f"Actions were read for {len(courses.failing):,} always failing tasks. The other "
            f"{courses.failing_left_out:,} are sorted by their last replies."
        )
        found.notes.append(Note(code="actions_bounded", text=text))
    if not endings.complete:
        text = f"Past the first {MAX_READ:,} distinct endings, only identical ones count as the same."
        found.notes.append(Note(code="many_endings", text=text))
    return found


def _repeated(runs: Runs) -> Iterable[Runs]:
    # Counting names first spares a list for each of the many tasks that are run once.
    names = Counter(run.task for run in runs)
    tasks = grouped((run for run in runs if names[run.task] > 1), task_of)
    return (its_runs for its_runs in tasks.values() if len(its_runs) > 1)


def _pile(runs: Runs) -> Pile | None:
    outcomes = [run.passed for run in runs if run.passed is not None]
    return pile(sum(outcomes), len(outcomes))


def _task_report(its_pile: Pile, runs: Runs, ended: list[Ended | None]) -> TaskReport:
    graded = [(run, ending) for run, ending in zip(runs, ended, strict=True) if run.passed is not None]
    its_pattern = pattern([ending and ending.key for _, ending in graded])
    passed = sum(bool(run.passed) for run, _ in graded)
    errored = sum(run.error is not None for run in runs)
    alike: dict[Hashable, tuple[Ended, list[bool]]] = {}
    for run, ending in graded:
        if ending:
            alike.setdefault(ending.key, (ending, []))[1].append(bool(run.passed))
    commonest = sorted(alike.values(), key=lambda entry: -len(entry[1]))[:_SHOWN_ENDINGS]
    if passed + errored == len(graded):
        advice = _SAME_ERROR if its_pattern == "same" and not passed else _SOME_ERRORS
    else:
        # Errors that match each other say nothing of the failures whose ending is not known.
        if errored and len(alike) == 1:
            its_pattern = "scattered"
        worded = its_pattern == "scattered" and sum(ending.prose for ending, _ in alike.values()) > 1
        advice = _WORDED if worded else _ADVICE[its_pile, its_pattern]
        if its_pattern == "scattered" and not any(run.steps for run in runs):
            advice = _STEPLESS
        if any(ending.changes for ending, _ in alike.values()):
            advice = _BY_CHANGES.get((its_pile, its_pattern), advice)
    return TaskReport(
        agent=runs[0].agent,
        task=runs[0].task or runs[0].id,
        arm=runs[0].arm,
        runs=len(graded),
        passed=passed,
        errored=errored,
        pile=its_pile,
        pattern=its_pattern,
        endings=[Ending(text=ending.text, runs=len(each), passed=sum(each)) for ending, each in commonest],
        advice=advice,
    )
