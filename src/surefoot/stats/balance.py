"""Signs that two arms are not alike in ways that a fair comparison needs."""

import math
from collections.abc import Sequence


def shares_differ(some: int, of: int, other: int, other_of: int) -> bool:
    """Whether two shares differ by more than chance (at 1%) and by more than a twentieth of the larger."""
    if not of or not other_of:
        return False
    smaller, larger = sorted((some / of, other / other_of))
    pooled = (some + other) / (of + other_of)
    error = math.sqrt(pooled * (1 - pooled) * (1 / of + 1 / other_of))
    return larger - smaller > max(2.576 * error, larger / 20)


def misfits_share(drawn: int, chances: Sequence[float]) -> bool:
    """Whether so many draws with these chances would come up `drawn` times in under 0.1% of experiments."""
    variance = math.fsum(chance * (1 - chance) for chance in chances)
    # A whole run of slack keeps the normal approximation from crying wolf over a rare arm.
    return abs(drawn - math.fsum(chances)) - 1 > 3.291 * math.sqrt(variance)
