"""The things that some runs of a task did and others did not.

Runs are matched by what they did and not by when, so chat turns and the order and number of reads drop out.
"""

import itertools
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Literal, NamedTuple

from surefoot.decisions.prose.figures import tokens
from surefoot.divergence.actions import Action, RunActions

# Using a tool, one tool ahead of another, an argument's value, a whole call, or any write at all.
# Of two features that split the runs alike, the earlier form is preferred.
Form = Literal["tool", "order", "value", "whole", "write"]

# Orders are tried for each pair of a run's first tools.
_ORDERED_TOOLS = 12
_ANSWER_CHARACTERS = 2000


class Feature(NamedTuple):
    form: Form
    tool: str  # empty for an answer
    name: str | None  # the argument of a "value", or the later tool of an "order"
    runs: dict[RunActions, int]  # those that have it, each with the index of the first action that shows it


def features_of(runs: Sequence[RunActions]) -> list[Feature]:
    found: dict[tuple[Form, str, str | None, Hashable], dict[RunActions, int]] = defaultdict(dict)
    shared_tools = set.intersection(*(run.tools for run in runs))
    for run in runs:
        for at, form, tool, name, value in _features(run.actions, shared_tools):
            found[form, tool, name, value].setdefault(run, at)
    return [Feature(*key[:3], having) for key, having in found.items() if len(having) < len(runs)]


def figures(action: Action) -> Iterator[Hashable]:
    """What a prose answer shares with its other wordings."""
    if (answer := action.answer) and answer.kind == "prose":
        yield from (text for kind, text in tokens(answer.text[-_ANSWER_CHARACTERS:]) if kind == "figure")


def _features(
    actions: Sequence[Action], shared_tools: set[str]
) -> Iterator[tuple[int, Form, str, str | None, Hashable]]:
    repeats: Counter[Hashable] = Counter()
    first_calls: dict[str, int] = {}
    for at, action in enumerate(actions):
        if action.role != "answer":
            yield at, "tool", action.tool, None, None
        if action.role == "write":
            yield at, "write", "", None, None
            repeats[action.key] += 1  # refunding twice is not refunding once
        for name, value in action.values.items() if action.call or len(action.values) > 1 else ():
            yield at, "value", action.tool, name, value
        if action.role != "read":
            yield at, "whole", action.tool, None, (action.key, repeats[action.key])
        for figure in figures(action):
            yield at, "value", "", "", figure
        if action.call and action.tool in shared_tools:
            first_calls.setdefault(action.tool, at)
    for early, late in itertools.combinations(list(first_calls.values())[:_ORDERED_TOOLS], 2):
        first, second = actions[early], actions[late]
        if first.role == "write" and first.step != second.step:
            yield early, "order", first.tool, second.tool, None
