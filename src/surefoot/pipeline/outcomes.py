"""Checks an outcome as a caller reports it: in Python, over HTTP, or from a grader."""

import math
import numbers
from collections.abc import Mapping
from contextlib import suppress

from surefoot.errors import InputError
from surefoot.records import Outcome
from surefoot.text import shorten


def checked_outcome(passed: object, score: object, note: object, metrics: object) -> Outcome:
    # Truthiness would count the string "false" as a pass.
    if passed not in (True, False):
        raise InputError(f"`passed` must be True or False, not {passed!r}.")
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


def _number(what: str, value: object) -> float:
    with suppress(OverflowError):  # an integer too large for a float
        if isinstance(value, numbers.Real) and math.isfinite(value):
            return float(value)
    raise InputError(f"An outcome's {what} must be a finite number, not {shorten(repr(value), 60)}.")
