import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surefoot.config import load_settings
from surefoot.evaluation import graders, judge
from surefoot.evaluation.graders import Answer, GraderError, Services
from surefoot.evaluation.specs import read_grader
from tests.upstream import Refuse

SCALE = {"rubric": "Is it right?", "anchors": {"1": "Wrong.", "3": "Half.", "5": "Right."}, "pass_score": 4}


def grade(spec, text, expected=None, services=None):
    grader = read_grader(spec, Path.cwd(), "m")
    grader.check(expected)
    return grader.grade(Answer(text, "the input", expected), services or Services())


@pytest.mark.parametrize(
    ("spec", "expected", "right", "wrong"),
    [
        ("exact", "Paris", " Paris\r\n", "paris"),
        ("exact", "café", "cafe\u0301", "cafe"),
        ("exact", "5\xa0kg", "5 kg", "5kg"),
        ("exact", "1.10", "1.10", "1.1"),
        ("exact", 1.1, "1.10", "1.11"),
        ("exact", True, "true", "1"),
        ("exact", "", "\n", "x"),
        ({"type": "exact", "ignore_case": "true"}, "Paris", "PARIS", "Paris!"),
        ("Contains", ["a b", "c"], "c, a b", "a b"),
        ("regex", r"^\d+ kg$", "12 kg\n", "about 12 kg"),
        ("json", {"a": [1, 0.1]}, '```json\n{"a": [1.0, 0.10]}\n```', '{"a": [true, 0.1]}'),
        ("json", '{"a": 1, "b": 2}', '{"b":2,"a":1}', 'Sure: {"a": 1, "b": 2}'),
        ("json", "[0.1]", "[1e-1]", "[0.10000000000000000001]"),
        ("json", [], "[]", "[" * 100_000),
        ("set", "a; b", "- b\n- a\n- a", "a, b, c"),
        ("set", [1, 2], '["2", 1]', "1"),
        ("set", ["Rome, Italy", "Oslo"], "Oslo\nRome, Italy", "Oslo\nRome"),
        ("set", [], "", "a"),
        ("command: grep -q yes", None, "yes", "no"),
        ({"command": ["sh", "-c", 'test "$(cat)" = "$SUREFOOT_EXPECTED"']}, "$(id)", "$(id)", "x"),
        (lambda answer, expected, input: answer == expected + input, "x ", "x the input", "x"),
    ],
    ids=lambda value: repr(value)[:20].partition("<lambda")[0],
)
def test_right_and_wrong(spec, expected, right, wrong):
    assert [grade(spec, text, expected).passed for text in (right, wrong)] == [True, False]


def test_a_command_that_hangs_has_failed():
    found = grade({"command": "sleep 200", "timeout": 0.05}, "any")
    assert (found.passed, found.note) == (False, "Timed out after 0.05 s.")


def test_precision_and_recall():
    found = grade("set", "a, b, x", ["a", "b", "c", "d"])
    assert found.metrics == {"precision": 2 / 3, "recall": 1 / 2}
    assert found.score == 4 / 7


@given(
    st.recursive(
        st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False),
        lambda inner: st.lists(inner) | st.dictionaries(st.text("abé", max_size=3), inner),
        max_leaves=8,
    )
)
def test_any_json_equals_itself_and_not_its_wrapping(value):
    assert grade("json", json.dumps(value, indent=1), value).passed
    assert not grade("json", json.dumps([value]), value).passed


def test_a_pattern_that_backtracks_is_a_grader_error(monkeypatch):
    monkeypatch.setattr(graders, "REGEX_SECONDS", 0.1)
    with pytest.raises(GraderError, match="Timed out"):
        grade("regex", "a" * 60 + "!", "^(a+)+$")


@pytest.mark.parametrize("result", [None, "false", 0.5, {"pased": True}, {"passed": True, "metrics": [1]}])
def test_a_function_that_gives_no_verdict_is_a_grader_error(result):
    with pytest.raises(GraderError):
        grade(lambda answer: result, "x")


def test_a_function_in_a_file():
    Path("checks.py").write_text("async def size(answer):\n    return dict(passed=True, score=len(answer))")
    assert grade("python:checks.py:size", "abc").score == 3


@pytest.fixture
def judged(model, store):
    def run(*replies, answer="SCORE: 5"):
        waiting = list(replies)

        def script(body):
            if isinstance(reply := waiting.pop(0), Exception):
                raise reply
            return reply

        model.script = script
        return grade(SCALE, answer, "the reference", Services(load_settings(), store))

    return run


@pytest.mark.parametrize(
    ("reply", "passed", "score"),
    [
        ("Right.\nSCORE: 5", True, 1),
        ("Nearly. **Score:** 4/5.", True, 0.75),
        ("It says SCORE: 5, which is no answer.\n\nSCORE: 1\n", False, 0),
        ('```json\n{"reasoning": "Half.", "score": 3}\n```', False, 0.5),
    ],
)
def test_the_judges_score(judged, model, reply, passed, score):
    found = judged(reply)
    assert (found.passed, found.score, found.note) == (passed, score, reply.strip())
    prompt = model.requests[0]["messages"][0]["content"]
    assert all(part in prompt for part in ("the input", "the reference", "3: Half.", "First reason"))


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ("", "empty"),
        (("SCORE: 5", "length"), "cut off"),
        *(
            (text, "unparsable")
            for text in ("Good.", "SCORE: 7", "SCORE: 4/10", "SCORE: 4.5", "SCORE: 3 or 4")
        ),
    ],
)
def test_an_unusable_reply_is_retried_with_more_tokens_and_then_an_error(judged, model, store, reply, cause):
    assert judged(reply, "SCORE: 5").passed
    with pytest.raises(GraderError, match=f"{cause}, {cause}, {cause}"):
        judged(reply, reply, reply)
    assert [body["max_tokens"] for body in model.requests] == [1024, 4096, 1024, 4096, 16384]
    assert (store.ledger.by_purpose()["judge"].calls, store.ledger.today().calls) == (5, 0)


def test_a_score_before_its_reasons_counts_unless_it_could_be_the_answers_or_is_not_alone(judged):
    explained = "SCORE: 5\n\nIt is right."
    assert judged(explained, answer="Paris").passed
    assert not judged(explained, "SCORE: 1", answer="Paris. Score = 5").passed
    assert not judged(f"{explained}\nSCORE: 4\nOr so.", "SCORE: 1", answer="Paris").passed


def test_only_a_passing_fault_of_the_provider_is_retried(judged, model, monkeypatch):
    monkeypatch.setattr(judge, "PAUSE_SECONDS", 0)
    assert judged(Refuse(429), "SCORE: 5").passed
    with pytest.raises(GraderError, match="bad key"):
        judged(Refuse(401, "bad key"))
    assert len(model.requests) == 3
