import pytest

from surefoot import InputError


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"passed": "false"}, "passed"),
        ({"passed": True, "score": float("nan")}, "score"),
        ({"passed": True, "score": 10**400}, "score"),
        ({"passed": True, "metrics": {"turns": "3"}}, "metric 'turns'"),
        ({"passed": True, "metrics": [3]}, "metrics"),
    ],
)
def test_a_bad_outcome_is_refused_by_name(sf, recorded, given, named):
    with sf.run(task="t") as run, pytest.raises(InputError, match=named):
        run.outcome(**given)
    assert [each.run.outcome for each in recorded(sf)] == [None]
