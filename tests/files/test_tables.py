import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surefoot.errors import InputError
from surefoot.files import open_source, read_table
from tests.formats.logs import write


def read(text):
    with open_source(write("table", text)) as source:
        rows = read_table(source, ["task", "passed"], verdict="passed")
        return [(row.name("task"), row.verdict("passed"), row.number("cost", unit="money")) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        "task,passed,cost\na,true,1234.5\nb,false,0.25\n",
        "task\tpassed\tcost\na\t1\t1234.5\nb\t0\t.25",
        "task;passed;cost\na;YES;1.234,5\nb;No;0,25\n",
        "sep=:\ntask:passed:cost\na:Pass:1 234,5\nb:FAIL:25e-2\n",
        ' Cost , TASK ,Passed,,\n"$1,234.50", a ,1.0,,\n0.25 USD,b,0.0,,\n,,,,\n',
        "Results, week 3\nExported;today\n\ntask,passed,cost\n\na,true,1234.5\n  \nb,false,0.25\n",
        "task,passed,cost\na,true,1234.5\nb,false,0.25\nTotal,1,1234.75\n",
        "task,passed,cost\na,true,1234.5\nb,false,0.25\nTotal:,,1234.75\nAverage,50%,617\n",
        "task,passed,cost\na,true,1234.5\n\ufefftask,passed,cost\n# the second day\nb,false,0.25\n",
        "task,passed,cost\na,true,1234.5\nb,false,0.25\n,,\nExported on Monday,,\n",
        'task\tpassed\tcost\tanswer\na\t1\t1234.5\t"Yes" it said\nb\t0\t0.25\n',
        '{"Task": "a", "passed": 1, "cost": "1,234.5"}\n{"task": "b", "passed": "no", "cost": 0.25}\n',
        '{"rows": [{"task":"a", "passed":true, "cost":1234.5}, {"task":"b", "passed":0, "cost":0.25}]}',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(text):
    assert read(text) == [("a", True, 1234.5), ("b", False, 0.25)]


@pytest.mark.parametrize("task", ["total", "sum", "Average"])
@pytest.mark.parametrize("passed", ["true", "no"])
def test_a_task_may_be_called_total(task, passed):
    assert [row[0] for row in read(f"task,passed\n{task},1\na,1\n{task},{passed}\n")] == [task, "a", task]


def test_leaving_out_a_row_of_totals_is_said():
    with open_source(write("t.csv", "task,passed\na,1\nTotal,1\n")) as source:
        assert len(list(read_table(source, ["task", "passed"], verdict="passed"))) == 1
    assert source.notes == ["t.csv, line 3: left out as a row of totals: 'Total'."]


@pytest.mark.parametrize(
    ("text", "cost"),
    [
        ("task,passed,cost\na,1,1.234\n", 1.234),
        ("task;passed;cost\na;1;1.234\nb;1;0,5\n", 1234),
        ("task;passed;cost\na;1;1.234\nb;1;0.5\n", 1.234),
        ("task;passed;cost;seconds\na;1;1,234;2,5\n", 1.234),
        ('task,passed,cost\na,1,"1,234"\nb,1,0.5\n', 1234),
        ("task;passed;cost\na;1;0,125\n", 0.125),
    ],
)
def test_other_numbers_settle_an_ambiguous_one(text, cost):
    assert read(text)[0][2] == cost


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('task,passed,cost\n1.5,1,"1,234"\n', "line 2: 'cost' is '1,234'.*decimals or thousands"),
        ("task;passed;cost\na;1;1.234\n", "decimals or thousands"),
        ("task,passed,cost\na,1,0,25\n", "line 2: the row has 4 cells under 3 columns"),
        ('task,passed\n"a\nb",1\nc,maybe\n', "line 4: 'passed' is 'maybe'"),
        ('task,passed\na,1\n"b,1\nc,1\n', "line 3: a quote"),
        ("task,passed\na,1\nExported on Monday\n", "line 3: the row ends before its 'passed'"),
        ("task,passed,Passed\na,1,0\n", "two columns are called 'passed'"),
        ("name,passed\na,1\n", "no column 'task'. It has: name, passed"),
        ("task,passed,cost\na,1,-2\n", "negative"),
        ("task,passed,cost\na,1,1e999\n", "finite"),
        ("task,passed\na,0.5\n", "write true or false"),
        ('{"task": "a"}\n{"task": "b"}\n', "no column 'passed'"),
        ("\n\n", "is empty"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize("blank", ["", " ", "n/a", "NaN", "null"])
def test_a_blank_outcome_is_ungraded(blank):
    assert read(f"task,passed\n007,{blank}\n") == [("007", None, None)]


@pytest.mark.parametrize(
    ("cell", "seconds"), [("1.5 s", 1.5), ("250ms", 0.25), ("2 min", 120), ("0:01:30", 90)]
)
def test_times_may_carry_their_unit(cell, seconds):
    with open_source(write("t.csv", f"task,seconds\na,{cell}\n")) as source:
        assert [row.number("seconds", unit="seconds") for row in read_table(source, ["task"])] == [seconds]


@given(
    st.lists(st.tuples(st.text('ab ,;"\t\né', max_size=8), st.booleans()), min_size=1, max_size=5),
    st.sampled_from(",;\t"),
)
def test_whatever_a_csv_writer_quotes_comes_back(rows, separator):
    text = io.StringIO()
    named = [(f"x{name}x", passed) for name, passed in rows]
    csv.writer(text, delimiter=separator).writerows([("task", "passed"), *named])
    assert read(text.getvalue()) == [(*row, None) for row in named]
