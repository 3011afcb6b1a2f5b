"""What only an eval knows about its runs: the null baseline, grader errors, and calls that went unseen."""

from collections import Counter
from collections.abc import Iterator
from statistics import fmean

from surefoot.records import GUIDED, Json
from surefoot.reports.arms import Runs, grouped
from surefoot.reports.model import EvalReport, Note, NullBaseline, Report
from surefoot.reports.wording import percent
from surefoot.store import RunFilter, Store
from surefoot.text import counted, shorten


def add_evaluation(report: Report, store: Store, runs: Runs, only: RunFilter) -> None:
    attempts = store.evaluations.attempts_among(only)
    if not attempts:
        return
    names = {run.experiment for run in runs}
    whole = store.evaluations.get(runs[0].experiment or "") if len(names) == 1 else None
    failures = [each for each in attempts if each.ungraded and each.grader_error]
    given, cut_off = store.evaluations.injected(only), store.evaluations.cut_off(only)
    injected = {arm: given.get(arm, 0) for arm in report.arms}
    report.evaluation = found = EvalReport(
        experiment=whole and whole.experiment,
        planned=whole and whole.planned,
        finished=whole and sum(each.answered for each in store.evaluations.attempts(whole.experiment)),
        null_baseline=_null_baseline(whole.baseline, runs) if whole and whole.baseline else None,
        grader_errors={arm: sum(each.arm == arm for each in failures) for arm in report.arms},
        bypassed={arm: sum(each.bypassed and each.arm == arm for each in attempts) for arm in report.arms},
        cut_off={arm: cut_off.get(arm, 0) for arm in report.arms},
        injected=None if any(each.pruned_at for each in attempts) else injected,
    )
    commonest = Counter(each.grader_error for each in failures).most_common(1)
    report.notes[:0] = _notes(found, commonest[0][0] if commonest else None)
    if whole and (compared := report.comparison) and len(attempts) == len(runs):
        # The eval interleaved its arms and ran a number of runs that was fixed beforehand.
        compared.warnings = [note for note in compared.warnings if note.code != "not_randomised"]


def _null_baseline(stored: Json, runs: Runs) -> NullBaseline | None:
    covered = [run for run in runs if run.task in stored["passes"]]
    if not (tasks := {run.task for run in covered}):
        return None
    graded = grouped((run for run in covered if run.passed is not None), lambda run: run.arm)
    arms = {}
    for arm, its_runs in graded.items():
        by_task = grouped(its_runs, lambda run: run.task).values()
        arms[arm] = fmean(fmean(bool(run.passed) for run in task) for task in by_task)
    score = fmean(stored["passes"][task] for task in tasks)
    return NullBaseline(answer=stored["answer"], score=score, tasks=len(tasks), arms=arms)


def _notes(found: EvalReport, grader_error: str | None) -> Iterator[Note]:
    def by_arm(counts: dict[str, int]) -> str:
        split = ", ".join(f"{count:,} in {arm}" for arm, count in counts.items() if count)
        return counted(sum(counts.values()), "run") + f" ({split})" * (len(counts) > 1)

    if (found.finished or 0) < (found.planned or 0):
        text = f"The eval has finished {found.finished:,} of {found.planned:,} runs. Run it again to resume."
        yield Note(code="unfinished_eval", text=text, warning=True)
    if grader_error:
        text = (
            f"The grader failed on {by_arm(found.grader_errors)}, which count as neither pass nor fail. Run "
            f"the eval again to grade the same answers. The commonest cause: {shorten(grader_error, 300)}"
        )
        yield Note(code="grader_errors", text=text, warning=True)
    if any(found.bypassed.values()):
        text = (
            f"No model call was recorded in {by_arm(found.bypassed)}, so nothing was injected there and "
            "their cost is unknown. A command must use OPENAI_BASE_URL or ANTHROPIC_BASE_URL, and a function "
            "must call through Surefoot."
        )
        yield Note(code="bypassed", text=text, warning=True)
    if any(found.cut_off.values()):
        text = (
            f"The last model call failed in {by_arm(found.cut_off)}. They are counted, so some of the "
            "failures may be the provider's rather than the agent's."
        )
        yield Note(code="cut_off", text=text, warning=True)
    if found.experiment and found.injected and found.injected.get(GUIDED) == 0:
        text = f"No run in {GUIDED} was given a guideline, so this says nothing about what guidelines do."
        yield Note(code="nothing_injected", text=text, warning=True)
    if null := found.null_baseline:
        beaten = any((score or 0) > (null.score or 0) for score in null.arms.values())
        scores = ", ".join(f"{arm} {percent(score)}" for arm, score in null.arms.items())
        text = (
            f"Null baseline: always answering {shorten(null.answer, 40)!r} passes {percent(null.score)} of "
            f"{counted(null.tasks, 'task')}, every time"
            + (f"; on those, a run passes in {scores}." if scores else ".")
            + " The agent does no better than that." * (bool(scores) and not beaten)
        )
        yield Note(code="null_baseline", text=text, warning=bool(scores) and not beaten)
