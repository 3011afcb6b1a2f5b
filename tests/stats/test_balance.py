import pytest

from surefoot.stats.balance import misfits_share, shares_differ


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ((100, 100, 60, 100), True),
        ((200, 10_000, 400, 10_000), True),
        ((9, 10, 8, 10), False),  # chance
        ((100_000, 100_000, 99_500, 100_000), False),  # real, and too small to matter
        ((0, 0, 5, 5), False),
        ((0, 5, 0, 5), False),
    ],
)
def test_shares_differ(counts, expected):
    assert shares_differ(*counts) is expected


@pytest.mark.parametrize(
    ("drawn", "chances", "expected"),
    [
        (530, [0.5] * 1000, False),
        (420, [0.5] * 1000, True),
        (300, [0.1] * 500 + [0.5] * 500, False),
        (1, [0.01] * 5, False),
    ],
)
def test_misfits_share(drawn, chances, expected):
    assert misfits_share(drawn, chances) is expected
