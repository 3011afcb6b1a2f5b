"""Recorded steps, set side by side for a page: a task's branches, and the samples of unstable steps."""

from collections.abc import Sequence

from surefoot.dashboard import cached
from surefoot.dashboard.diffs import diffed, marked
from surefoot.probing.unstable import StepGroup, described, mean_agreement
from surefoot.records import Guideline, Json
from surefoot.reports.model import TaskDivergence
from surefoot.reports.snapshots import Snapshots
from surefoot.reports.tables import outer_branches
from surefoot.reports.transcript import Prompt, prompt_of
from surefoot.store import Store

_BRANCHES = 6


def branch_cards(store: Store, found: TaskDivergence) -> tuple[Prompt | None, list[Json]]:
    """What the runs were answering if it was the same for all, and each branch with one of its replies."""
    branches = outer_branches(found.sides, _BRANCHES)
    ids = [next((place.step for place in branch.places if place.step), "") for branch in branches]
    steps = {step.id: step for step in store.steps.get(list(filter(None, ids)))}
    at = list(map(steps.get, ids))
    replies = [step.response.replies[0] if step and step.response.replies else {} for step in at]
    prompts = [prompt_of(step) if step else None for step in at]
    shared = prompts[0] if len(set(prompts)) == 1 else None
    cards = [
        {
            "branch": branch,
            "decision": marked(branch.decision, branches[0 if branch is branches[-1] else -1].decision),
            "reply": reply if found.kind != "answer" else None,
            "prompt": None if shared else prompt,
        }
        for branch, reply, prompt in zip(branches, diffed(replies), prompts, strict=True)
    ]
    return shared, cards


def decision_cards(source: Snapshots, groups: Sequence[StepGroup]) -> list[Json]:
    learned = by_source(source)
    return [
        {
            "example": example,
            "flipped": sum(step.agreement < 1 for step in example.group),
            "mean": mean_agreement(example.group),
            "guidelines": list(
                {g.id: g for step in example.group for g in learned.get(step.id, ())}.values()
            ),
        }
        for example in described(source.store, groups)
    ]


def by_source(source: Snapshots) -> dict[str, list[Guideline]]:
    """The guidelines that were learned from each step."""
    found: dict[str, list[Guideline]] = {}
    for brief in source.get(cached.briefs).value:
        for each in brief.sources:
            found.setdefault(each["step"], []).append(brief)
    return found
