"""Each task's Pass^k and Pass@k, estimated without bias from its runs."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]


def pass_hat(passes: ArrayLike, runs: ArrayLike, k: int) -> Floats:
    """C(c,k)/C(n,k): the chance that k runs all pass (arXiv:2406.12045). Each task needs k runs or more."""
    c, n = np.asarray(passes, dtype=float), np.asarray(runs, dtype=float)
    if np.any(n < k):
        raise ValueError(f"Pass^{k} is undefined for a task with fewer than {k} runs")
    chance = np.ones_like(c)
    for drawn in range(k if c.size else 0):
        chance *= np.maximum(c - drawn, 0) / (n - drawn)
    return chance


def pass_at(passes: ArrayLike, runs: ArrayLike, k: int) -> Floats:
    """The chance that at least one of k runs passes (arXiv:2107.03374)."""
    return 1 - pass_hat(np.subtract(runs, passes), runs, k)
