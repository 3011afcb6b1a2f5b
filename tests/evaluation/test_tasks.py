import csv
import json
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from surefoot import InputError
from surefoot.evaluation.cycle import split_tasks
from surefoot.evaluation.tasks import read_tasks


def read(name, text):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_tasks(name)


SAME = {
    "t.jsonl": '{"id": "007", "input": "  Né?\\n{\\"a\\": 1}", "expected": "no",'
    ' "tags": ["a", "b"], "split": "train"}\n'
    '{"id": "total", "input": "2+2", "expected": "1.10"}\n'
    '{"id": 3, "input": "When?", "expected": "2026-03-01"}',
    "t.yaml": '- {id: 007, input: "  Né?\\n{\\"a\\": 1}", expected: no, tags: [a, b], split: Learn}\n'
    "- {id: total, input: 2+2, expected: 1.10}\n- id: 3\n  input: When?  # a comment\n  expected: 2026-03-01",
    "t.csv": "My tasks\r\n\r\nID;Input;Expected;Tags;Split\r\n"
    '007;"  Né?\r\n{""a"": 1}";no;a, b;learn\r\n;;;;\r\n'
    "total;2+2;1.10;;\r\n3;When?;2026-03-01;;\r\n",
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", SAME)
def test_every_format_keeps_the_text_as_written(name, encoding):
    tasks = read(name, SAME[name].encode(encoding)).tasks
    assert [(task.id, task.input, task.expected, task.tags, task.split) for task in tasks] == [
        ("007", '  Né?\n{"a": 1}', "no", ("a", "b"), "learn"),
        ("total", "2+2", "1.10", (), None),
        ("3", "When?", "2026-03-01", (), None),
    ]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text('ab ,;"\n\t{}#:é', min_size=1).filter(str.strip), min_size=1, max_size=4))
def test_any_input_survives_csv_and_json(texts):
    with Path("t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, quoting=csv.QUOTE_ALL).writerows([("id", "input"), *enumerate(texts)])
    lines = "\n".join(json.dumps({"id": n, "input": text}) for n, text in enumerate(texts))
    for found in (read_tasks("t.csv"), read("t.jsonl", lines)):
        assert [task.input for task in found.tasks] == texts


def test_yaml_has_types_only_for_the_json_grader():
    text = """tasks:
- &first {id: a, input: {n: 2}, expected: {ok: true, price: 1.10, code: "7", country: no}, grader: json}
- {<<: *first, id: b, expected: [1.10, 007, no], grader: set}
"""
    first, second = read("t.yml", text).tasks
    assert first.expected == {"ok": True, "price": 1.1, "code": "7", "country": "no"}
    assert (second.input, second.expected) == ('{"n":2}', ["1.10", "007", "no"])


def test_tasks_share_a_grader_only_if_it_is_the_same():
    def rows():
        for n in range(3):
            yield {"id": f"own {n}", "input": "x", "grader": lambda answer, n=n: n}
            yield {"id": f"shared {n}", "input": "x", "grader": {"command": "true"}}

    graders = [task.grader for task in read_tasks(rows()).tasks]
    assert [grader.function("") for grader in graders[::2]] == [0, 1, 2]
    assert len(set(map(id, graders[1::2]))) == 1


def test_what_is_ignored_or_ungraded_is_said():
    notes = read("t.csv", "id,input,expected,owner\na,x,,me\nb,y,z,me\nTotal,2,,\n").notes
    assert ["totals" in notes[0], "owner" in notes[1], "1 task (a) stay ungraded" in notes[2]] == [True] * 3


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"id": "first"}, "also used at t.jsonl, line 1"),
        ({"id": None}, "no id"),
        ({"id": "x" * 1001}, "1 to 1,000 characters"),
        ({"input": " "}, "no input"),
        ({"input": "\ud800"}, "well-formed"),
        ({"expected": [float("nan")], "grader": "json"}, "finite numbers"),
        ({"expcted": 1}, r"Did you mean 'expected'\?$"),
        ({"answer": 1}, "Did you mean 'expected'"),
        ({"expected": [1]}, "json or set grader"),
        ({"grader": "contians", "expected": "x"}, r"Did you mean 'contains'\?$"),
        ({"grader": "exact"}, "needs an expected value"),
        ({"grader": "contains", "expected": ""}, "not empty"),
        ({"grader": "regex", "expected": "("}, "pattern is not valid"),
        ({"grader": "regex: a+"}, "under `expected`"),
        ({"grader": "json", "expected": "{'a': 1}"}, "valid JSON"),
        ({"grader": {"type": "judge", "rubrik": "x"}}, "Did you mean 'rubric'"),
        ({"grader": {"rubric": "x", "model": "m", "pass_score": 0}}, "pass_score must be above 0"),
        ({"grader": "command: a && b"}, "no shell"),
        ({"grader": "command: no-such-program"}, "was not found"),
        ({"grader": {"command": "true", "files": ["../x"], "commit": "a"}}, "not a path inside"),
        ({"grader": "python: nowhere:f"}, "cannot import"),
        ({"grader": 3}, "a name, or a mapping"),
        ({"folder": "nowhere"}, "no folder"),
        ({"repo": "."}, "a `repo` and a `commit`"),
    ],
)
def test_a_bad_task_is_named_by_its_line(fields, message):
    rows = [{"id": "first", "input": "x"}, {"id": "second", "input": "x"} | fields]
    with pytest.raises(InputError, match=f"^t.jsonl, line 2: .*{message}"):
        read("t.jsonl", "\n".join(map(json.dumps, rows)))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("t.yaml", "- id: a\n  input: Where is order #17?", "line 2: YAML would drop"),
        ("t.yaml", "- id: a\n  input: x\n  id: b\n  input: y", "line 3: 'id' is given twice"),
        ("t.yaml", "grader: regex\ntasks: [{id: a, input: x}]", "would apply to no task"),
        ("t.yaml", "- just text", "must be a mapping"),
        ("t.yaml", "```yaml\n- id: a\n```", "code fence"),
        ("t.yaml", "- id:\xa0a\n  input: b", "no-break space"),
        ("t.yaml", "", "holds no task"),
        ("t.csv", "id,input\n", "holds no task"),
        ("t.csv", "id,prompt\na,b", "no column 'input'"),
        ("t.csv", "id,input\na,b,c\nd,\n", "(?s)line 2: .*Put quotes.*line 3: the task has no input"),
    ],
)
def test_a_bad_file(name, text, message):
    with pytest.raises(InputError, match=message):
        read(name, text)


def test_no_input_is_on_both_sides_of_a_split():
    rows = [{"id": n, "input": f"question {n % 6}"} for n in range(12)]
    learn, test = split_tasks(read_tasks(rows).tasks)
    assert len(learn) == len(test) == 6
    assert not {task.input for task in learn} & {task.input for task in test}
    assert split_tasks(read_tasks(rows[::-1]).tasks)[0] == learn[::-1]
    with pytest.raises(InputError, match="same input"):
        split_tasks(read_tasks([rows[0] | {"split": "learn"}, rows[6] | {"split": "test"}]).tasks)
