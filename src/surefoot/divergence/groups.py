"""Sets each run of a task beside the others at the decision where they part."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from surefoot.divergence.actions import Course, Move
from surefoot.divergence.features import Trait, figures

# Another tool, the same tool with other arguments, acting against not acting, or another answer.
Kind = Literal["tool", "arguments", "action", "answer"]


@dataclass(frozen=True, slots=True)
class Place:
    """Where one run made its decision or, if it did nothing, where it had its chance."""

    run_id: str
    step_id: str | None  # None where the run has no steps
    step: int | None  # that step's number, from 1
    passed: bool


@dataclass(frozen=True, slots=True)
class Side:
    """The runs that decided alike."""

    decision: str  # in words
    tool: str | None  # None for an answer, and for doing nothing
    acts: bool
    places: list[Place]

    @property
    def passed(self) -> int:
        return sum(place.passed for place in self.places)


def sides_of(trait: Trait, courses: Sequence[Course]) -> tuple[Kind, tuple[str, ...], list[Side]]:
    """The kind of difference, the arguments that differ, and the sides, failing ones first."""
    made = {number: courses[number].moves[place] for number, place in trait.shown.items()}
    first, place = next(iter(trait.shown.items()))
    model, pivot = courses[first], made[first]
    others = [number for number in range(len(courses)) if number not in made]
    rivals = _rivals(trait, courses, others)
    moves = {number: made.get(number) or rivals.get(number) for number in range(len(courses))}
    alike = [move for move in rivals.values() if move.tool == pivot.tool]
    names = _differing(trait, list(made.values()), alike)

    def key(number: int, move: Move | None) -> Hashable:
        if move is None:
            return None
        if number in made and trait.form != "change":
            return True
        if trait.form == "value" and (stated := frozenset(figures(move))):
            return stated
        return move.tool, tuple(move.values.get(name) for name in names) if move.tool == pivot.tool else ()

    groups: dict[Hashable, list[int]] = {}
    for number, move in moves.items():
        groups.setdefault(key(number, move), []).append(number)
    # Where other runs make the same call too, only its arguments say which one is meant.
    shown = names or (tuple(pivot.values) if trait.form in ("value", "whole") else ())
    again = trait.form == "whole" and any(move.key == pivot.key for move in model.moves[:place] if move.call)
    sides = []
    for numbers in groups.values():
        move = moves[numbers[0]]
        places = [_place(courses[number], moves[number], model, place) for number in numbers]
        if move is None:
            words = _omission(trait, pivot, any(_uses(courses[number], pivot.tool) for number in numbers))
        else:
            words = _words(move, shown if move.tool == pivot.tool else ())
            words += " again" * (again and numbers[0] in made)
        sides.append(Side(words, (move.tool or None) if move else None, move is not None, places))
    sides.sort(key=lambda side: (side.passed / len(side.places), -len(side.places)))
    kind: Kind = (
        "answer"
        if pivot.role == "answer"
        else "arguments"
        if alike
        else "tool"
        if 2 * len(rivals) > len(others)
        else "action"
    )
    return kind, tuple(filter(None, names)), sides


def _rivals(trait: Trait, courses: Sequence[Course], others: Sequence[int]) -> dict[int, Move]:
    """What each run without the trait did instead, if anything."""
    first, place = next(iter(trait.shown.items()))
    model = courses[first]
    pivot, before = model.moves[place], model.moves[:place]
    found: dict[int, Move] = {}
    # A look-up is an alternative only if it is the habit of one side and foreign to the other.
    habits = Counter(tool for number in others for tool in {move.tool for move in courses[number].moves})
    common = {move.tool for number in trait.shown for move in courses[number].moves}
    for number in others:
        moves = courses[number].moves
        twins = [move for move in _unmatched(moves, model.moves) if move.tool == pivot.tool]
        instead: list[Move] = []
        if trait.form == "order":
            instead = [move for move in moves if move.tool == trait.detail]
        elif twins and trait.form in ("value", "whole"):
            instead = [max(twins, key=lambda move: len(move.values.items() & pivot.values.items()))]
        elif pivot.role != "answer" or not any(move.role == "answer" for move in moves):
            instead = [
                move
                for move in _unmatched(moves, before if trait.form == "tool" else model.moves)
                if move.tool not in {earlier.tool for earlier in before}
                and (move.role == "change" or (move.tool not in common and _usual(move, habits, others)))
            ]
        if instead:
            found[number] = instead[0]
    return found


def _usual(move: Move, habits: Counter[str], others: Sequence[int]) -> bool:
    return move.role == "look_up" and 2 * habits[move.tool] > len(others)


def _unmatched(moves: Sequence[Move], theirs: Sequence[Move]) -> list[Move]:
    left, kept = Counter(move.key for move in theirs), []
    for move in moves:
        if left[move.key] and move.role != "look_up":
            left[move.key] -= 1
        elif not left[move.key]:
            kept.append(move)
    return kept


def _differing(trait: Trait, made: Sequence[Move], alike: Sequence[Move]) -> tuple[str, ...]:
    """The arguments on which the runs with the trait agree, and one without it does not."""
    pivot = made[0]
    names = [trait.detail[0]] if trait.form == "value" and isinstance(trait.detail, tuple) else []
    for name in dict.fromkeys(name for move in (pivot, *alike) for name in move.values):
        value = pivot.values.get(name)
        agreed = all(move.values.get(name) == value for move in made)
        if name not in names and agreed and any(move.values.get(name) != value for move in alike):
            names.append(name)
    return tuple(names)


def _place(course: Course, move: Move | None, model: Course, pivot: int) -> Place:
    index = move.step if move else _missed_at(course, model, pivot)
    passed = bool(course.run.passed)
    if index is None:
        return Place(course.run.id, None, None, passed)
    return Place(course.run.id, course.step_ids[index], index + 1, passed)


def _missed_at(course: Course, model: Course, pivot: int) -> int | None:
    """The step that is as many turns past the moves that two runs share as the other's pivot is."""
    at = model.moves[pivot].step
    if at is None or not course.step_ids:
        return len(course.step_ids) - 1 if course.step_ids else None
    before = [move for move in model.moves[:pivot] if move.step != at]
    shared = {move.key for move in before} & {move.key for move in course.moves}
    ours, theirs = (
        max((move.step for move in moves if move.key in shared and move.step is not None), default=-1)
        for moves in (course.moves, before)
    )
    return min(ours + at - theirs, len(course.step_ids) - 1)


def _uses(course: Course, tool: str) -> bool:
    return any(move.tool == tool for move in course.moves)


def _omission(trait: Trait, pivot: Move, uses_tool: bool) -> str:
    if trait.form == "change":
        return "changes nothing"
    if pivot.role == "answer":
        return "no such answer"
    return f"no such call to {pivot.tool}" if uses_tool else f"no call to {pivot.tool}"


def _words(move: Move, names: Sequence[str]) -> str:
    if move.call is None:
        answer = move.answer
        if answer and isinstance(answer.value, dict) and names:
            answer = replace(answer, value={name: answer.value.get(name) for name in names})
        return (answer.describe() if answer else "") or "(an empty answer)"
    if not names:
        return move.tool
    given = move.call.arguments
    if not isinstance(given, dict):
        return move.call.describe()
    return replace(move.call, arguments={name: given[name] for name in names if name in given}).describe()
