"""Conditions on a step's facts: whether they hold, how they read, and which ones part two sets of steps."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from surefoot.decisions.masking import Masker
from surefoot.decisions.values import show
from surefoot.guidelines.facts import ANSWER, CALLS, MENTIONS, Facts, Value
from surefoot.records import Json
from surefoot.stats.exact import split_chance

# By fact: the list of values that it may have, or a range as {"min": ..., "max": ...}.
Conditions = Json

# The chance of a needless condition. That only narrows a guideline; a missed one could make it wrong.
_SIGNIFICANCE = 0.02
_MAX_SPLITS = 8
_MAX_VALUES = 64
_NUMBER = re.compile(r"\d+(?:,\d{3})*(?:\.\d+)?")
# A fact bounds a guideline if its examples suggest that at most this share of new steps would fall outside.
_UNSEEN = 0.03
# Among fewer steps, a rule that applies to that share of them may well not have been met.
_FEW_STEPS = 3 / _UNSEEN


def hold(conditions: Conditions | None, facts: Facts) -> bool:
    return all(_passes(test, facts.get(fact)) for fact, test in (conditions or {}).items())


def in_words(conditions: Conditions, masker: Masker | None = None) -> list[str]:
    """With a `masker`, for text that other users' prompts will carry."""
    phrases = ((_phrase(fact, test), isinstance(test, dict)) for fact, test in conditions.items())
    return [masker.text(phrase) if masker and not is_range else phrase for phrase, is_range in phrases]


def leading_to(target: Facts, cases: Sequence[tuple[Facts, bool]]) -> Conditions:
    """The path to the target's leaf in a decision tree that splits only where chance is a poor reason."""
    path: Conditions = {}
    for _ in range(_MAX_SPLITS):
        if (split := _best_split(target, cases)) is None:
            break
        path = both(path, {split.fact: split.test})
        cases = [case for case in cases if hold(path, case[0])]
    return path


def likeliest_exception(target: Facts, cases: Sequence[tuple[Facts, bool]]) -> Conditions | None:
    """The condition, met by the target, that leaves out cases with the fewest hits. It may be chance."""
    hits, size = sum(hit for _, hit in cases), len(cases)
    splits = (each for each in _all_splits(target, cases) if each.hits * size > hits * each.size)
    best = max(splits, key=partial(_strength, hits, size), default=None)
    return best and {best.fact: best.test}


def clear_of_failures(cases: Sequence[tuple[Facts, bool | None]], policy: str) -> Conditions:
    """Conditions that keep out each failed case by every fact in which it is unlike all that passed.

    Outcomes are too few to say which fact is the cause. A mere word is suspected only if the policy has it.
    """
    passed, failed = ([facts for facts, outcome in cases if outcome is result] for result in (True, False))
    words = set(re.findall(r"\w+", policy.lower()))
    conditions: Conditions = {}
    for fact in sorted({fact for facts in (*passed, *failed) for fact in facts}) if passed else ():
        if MENTIONS in fact and fact.rpartition(MENTIONS)[2] not in words:
            continue
        good, bad, ever = (
            [it.get(fact) for it in each] for each in (passed, failed, [it for it, _ in cases])
        )
        if numbers := _numbers(good):
            ends = {"min": min(numbers), "max": max(numbers)}
            if crossed := {side: end for side, end in ends.items() if _any_beyond({side: end}, bad)}:
                conditions[fact] = crossed
        elif (suspects := set(bad) - set(good)) and (MENTIONS in fact or _recur(ever)):
            conditions[fact] = sorted(set(ever) - suspects, key=str)
    return conditions


def within_policy(path: Conditions, passed: Sequence[Facts], policy: str) -> Conditions:
    """Ends a range early where the policy has a number between its end and the last case that passed.

    The end is where the agent changes its action, and it may have misread that limit.
    """
    limits = [float(number.replace(",", "")) for number in _NUMBER.findall(policy)]
    narrower = dict(path)
    for fact, test in path.items():
        if isinstance(test, dict) and (good := _numbers([facts.get(fact) for facts in passed])):
            inside = [limit for limit in limits if _passes(test, limit)]
            ends = {
                "min": max((it for it in inside if it <= min(good)), default=test.get("min")),
                "max": min((it for it in inside if it >= max(good)), default=test.get("max")),
            }
            narrower[fact] = {side: ends[side] for side in test}
    return narrower


def both(first: Conditions, then: Conditions) -> Conditions:
    """`then` was found among steps that meet `first`, so where they overlap it is the narrower."""
    ranges = [it for it in then if isinstance(first.get(it), dict) and isinstance(then[it], dict)]
    return first | then | {fact: first[fact] | then[fact] for fact in ranges}


def around(
    examples: Sequence[Facts], path: Conditions, others: Sequence[Facts], anywhere: Sequence[Facts] = ()
) -> tuple[Conditions, Conditions]:
    """Conditions that all the examples meet, and those among them that keep `others` out.

    A value that no example has is no match, as nothing says that the decision is right there. A range
    ends at the last example on a side where the path or one of the others bounds it, and is wider elsewhere.
    Few examples may miss a limit, so none goes past the steps that made the decision `anywhere`, on a
    side where another step lies beyond them, or on any side while the steps are few.
    """
    few = len(examples) + len(others) < _FEW_STEPS
    known = {fact for facts in (*examples, *others) for fact in facts if MENTIONS not in fact}
    conditions: Conditions = {}
    for fact in [*path, *sorted(known - path.keys())]:
        values = [facts.get(fact) for facts in examples]
        beyond = [facts.get(fact) for facts in others if hold(path, facts)]
        ever = [facts.get(fact) for facts in (*examples, *anywhere)]
        if numbers := _numbers(values):
            seen = [value for value in ever if isinstance(value, float)]
            ends = {"min": min(seen), "max": max(seen)}
            refused = [facts.get(fact) for facts in others]
            conditions[fact] = found = _range(numbers, path.get(fact, {}), beyond)
            for side, inner in (("min", max), ("max", min)):
                if few or _any_beyond({side: ends[side]}, refused):
                    found[side] = inner(found[side], ends[side])
        elif fact in path or fact.startswith(CALLS) or _recur(values):
            conditions[fact] = sorted(set(values), key=str)
        elif _recur(ever) or (few and 2 * len(set(ever)) <= len(examples)):
            conditions[fact] = sorted(set(ever), key=str)
    parting = {fact: conditions[fact] for fact in path}
    while left := [facts for facts in others if hold(parting, facts) and not hold(conditions, facts)]:
        fact = max(conditions, key=lambda it: sum(not _passes(conditions[it], each.get(it)) for each in left))
        parting[fact] = conditions[fact]
    return conditions, {fact: _bounding(test, fact, others) for fact, test in parting.items()}


class _Split(NamedTuple):
    fact: str
    test: Any
    hits: int  # among the cases that pass the test
    size: int
    ways: int  # in which the fact could have been split


def _best_split(target: Facts, cases: Sequence[tuple[Facts, bool]]) -> _Split | None:
    hits, size = sum(hit for _, hit in cases), len(cases)
    possible = list(_all_splits(target, cases))
    # Words come second, and are so many that they must not raise the bar for a tool's fields.
    for words in (False, True):
        splits = [each for each in possible if (MENTIONS in each.fact) == words]
        if best := max(splits, key=partial(_strength, hits, size), default=None):
            tried = best.ways * len({split.fact for split in splits})
            if 2 * split_chance(best.hits, best.size, hits, size) * tried <= _SIGNIFICANCE:
                return best
    return None


def _strength(hits: int, size: int, split: _Split) -> float:
    fit = _likelihood(split.hits, split.size) + _likelihood(hits - split.hits, size - split.size)
    return fit - math.log(split.ways)


def _all_splits(target: Facts, cases: Sequence[tuple[Facts, bool]]) -> Iterator[_Split]:
    by_fact: dict[str, list[tuple[Value, bool]]] = defaultdict(list)
    for facts, hit in cases:
        for fact, value in facts.items():
            by_fact[fact].append((value, hit))
    hits = sum(hit for _, hit in cases)
    for fact in sorted(by_fact):
        yield from _splits(fact, target.get(fact), by_fact[fact], hits, len(cases))


def _splits(fact: str, own: Value, seen: list[tuple[Value, bool]], hits: int, size: int) -> Iterator[_Split]:
    """Each cut of the fact's values, in their order or by their share of hits, as the target's side of it."""
    sizes, made = Counter(value for value, _ in seen), Counter(value for value, hit in seen if hit)
    if absent := size - len(seen):
        sizes[None], made[None] = absent, hits - made.total()
    values: list[Any] = list(sizes)
    if numeric := isinstance(own, float) and None not in sizes and bool(_numbers(values)):
        values.sort()
    elif any(isinstance(value, float) for value in values):
        if isinstance(own, float):  # first part those that have a number from those that do not
            having = [value for value in values if isinstance(value, float)]
            yield _Split(fact, {}, sum(made[it] for it in having), sum(sizes[it] for it in having), 1)
        elif own in sizes:
            yield _Split(fact, [own], made[own], sizes[own], 1)
        return
    elif own not in sizes or len(values) > min(_MAX_VALUES, size // 2):
        return
    else:
        values.sort(key=lambda value: (made[value] / sizes[value], str(value)))
    low_hits = low_size = 0
    for at, value in enumerate(values[:-1], 1):
        low_hits, low_size = low_hits + made[value], low_size + sizes[value]
        ways = len(values) - 1 if numeric else math.comb(len(values), at)
        if own <= value if numeric else own in values[:at]:
            yield _Split(fact, {"max": value} if numeric else values[:at], low_hits, low_size, ways)
        else:
            test = {"min": values[at]} if numeric else values[at:]
            yield _Split(fact, test, hits - low_hits, size - low_size, ways)


def _likelihood(hits: int, size: int) -> float:
    return sum(count * math.log(count / size) for count in (hits, size - hits) if count)


def _numbers(values: Sequence[Value]) -> list[float]:
    """The values, if all are numbers."""
    numbers = [value for value in values if isinstance(value, float)]
    return numbers if len(numbers) == len(values) else []


def _recur(values: Sequence[Value]) -> bool:
    """By Good and Turing, the share of values seen once is the chance that the next is new."""
    once = sum(count == 1 for count in Counter(values).values())
    return once <= _UNSEEN * len(values) and not any(isinstance(value, float) for value in values)


def _range(numbers: list[float], path: Any, others: list[Value]) -> Json:
    low, high = min(numbers), max(numbers)
    slack, beyond = (high - low) / 2, [value for value in others if isinstance(value, float)]
    # A negative amount is another kind of case, however near.
    lowest = low - slack if low < 0 else max(low - slack, 0.0)
    return {
        "min": low if "min" in path or any(value < low for value in beyond) else lowest,
        "max": high if "max" in path or any(value > high for value in beyond) else high + slack,
    }


def _bounding(test: Any, fact: str, others: Sequence[Facts]) -> Any:
    """A range without a side beyond which nothing lies, since that would only mislead a reader."""
    if not isinstance(test, dict):
        return test
    values = [facts.get(fact) for facts in others]
    sides = {side: end for side, end in test.items() if _any_beyond({side: end}, values)}
    return sides or test


def _any_beyond(test: Json, values: list[Value]) -> bool:
    return any(isinstance(value, float) and not _passes(test, value) for value in values)


def _passes(test: Any, value: Value) -> bool:
    if isinstance(test, dict):
        return isinstance(value, float) and test.get("min", -math.inf) <= value <= test.get("max", math.inf)
    return value in test


def _phrase(fact: str, test: Any) -> str:
    if MENTIONS in fact:
        source, _, word = fact.rpartition(MENTIONS)
        return f'{source} {"mentions" if True in test else "does not mention"} "{word}"'
    if isinstance(test, dict):
        ends = (("min", "at least"), ("max", "at most"))
        return f"{fact} is " + " and ".join(f"{words} {test[end]:.10g}" for end, words in ends if end in test)
    if fact == ANSWER and "yes" in test and "no" not in test:
        return "the user has agreed"
    if fact.startswith(CALLS):
        return f"the number of {fact} is " + " or ".join(str(value or 0) for value in test)
    return f"{fact} is " + " or ".join("absent" if value is None else show(value) for value in test)
