"""Checks an outcome as a caller reports it: in Python, over HTTP, or from a grader."""

import math
import numbers
from collections.abc import Callable, Mapping
from contextlib import suppress

from surefoot.errors import InputError
from surefoot.records import Outcome
from surefoot.text import shorten


def checked_outcome(passed: object, score: object, note: object, metrics: object) -> Outcome:
    # Truthiness would count the string "false" as a pass.
    if not _is_verdict(passed):
        raise InputError(f"`passed` must be True or False, not {shorten(repr(passed), 60)}.")
    if not isinstance(metrics, Mapping | None):
        raise InputError(
            f"An outcome's metrics must map names to numbers, not be a {type(metrics).__name__}."
        )
    return Outcome(
        passed=bool(passed),
        score=None if score is None else _number("score", score),
        note=None if note is None else str(note),
        metrics={str(name): _number(f"metric {name!r}", value) for name, value in (metrics or {}).items()},
    )


def usable_outcome(
    passed: object, score: object, note: object, metrics: object, on_unusable: Callable[[str], object]
) -> Outcome | None:
    """For a caller that must not fail: leaves out each part that is refused. None if that is the verdict."""

    def usable(passed: object = True, score: object = None, metrics: object = None) -> bool:
        try:
            checked_outcome(passed, score, None, metrics)
        except InputError as error:
            on_unusable(str(error))
            return False
        return True

    if not usable(passed):
        return None
    if isinstance(metrics, Mapping):
        metrics = {name: value for name, value in metrics.items() if usable(metrics={name: value})}
    return checked_outcome(
        passed, score if usable(score=score) else None, note, metrics if usable(metrics=metrics) else None
    )


def _is_verdict(value: object) -> bool:
    with suppress(ValueError, TypeError):  # an array, or pandas' NA, is neither equal nor unequal
        return value in (True, False)
    return False


def _number(what: str, value: object) -> float:
    with suppress(OverflowError):  # an integer too large for a float
        if isinstance(value, numbers.Real) and math.isfinite(value):
            return float(value)
    raise InputError(f"An outcome's {what} must be a finite number, not {shorten(repr(value), 60)}.")
