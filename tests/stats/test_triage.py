import pytest

from surefoot.stats.triage import pattern, pile


def test_piles_need_two_runs():
    assert [pile(passes, 2) for passes in range(3)] == ["always_fail", "flaky", "always_pass"]
    assert pile(0, 1) is pile(1, 1) is None


@pytest.mark.parametrize(
    ("endings", "expected"),
    [
        ("aa", "same"),
        ("ab", "scattered"),
        ("aabb", "two_readings"),
        ("aaaab", "scattered"),
        ("aaaaabbbbc", "two_readings"),
        ("aabbcde", "scattered"),
        (["a", None], "unknown"),
    ],
)
def test_patterns(endings, expected):
    assert pattern(endings) == expected
