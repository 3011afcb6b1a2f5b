"""Intervals for a sample of fixed size. Each value is one task's, and tasks lie along the last axis."""

from typing import NamedTuple

import numpy as np

from surefoot.stats.estimators import Floats

ALPHA = 0.05


class Bounds(NamedTuple):
    low: Floats
    high: Floats


def rate_bounds(values: Floats, alpha: float = ALPHA) -> Bounds:
    """For the mean of values between 0 and 1. On zeros and ones this is Clopper and Pearson's interval.

    Each bound is a quantile of the mean under flat Dirichlet weights, with one more task at that end of
    the scale (Gaffke's bound, arXiv:1905.06208). A beta with the same two moments stands in for sampling.
    """
    return Bounds(_lower_rate(values, alpha / 2), 1 - _lower_rate(1 - values, alpha / 2))


def _lower_rate(values: Floats, tail: float) -> Floats:
    from scipy.special import betaincinv

    size = values.shape[-1] + 1
    mean = values.sum(axis=-1) / size
    variance = ((values**2).sum(axis=-1) / size - mean**2) / (size + 1)
    with np.errstate(all="ignore"):
        weight = mean * (1 - mean) / variance - 1
        return np.where(variance > 0, betaincinv(mean * weight, (1 - mean) * weight, tail), 0.0)


def paired_bounds(differences: Floats, alpha: float = ALPHA) -> Bounds:
    """For the mean of differences between -1 and 1.

    The normal interval after adding one task at +1 and one at -1 (for pass/fail pairs, Bonett and
    Price's). That alone is too short on the side away from zero when few tasks differ, so there the
    wider of it and `rate_bounds` is taken, which changes no verdict.
    """
    from scipy.special import ndtri

    size = differences.shape[-1] + 2
    total = differences.sum(axis=-1).round(9)
    margin = ndtri(1 - alpha / 2) * np.sqrt(padded_variance(differences) / size)
    low, high = total / size - margin, total / size + margin
    wide = rate_bounds((differences + 1) / 2, alpha)
    return Bounds(
        np.where(total <= 0, np.minimum(low, 2 * wide.low - 1), low).clip(-1, 1),
        np.where(total >= 0, np.maximum(high, 2 * wide.high - 1), high).clip(-1, 1),
    )


def padded_variance(differences: Floats) -> Floats:
    """The sample variance with one more task at +1 and one at -1, so that it is never zero."""
    size = differences.shape[-1] + 2
    squares = (differences**2).sum(axis=-1) + 2 - differences.sum(axis=-1) ** 2 / size
    return np.asarray(squares / (size - 1))


def unpaired_bounds(baseline: Floats, candidate: Floats, alpha: float = ALPHA) -> Bounds:
    """For the difference of two rates, from each one's own interval (Newcombe's square-and-add)."""
    before, after = baseline.mean(axis=-1), candidate.mean(axis=-1)
    old, new = rate_bounds(baseline, alpha), rate_bounds(candidate, alpha)
    return Bounds(
        after - before - np.hypot(after - new.low, old.high - before),
        after - before + np.hypot(new.high - after, before - old.low),
    )


def amount_bounds(baseline: Floats, candidate: Floats, *, paired: bool, live: bool = False) -> Bounds:
    """For the difference in mean of something unbounded, such as cost. Needs two tasks in each arm.

    Student's interval, or Welch's when unpaired. With `live` it is stretched to the normal-mixture
    boundary (arXiv:2103.06476), which allows for repeated looks in large samples only.
    """
    from scipy.special import ndtri, stdtrit

    samples = [candidate - baseline] if paired else [baseline, candidate]
    sizes = [sample.shape[-1] for sample in samples]
    with np.errstate(all="ignore"):
        parts = [sample.var(axis=-1, ddof=1) / sample.shape[-1] for sample in samples]
        variance = np.sum(parts, axis=0)
        spread = sum((part / variance) ** 2 / (size - 1) for part, size in zip(parts, sizes, strict=True))
        margin = stdtrit(np.where(variance > 0, 1 / spread, 1), 1 - ALPHA / 2) * np.sqrt(variance)
        if live:
            time = sum(sizes) / 25  # makes the boundary tightest near 200 tasks
            margin *= np.sqrt((1 + 1 / time) * np.log((1 + time) / ALPHA**2)) / ndtri(1 - ALPHA / 2)
        difference = candidate.mean(axis=-1) - baseline.mean(axis=-1)
        return Bounds(difference - margin, difference + margin)
