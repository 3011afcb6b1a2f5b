"""A steadied step as a page shows it, and the latest steps that had a finding or were changed."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from surefoot.dashboard.diffs import ShownDecision, diffed
from surefoot.records import Run, Step
from surefoot.store import Store

_FAULTS = {
    "invented": "uses a value that nobody gave it",
    "schema": "calls an unknown tool, or breaks a tool's schema",
    "repeat": "repeats a call that just failed",
    "claimed": "claims something that no call did",
}


class Draw(NamedTuple):
    """The samples of a step that made one decision under the same advice."""

    samples: int
    decision: ShownDecision
    findings: list[str]
    advice: str | None  # that they were drawn with
    error: str | None


class Draws(NamedTuple):
    held: list[Draw]  # in the order drawn
    given: Draw


class Example(NamedTuple):
    run: Run
    step: Step
    number: int


def fault(check: str) -> str:
    """What a reply with this check's finding does."""
    return _FAULTS.get(check, f"fails your check {check}")


def draws_of(step: Step) -> Draws | None:
    """None unless the step was drawn more than once."""
    if not (step.steadied and step.steadied.held):
        return None
    own = {
        "reply": next(iter(step.response.replies), None),
        "findings": list(dict.fromkeys(each.check for each in step.findings or ())),
        "advice": step.steadied.advice,
        "error": None,
    }
    records, draws = [own, *step.steadied.held], list[Draw]()
    for record, decision in zip(records, diffed([each["reply"] or {} for each in records]), strict=True):
        draw = Draw(1, decision, record["findings"], record["advice"], record["error"])
        at = next((at for at, other in enumerate(draws) if other[1:] == draw[1:]), None)
        if at is None:
            draws.append(draw)
        else:
            draws[at] = draw._replace(samples=draws[at].samples + 1)
    return Draws(draws[1:], draws[0])


def examples(store: Store, step_ids: Sequence[str]) -> Iterator[Example]:
    steps = store.steps.get(step_ids)
    runs = store.runs.get_many([step.run_id for step in steps])
    for step in steps:
        if run := runs.get(step.run_id):
            yield Example(run, step, store.steps.position(step))
