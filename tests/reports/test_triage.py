import pytest

from surefoot.reports import build_report, triage
from surefoot.reports.repeats import category_of
from tests.reports.runs import acted, call, codes, run, runs, saved, step


def test_a_category_needs_two_runs():
    pairs = [False, False], [True, False], [True, True]
    assert list(map(category_of, pairs)) == ["always_fail", "flaky", "always_pass"]
    assert category_of([False]) is category_of([True]) is None


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ([2], "same"),
        ([1, 1], "scattered"),
        ([2, 2], "two_readings"),
        ([4, 1], "scattered"),
        ([5, 4, 1], "two_readings"),
        ([2, 2, 1, 1, 1], "scattered"),
        ([1], "unknown"),
    ],
)
def test_patterns(sizes, expected):
    assert triage.pattern_of(sizes) == expected


def only_task(store, marks, answers):
    store.save([run("a", mark, answer=answer) for mark, answer in zip(marks, answers, strict=True)])
    (task,) = build_report(store).tasks
    return task


@pytest.mark.parametrize(
    ("marks", "answers", "pattern", "advice"),
    [
        ("FF", ["Refund", " refund."], "same", "answer key"),
        ("FF", ['{"a": 1, "b": 2}', '{"b":2.0,"a":1}'], "same", "answer key"),
        ("FF", ["", ""], "same", "answer key"),
        ("FF", ["100", "1000"], "scattered", "record trajectories"),
        ("FFFF", ["a", "b", "b", "a"], "two_readings", "ambiguous"),
        ("PFFP", ["a", "b", "b", "a"], "two_readings", "ambiguous"),
        ("PF", ["a", "a"], "same", "grader"),
        ("PE", ["a", None], "scattered", "crash"),
        ("FEE", [None] * 3, "scattered", "unstable step"),
        ("FF", [None, None], "unknown", "Record"),
    ],
)
def test_each_pattern_has_its_advice(store, marks, answers, pattern, advice):
    task = only_task(store, marks, answers)
    assert task.pattern == pattern
    assert advice in task.advice


@pytest.mark.parametrize(
    ("errors", "pattern"),
    [
        (["Timeout after 30.1s (req_ab12)", "Timeout after 29.8s (req_cd34)"], "same"),
        (["HTTP 429.", "HTTP 500."], "scattered"),
        (["KeyError: 'name'", "KeyError: 'date'"], "scattered"),
    ],
)
def test_errors_are_compared_without_their_ids(store, errors, pattern):
    store.save([run("a", "E", error=error) for error in errors])
    assert build_report(store).tasks[0].pattern == pattern


def test_the_last_reply_stands_in_for_an_answer(store):
    def call(call_id, arguments):
        function = {"name": "refund", "arguments": arguments}
        return {
            "role": "assistant",
            "tool_calls": [{"id": call_id, "type": "function", "function": function}],
        }

    made = runs(["FF"])
    last = [call("x", '{"id": 7, "full": true}'), call("y", '{"full":true,"id":7}')]
    store.save(made + [step(each, each.id) for each in made] + list(map(step, made, last)))
    (task,) = build_report(store).tasks
    assert (task.pattern, task.endings[0].runs) == ("same", 2)
    assert task.endings[0].text.startswith("refund")


def test_categories_and_their_order(store):
    store.save(runs(["PP", "PPPF", "PF", "FF", "F", "F?"], answer="x") + runs(["FF"], prefix="u"))
    report = build_report(store)
    arm = report.arms["control"]
    assert arm.triage == {"always_pass": 1, "flaky": 2, "always_fail": 2}
    assert arm.failing == {"same_way": 1, "different_ways": 0, "unknown": 1}
    assert [task.task for task in report.tasks] == ["t2", "t1", "t3", "u0"]


def test_prose_is_said_to_be_compared_by_wording(store):
    saved(
        store,
        [acted("a", "F", "I have cancelled your flight."), acted("a", "F", "Your flight is now cancelled.")],
    )
    assert "if only in wording" in build_report(store).tasks[0].advice
    assert "prose_endings" in codes(build_report(store).notes)


def test_past_the_limit_identical_answers_still_match(store, monkeypatch):
    monkeypatch.setattr(triage, "MAX_PARSED", 2)
    answers = {"a": ["No", "no"], "b": ["Yes", "Yes"], "c": ["No", "Maybe"]}
    store.save([run(task, "F", answer=answer) for task, each in answers.items() for answer in each])
    report = build_report(store)
    assert [task.pattern for task in report.tasks] == ["same", "same", "scattered"]
    assert "many_endings" in codes(report.notes)


def test_runs_that_end_in_talk_are_sorted_by_what_they_changed(store):
    cancel, look = call("cancel", id=1, note="They asked for it."), call("get_booking", id=1)
    same = [
        acted("same", "F", look, cancel, "It is cancelled now."),
        acted("same", "F", cancel, "I have done that."),
    ]
    other = [acted("other", "F", cancel, "I have done that."), acted("other", "F", look, "I have done that.")]
    saved(store, same, other)
    report = build_report(store)
    assert [(task.task, task.pattern) for task in report.tasks] == [("same", "same"), ("other", "scattered")]
    assert "same actions" in report.tasks[0].advice
    assert report.tasks[1].endings[1].text == "(no change)"


def test_failing_tasks_past_the_budget_are_counted(store, monkeypatch):
    monkeypatch.setattr("surefoot.reports.repeats.MAX_TASKS", 1)
    saved(store, [acted(task, "F", call("cancel", id=1)) for task in "aabbcc"])
    (note,) = [note.text for note in build_report(store).notes if note.code == "actions_bounded"]
    assert "read for 1 always failing tasks. The other 2" in note
