"""Which tasks need attention, and what each calls for, going by how their runs ended. Uses no model."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import reduce
from operator import and_
from typing import NamedTuple

from surefoot.decisions.decision import read_decision
from surefoot.decisions.values import frozen
from surefoot.records import Json
from surefoot.reports.arms import Runs
from surefoot.reports.model import DecisionCount, Note, Pattern, Report, TaskReport
from surefoot.reports.repeats import RepeatedTask, worth_reading
from surefoot.store import Store
from surefoot.store.summaries import RunSummary
from surefoot.text import counted, shorten, shorten_among

# Parsing a decision costs far more than all else that is done for a run. Past this many distinct
# answers and replies, the rest are equal only if they are the same text.
MAX_PARSED = 10_000
_DECISIONS_SHOWN = 3
_WIDTH = 200
# Ids, times and addresses differ each time that one error occurs. Status codes tell errors apart.
_INCIDENTAL = re.compile(r"(?<![\w.-])(?![45]\d\d(?![\w-]|\.\d))(?=[\w.-]{0,40}\d)[\w.-]++")


class FinalDecision(NamedTuple):
    """How a run ended: its error, else its stated answer, else its last reply."""

    kind: str  # a decision's kind, or "error", "unparsed", or "writes" for all that the run changed
    key: Hashable  # equal for equal decisions, but not for two wordings of prose
    text: str


_Raw = str | bytes  # an answer, or the name of a stored reply
_Finals = list[FinalDecision | None]  # one for each run of a task; None where nothing is recorded


def add_triage(report: Report, store: Store, tasks: Sequence[RepeatedTask]) -> None:
    parsed, complete = _parse_answers(store, tasks)
    alike = defaultdict(list)  # by arm, each task's share of pairs of runs that end alike
    in_prose, any_by_writes = 0, False
    for task in tasks:
        arm, finals = task.runs[0].arm, _final_decisions(task.runs, parsed)
        counts = Counter(final.key for final in finals if final)
        if (known := counts.total()) > 1:
            alike[arm].append(sum(count * (count - 1) for count in counts.values()) / (known * (known - 1)))
            in_prose += len({final.key for final in finals if final and final.kind == "prose"}) > 1
        if task.category not in ("flaky", "always_fail"):
            continue
        if by_writes := _by_writes(task, finals):
            finals, any_by_writes = by_writes, True
        report.tasks.append(reported := _task_report(task, finals))
        if task.category == "always_fail":
            failing = report.arms[arm].failing
            failing.same_way += reported.pattern == "same"
            failing.unknown += reported.pattern == "unknown"
            failing.different_ways += reported.pattern not in ("same", "unknown")
    for arm, shares in alike.items():
        report.arms[arm].same_answer = sum(shares) / len(shares)
    # Nearest to a coin toss first, and among equals the task with more runs behind it.
    report.tasks.sort(key=lambda task: (abs(task.passed / task.runs - 0.5), -task.runs))
    if in_prose:
        text = (
            f"In {counted(in_prose, 'task')}, runs end in prose, which is compared word for word here, so "
            "one answer in two wordings counts as two. `surefoot analyze` compares by meaning."
        )
        if any_by_writes:
            text += " Triage goes by actions instead where runs change things with tools."
        report.notes.append(Note(code="prose_endings", text=text))
    read = Counter(task.actions is not None for task in worth_reading(tasks, "always_fail"))
    if read[False]:
        text = (
            f"Actions were read for {read[True]:,} always failing tasks. The other "
            f"{read[False]:,} are sorted by their last replies."
        )
        report.notes.append(Note(code="actions_bounded", text=text))
    if not complete:
        text = (
            f"Past the first {MAX_PARSED:,} distinct final decisions, only identical ones count as the same."
        )
        report.notes.append(Note(code="many_endings", text=text))


def pattern_of(sizes: Sequence[int]) -> Pattern:
    """From how many of a task's runs made each final decision."""
    if sum(sizes) < 2:
        return "unknown"
    if len(sizes) == 1:
        return "same"
    recurring = [size for size in sizes if size > 1]
    # A stray decision among many does not undo two clear readings.
    return "two_readings" if len(recurring) == 2 and sum(recurring) >= 0.8 * sum(sizes) else "scattered"


def _task_report(task: RepeatedTask, finals: _Finals) -> TaskReport:
    groups: dict[Hashable, DecisionCount] = {}
    kinds: Counter[str] = Counter()
    for run, final in zip(task.runs, finals, strict=True):
        if final and run.passed is not None:
            if final.key not in groups:
                groups[final.key] = DecisionCount(text=final.text, runs=0, passed=0)
                kinds[final.kind] += 1
            groups[final.key].runs += 1
            groups[final.key].passed += run.passed
    outcomes = [run.passed for run in task.runs if run.passed is not None]
    passed, errored = sum(outcomes), sum(run.error is not None for run in task.runs)
    pattern = pattern_of([group.runs for group in groups.values()])
    if passed + errored < len(outcomes):
        # Errors that match each other say nothing of the failures whose final decision is not known.
        if errored and len(groups) == 1:
            pattern = "scattered"
        advice = _advice(task, pattern, kinds)
    elif pattern == "same" and not passed:
        advice = "The same error every time: fix the crash."
    else:
        advice = "Every failure is an error: fix the crash, or retry."
    endings = sorted(groups.values(), key=lambda group: -group.runs)[:_DECISIONS_SHOWN]
    whole = [each.text for each in endings]
    for each in endings:
        each.text = shorten_among(each.text, whole, _WIDTH)
    return TaskReport(
        agent=task.runs[0].agent,
        task=task.runs[0].task or task.runs[0].id,
        arm=task.runs[0].arm,
        runs=len(outcomes),
        passed=passed,
        errored=errored,
        pile=task.category,
        pattern=pattern,
        endings=endings,
        advice=advice,
    )


def _advice(task: RepeatedTask, pattern: Pattern, kinds: Counter[str]) -> str:
    """`kinds` counts the task's distinct final decisions."""
    if pattern == "unknown":
        return "Record answers or trajectories to see how the runs differ."
    if pattern == "two_readings":
        return "Two readings recur: look for what is ambiguous in the input."
    if pattern == "same" and task.category == "always_fail":
        what = "actions" if kinds["writes"] else "wrong answer"
        return f"The same {what} every time: check the agent's rules and the answer key."
    if pattern == "same" and kinds["writes"]:
        return "The same changes both pass and fail: check what the runs said, and the grader."
    if pattern == "same":
        return "One final decision both passes and fails: check the grader, and the steps before the end."
    if kinds["writes"]:
        return "The actions vary: find the unstable step with `surefoot analyze`."
    if not any(run.steps for run in task.runs):
        return "The runs end differently: record trajectories to find the unstable step."
    aside = ", if only in wording" if kinds["prose"] > 1 else ""
    return f"The runs end differently{aside}: find the unstable step with `surefoot analyze`."


def _raw(run: RunSummary) -> _Raw | None:
    return None if run.error is not None else run.answer or run.reply


def _parse_answers(
    store: Store, tasks: Iterable[RepeatedTask]
) -> tuple[dict[_Raw, FinalDecision | None], bool]:
    """Up to MAX_PARSED of them, earlier tasks first, and whether that was all."""
    wanted: set[_Raw] = set()
    complete = True
    for task in tasks:
        # Whole tasks only: a parsed answer never equals an unparsed one.
        fresh = {raw for run in task.runs if (raw := _raw(run)) and raw not in wanted}
        if len(wanted) + len(fresh) <= MAX_PARSED:
            wanted |= fresh
        else:
            complete = False
    messages: dict[_Raw, Json] = {raw: {"role": "assistant", "content": raw} for raw in wanted}
    messages.update(store.summaries.replies(raw for raw in wanted if isinstance(raw, bytes)).items())
    return {raw: _parse(message) for raw, message in messages.items()}, complete


def _parse(reply: Json) -> FinalDecision | None:
    if (decision := read_decision(reply)) is None:
        return None
    key: Hashable
    if decision.kind == "calls":
        key = frozenset(Counter((call.name, frozen(call.arguments)) for call in decision.calls).items())
    elif decision.kind == "prose":
        key = " ".join(unicodedata.normalize("NFKC", decision.text).casefold().split()).rstrip(".!")
    else:
        key = frozen(decision.value)
    return FinalDecision(decision.kind, (decision.kind, key), decision.describe())


def _final_decisions(runs: Runs, parsed: Mapping[_Raw, FinalDecision | None]) -> _Finals:
    all_parsed = all(raw in parsed for raw in map(_raw, runs) if raw)

    def final(run: RunSummary) -> FinalDecision | None:
        if run.error is not None:
            line = shorten(run.error, 400)
            return FinalDecision("error", ("error", _INCIDENTAL.sub("#", line)), f"error: {line}")
        if not (raw := _raw(run)):
            return FinalDecision("unparsed", "", "(an empty answer)") if run.answer == "" else None
        if all_parsed:
            return parsed[raw]
        return FinalDecision("unparsed", raw, raw if isinstance(raw, str) else "(a reply)")

    return list(map(final, runs))


def _by_writes(task: RepeatedTask, finals: _Finals) -> _Finals | None:
    """Where runs change things and give no plain answer, their writes say more of how they ended."""
    writes = {of.run.id: [each for each in of.actions if each.role == "write"] for of in task.actions or ()}
    pairs = list(zip(task.runs, finals, strict=True))
    unanswered = {final.kind for run, final in pairs if final and run.answer is None}
    if not any(writes.values()) or not unanswered & {"prose", "calls"}:
        return None
    counts = {run_id: Counter(action.key for action in made) for run_id, made in writes.items()}
    # What all the runs did would fill the line, and hide what tells them apart.
    shared = reduce(and_, counts.values())
    if all(each == shared for each in counts.values()):
        shared = Counter()
    found = {}
    for run_id, made in writes.items():
        own = counts[run_id] - shared
        text = "; ".join(action.call.describe() for action in made if action.call and action.key in own)
        if shared:
            rest = f"the {counted(shared.total(), 'change')} that every run makes"
            text = f"{text}; and {rest}" if text else f"only {rest}"
        key = "writes", frozenset(counts[run_id].items())
        found[run_id] = FinalDecision("writes", key, text or "(no change)")
    return [final if run.error is not None else found.get(run.id) for run, final in pairs]
