"""The things that some runs of a task did and others did not.

Runs are matched by what they did and not by when, so chat turns and the order and number of look-ups
drop out.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from surefoot.decisions.prose.figures import tokens
from surefoot.divergence.actions import Course, Move

# Using a tool, an argument's value, a whole call, changing anything, or one tool ahead of another.
Form = Literal["tool", "value", "whole", "change", "order"]

# Orders are tried for each pair of a run's first tools.
_ORDERED_TOOLS = 12
_ANSWER_CHARACTERS = 2000


@dataclass(slots=True)
class Trait:
    form: Form
    tool: str  # empty for an answer
    detail: Hashable
    # For each run that has the trait, by its place among the runs, the place of the move that shows it.
    shown: dict[int, int] = field(default_factory=dict)


def traits_of(courses: Sequence[Course]) -> list[Trait]:
    found: dict[Hashable, Trait] = {}
    tools = [{move.tool for move in course.moves} for course in courses]
    everywhere = set.intersection(*tools)
    for number, course in enumerate(courses):
        for place, form, tool, detail in itertools.chain(_of_moves(course), _of_order(course, everywhere)):
            trait = found.setdefault((form, tool, detail), Trait(form, tool, detail))
            trait.shown.setdefault(number, place)
    return [trait for trait in found.values() if len(trait.shown) < len(courses)]


def _of_moves(course: Course) -> Iterator[tuple[int, Form, str, Hashable]]:
    repeats: Counter[Hashable] = Counter()
    for place, move in enumerate(course.moves):
        if move.role != "answer":
            yield place, "tool", move.tool, None
        if move.role == "change":
            yield place, "change", "", None
            repeats[move.key] += 1  # refunding twice is not refunding once
        for pair in move.values.items() if move.call or len(move.values) > 1 else ():
            yield place, "value", move.tool, pair
        if move.role != "look_up":
            yield place, "whole", move.tool, (move.key, repeats[move.key])
        for figure in figures(move):
            yield place, "value", "", ("", figure)


def figures(move: Move) -> Iterator[Hashable]:
    """What a prose answer shares with its other wordings."""
    if move.answer and move.answer.kind == "prose":
        yield from (text for kind, text in tokens(move.answer.text[-_ANSWER_CHARACTERS:]) if kind == "figure")


def _of_order(course: Course, everywhere: set[str]) -> Iterator[tuple[int, Form, str, Hashable]]:
    firsts: dict[str, int] = {}
    for place, move in enumerate(course.moves):
        if move.call and move.tool in everywhere:
            firsts.setdefault(move.tool, place)
    for early, late in itertools.combinations(list(firsts.values())[:_ORDERED_TOOLS], 2):
        first, second = course.moves[early], course.moves[late]
        if first.role == "change" and first.step != second.step:
            yield early, "order", first.tool, second.tool
