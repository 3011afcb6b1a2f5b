import pytest

from surefoot.decisions.comparison import compare
from tests.decisions.labelled import CASES, load

# Rewordings that are still taken for two decisions. A case that starts to pass must leave this list.
FALSE_ALARMS = {
    "service state",
    "summary list",
    "German",
    "lost card",
    "moderation",
    "two paragraphs",
    "explanation of a bug",
}
LABELLED = {name: case for file in sorted(CASES.iterdir()) for name, case in load(file.name).items()}
_KNOWN = pytest.mark.xfail(strict=True, reason="a rewording that the conflict rules take for a change")


@pytest.mark.parametrize("name", [pytest.param(n, marks=[_KNOWN] * (n in FALSE_ALARMS)) for n in LABELLED])
def test_replies_fall_into_their_labelled_groups(name):
    replies, groups = LABELLED[name]
    assert sorted(compare(replies).groups) == groups


@pytest.mark.parametrize("name", LABELLED)
def test_no_flip_is_missed_in_either_order(name):
    replies, groups = LABELLED[name]
    last = len(replies) - 1
    backwards = sorted(sorted(last - index for index in group) for group in compare(replies[::-1]).groups)
    assert all(any(set(found) <= set(group) for group in groups) for found in backwards)
    assert len(backwards) == len(compare(replies).groups)


def test_no_case_hides_another_of_the_same_name():
    assert len(LABELLED) == sum(len(load(file.name)) for file in CASES.iterdir())
