from tests.formats.logs import TABLE, imported, load


def test_rows_become_runs(store):
    runs = [each.run for each in imported(store, "results.csv", TABLE)]
    assert [(run.task, run.passed, run.answer, run.cost, run.seconds) for run in runs] == [
        ("a", True, "Café", 0.0125, 1234.5),
        ("a", False, "no", 1.25, 12),
        ("b", None, "42", 0.5, 3),
    ]


def test_the_flag_overrides_the_files_arm(store):
    table = "task,passed,arm\na,1,Guided\na,1,\na,1,v2\n"
    assert load(store, "results.csv", table).arms == ["control", "guided", "v2"]
    assert load(store, "results.csv", arm="old").arms == ["old"]


def test_other_names_are_suggested_and_can_be_mapped(store):
    rows = [{"Case ID": 1, "result": {"stars": stars}, "level": "hard", "success": None} for stars in (5, 2)]
    assert "--task-column case_id --passed-column success" in load(store, "rows.jsonl", rows).error
    columns = {"task": "case id", "passed": "result.stars"}
    assert "--min-score" in load(store, "rows.jsonl", columns=columns).error
    runs = [
        each.run
        for each in imported(store, "rows.jsonl", columns=columns, min_score=4, tag_columns=("level",))
    ]
    assert [(run.task, run.passed, run.tags) for run in runs] == [
        ("1", passed, ("level=hard",)) for passed in (True, False)
    ]


def test_answers_alone_are_enough(store):
    assert [each.run.answer for each in imported(store, "answers.csv", "task,answer\na,7\na,8\n")] == [
        "7",
        "8",
    ]


def test_only_words_under_error_mean_a_crash(store):
    table = "task,passed,error\na,,timeout\nb,0,0.25\nc,1,retried once\nd,0,None\n"
    assert [each.run.error for each in imported(store, "results.csv", table)] == ["timeout", None, None, None]


def test_another_currency_is_pointed_out(store):
    assert "costs in €" in load(store, "results.csv", "task;passed;cost\na;1;0,5 €\n").notes[0]
