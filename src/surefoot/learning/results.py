"""What can come of learning from one step."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from surefoot.records import Guideline

NEEDS_APPROVAL = "It passed its trial, and the settings require approval."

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
]
EXPLANATIONS: dict[Result, str] = {
    "learned": "gave a guideline that passed its trial",
    "held": "gave a guideline that passed its trial and awaits approval",
    "merged": "joined a guideline that helps there too",
    "covered": "are left to a primer",
    "rejected": "gave a guideline that failed its trial",
    "known": "repeat a situation that was tried already",
    "steady": "did not flip on fresh samples",
    "all_pass": "pass whichever way they go",
    "only_failing": "have only decisions from failing runs to offer",
    "undecided": "got no usable answer from the writing model",
    "reads": "differ only in what they look up, and no outcome says that it matters",
    "particular": "have a finding whose advice holds for that step alone",
    "unsafe": "cannot be replayed safely",
}


@dataclass(frozen=True, slots=True)
class Lesson:
    result: Result
    guideline: Guideline | None = None
