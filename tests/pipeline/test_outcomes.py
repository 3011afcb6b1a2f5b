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
def test_a_bad_value_is_named_and_never_stored(sf, recorded, caplog, given, named):
    with sf.run(task="t") as run:
        with pytest.raises(InputError, match=named):
            sf.outcome(run.id, **given)
        assert [each.run.outcome for each in recorded(sf)] == [None]
        run.outcome(**given)  # in the agent's path, so it logs instead
    assert named in caplog.text
    [outcome] = (each.run.outcome for each in recorded(sf))
    kept = outcome and (outcome.passed, outcome.score, outcome.metrics)
    assert kept == ((True, None, {}) if given["passed"] is True else None)
