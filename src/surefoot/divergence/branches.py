"""Groups the runs of a task by what each decided at the point where they diverge."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

from surefoot.divergence.actions import Action, RunActions
from surefoot.divergence.features import Feature, figures
from surefoot.text import shorten_among

# Another tool, the same tool with other arguments, acting against not acting, or another answer.
Kind = Literal["tool", "arguments", "action", "answer"]

_DECISION_WIDTH = 600


class Place(NamedTuple):
    """Where one run made its decision or, if it did nothing, where it had its chance."""

    run: str
    step: str | None  # None where the run has no steps
    number: int | None  # of the step within its run, from 1
    passed: bool


class Branch(NamedTuple):
    """The runs that decided alike."""

    decision: str  # in words
    tool: str | None  # None for an answer, and for doing nothing
    acts: bool
    runs: int
    passed: int
    places: list[Place]


def branches_of(feature: Feature, runs: Sequence[RunActions]) -> tuple[Kind, tuple[str, ...], list[Branch]]:
    """The kind of difference, the arguments that differ, and the branches, failing ones first."""
    made = {run: run.actions[at] for run, at in feature.runs.items()}
    example, at = next(iter(feature.runs.items()))
    pivot, others = made[example], [run for run in runs if run not in made]
    instead = _alternatives(feature, example, others)
    chosen = made | instead
    same_tool = [action for action in instead.values() if action.tool == pivot.tool]
    names = _differing(feature, list(made.values()), same_tool)

    def key(run: RunActions) -> Hashable:
        if (action := chosen.get(run)) is None:
            return None
        if run in made and feature.form != "write":
            return True
        if feature.form == "value" and (stated := frozenset(figures(action))):
            return stated
        return action.tool, tuple(map(action.values.get, names)) if action.tool == pivot.tool else ()

    groups = defaultdict(list)
    for run in runs:
        groups[key(run)].append(run)
    # Where other runs make the same call too, only its arguments say which one is meant.
    shown = names or (tuple(pivot.values) if feature.form in ("value", "whole") else ())
    again = feature.form == "whole" and any(
        each.call and each.key == pivot.key for each in example.actions[:at]
    )
    branches = []
    for group in groups.values():
        if action := chosen.get(group[0]):
            words = _describe(action, shown if action.tool == pivot.tool else ())
            words += " again" * (again and group[0] in made)
        else:
            words = _describe_omission(feature, pivot, group)
        places = [_place(run, chosen[run].step if action else _missed_at(run, example, at)) for run in group]
        tool, passed = action.tool or None if action else None, sum(place.passed for place in places)
        branches.append(Branch(words, tool, bool(action), len(group), passed, places))
    whole = [branch.decision for branch in branches]
    branches = [it._replace(decision=shorten_among(it.decision, whole, _DECISION_WIDTH)) for it in branches]
    branches.sort(key=lambda branch: (branch.passed / branch.runs, -branch.runs))
    kind: Kind = "tool" if 2 * len(instead) > len(others) else "action"
    if pivot.role == "answer":
        kind = "answer"
    elif same_tool:
        kind = "arguments"
    return kind, tuple(filter(None, names)), branches


def _alternatives(
    feature: Feature, example: RunActions, others: list[RunActions]
) -> dict[RunActions, Action]:
    """What each run without the feature did instead, if anything."""
    at = feature.runs[example]
    pivot, before = example.actions[at], example.actions[:at]
    # A read is an alternative only if most runs without the feature make it, and none with it does.
    uses = Counter(tool for run in others for tool in run.tools)
    usual = {tool for tool, count in uses.items() if 2 * count > len(others)}
    usual.difference_update(*(run.tools for run in feature.runs))
    found = {}
    for run in others:
        same_tool = [each for each in _unmatched(run, example.actions) if each.tool == pivot.tool]
        options: list[Action] = []
        if feature.form == "order":
            options = [each for each in run.actions if each.tool == feature.name]
        elif same_tool and feature.form in ("value", "whole"):
            options = [max(same_tool, key=lambda each: len(each.values.items() & pivot.values.items()))]
        elif pivot.role != "answer" or not any(each.role == "answer" for each in run.actions):
            options = [
                each
                for each in _unmatched(run, before if feature.form == "tool" else example.actions)
                if each.tool not in {earlier.tool for earlier in before}
                and (each.role == "write" or (each.role == "read" and each.tool in usual))
            ]
        if options:
            found[run] = options[0]
    return found


def _unmatched(run: RunActions, theirs: Sequence[Action]) -> list[Action]:
    """The run's actions that `theirs` lacks. A read matches any number of its repeats."""
    left, kept = Counter(action.key for action in theirs), []
    for action in run.actions:
        if not left[action.key]:
            kept.append(action)
        elif action.role != "read":
            left[action.key] -= 1
    return kept


def _differing(feature: Feature, made: Sequence[Action], others: Sequence[Action]) -> tuple[str, ...]:
    """The arguments on which the runs with the feature agree, and one without it does not."""
    names = [feature.name or ""] if feature.form == "value" else []
    for name in dict.fromkeys(name for action in (made[0], *others) for name in action.values):
        value = made[0].values.get(name)
        agreed = all(action.values.get(name) == value for action in made)
        if name not in names and agreed and any(action.values.get(name) != value for action in others):
            names.append(name)
    return tuple(names)


def _place(of: RunActions, step: int | None) -> Place:
    step_id, number = (None, None) if step is None else (of.step_ids[step], step + 1)
    return Place(of.run.id, step_id, number, bool(of.run.passed))


def _missed_at(run: RunActions, example: RunActions, pivot: int) -> int | None:
    """The step that is as many turns past the actions that two runs share as the example's pivot is."""
    at = example.actions[pivot].step
    if at is None or not run.step_ids:
        return len(run.step_ids) - 1 if run.step_ids else None
    before = [action for action in example.actions[:pivot] if action.step != at]
    shared = {action.key for action in before} & {action.key for action in run.actions}
    ours, theirs = (
        max((each.step for each in actions if each.key in shared and each.step is not None), default=-1)
        for actions in (run.actions, before)
    )
    return min(ours + at - theirs, len(run.step_ids) - 1)


def _describe_omission(feature: Feature, pivot: Action, runs: Sequence[RunActions]) -> str:
    if feature.form == "write":
        return "changes nothing"
    if pivot.role == "answer":
        return "no such answer"
    such = "such " * any(pivot.tool in run.tools for run in runs)
    successful = "successful " * any(pivot.tool in run.refused for run in runs)
    return f"no {such}{successful}call to {pivot.tool}"


def _describe(action: Action, names: Sequence[str]) -> str:
    """With only the named arguments, or the named fields of an answer."""
    call, answer = action.call, action.answer
    if call is None:
        if answer and isinstance(answer.value, dict) and names:
            answer = replace(answer, value={name: answer.value.get(name) for name in names})
        return (answer.describe() if answer else "") or "(an empty answer)"
    if isinstance(given := call.arguments, dict):
        call = replace(call, arguments={name: given[name] for name in names if name in given})
    return call.describe() if names else action.tool
