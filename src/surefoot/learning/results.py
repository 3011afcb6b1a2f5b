"""What can come of learning from one step."""

from collections import Counter
from typing import Literal, NamedTuple

from surefoot.records import Guideline

Result = Literal[
    "learned",
    "held",
    "merged",
    "covered",
    "rejected",
    "known",
    "steady",
    "all_pass",
    "only_failing",
    "undecided",
    "reads",
    "particular",
    "unsafe",
    "too_few",
    "ungraded",
    "no_tools",
    "no_answer",
    "values",
    "hidden",
]
_EXPLANATIONS: dict[Result, str] = {
    "learned": "gave a guideline that passed its trial",
    "held": "gave a guideline that passed its trial and awaits approval",
    "merged": "joined a guideline that helps there too",
    "covered": "are left to few-shot examples",
    "rejected": "gave a guideline that failed its trial",
    "known": "repeat a situation that was tried already",
    "steady": "did not flip on fresh samples",
    "all_pass": "pass whichever way they go",
    "only_failing": "have only decisions from failing runs to offer",
    "undecided": "got no usable answer from the writing model",
    "reads": "differ only in what they look up, and no outcome says that it matters",
    "particular": "have a finding whose advice holds for that step alone",
    "unsafe": "cannot be replayed safely",
    "too_few": "are about a write, with too few other runs at that place to show that a guideline is safe",
    "ungraded": "are about a write, and no outcome says which action is right",
    "no_tools": "were imported without their tools' definitions, so a replay cannot call them",
    "no_answer": "are about a write, after a reply that is no plain yes or no",
    "values": "are about the amounts or ids in a write, and their task came only once",
    "hidden": "are about a write, and the provider keeps the earlier turns, so their facts are unknown",
}


class Lesson(NamedTuple):
    result: Result
    guideline: Guideline | None = None
    final: bool = False  # no later kind may try the step, whatever the result
    to_grade: tuple[str, ...] = ()  # runs whose outcomes would let learning go on


def explained(results: Counter[Result]) -> list[str]:
    return [f"{count:>6,} {_EXPLANATIONS[result]}" for result, count in results.most_common()]
