import json
import sys
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from surefoot.errors import InputError
from surefoot.files import json_records, open_source
from surefoot.files.json_records import MAX_DEPTH
from tests.formats.logs import write

MODULE = sys.modules[json_records.__module__]
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.text(max_size=3), inner, max_size=4),
    max_leaves=12,
)


def read(text, name="file.json"):
    with open_source(write(name, text)) as source:
        return list(json_records(source))


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ('{"a": 1}\n\n{"a": 2}\n', [1, 3]),
        ('\ufeff{"a": 1}\r\n\ufeff{"a": 2}', [1, 2]),
        ('[{"a": 1}, {"a": 2}]', [1, 1]),
        ('[\n{"a": 1},\n\n{"a": 2}\n]', [2, 4]),
        ('[{"a": 1},\n{"a": 2}]', [1, 2]),
        ('{\n "a": 1\n}\n{\n "a": 2\n}', [1, 4]),
    ],
)
@pytest.mark.parametrize("name", ["file.json", "file.jsonl", "file"])
def test_records_come_with_their_lines_whatever_the_layout_and_name(text, lines, name):
    records = read(text, name)
    if records[0].value == [{"a": 1}, {"a": 2}]:  # a line of JSON Lines may itself be a list
        assert name == "file.jsonl"
    else:
        assert [(record.line, record.value) for record in records] == [
            (lines[0], {"a": 1}),
            (lines[1], {"a": 2}),
        ]


def test_items_of_a_wrapper_know_their_lines():
    [record] = read('{"info": {},\n "runs": [\n  1,\n  2]}')
    assert [(item.line, item.value) for item in record.items("runs")] == [(3, 1), (4, 2)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"a": 1,}', "comma before"),
        ("{'a': 1}", "straight double quotes"),
        ('{"a": True}', "true, false and null"),
        ('{"a": "unfini', "stops short"),
        ("// note", "no comments"),
        ("[" * 100_000, "nested"),
        ("[" * (MAX_DEPTH + 1) + "]" * (MAX_DEPTH + 1), "nested"),
        ("9" * 5000, "digits"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_line_spoils_only_itself(line, cause):
    first, bad, last = read(f'{{"a": 1}}\n{line}\n{{"a": 3}}\n', "file.jsonl")
    assert (first.get(), last.get()) == ({"a": 1}, {"a": 3})
    with pytest.raises(InputError, match=f"file.jsonl, line 2: .*{cause}"):
        bad.get()


def test_a_bad_first_line_does_not_hide_json_lines():
    assert [record.value for record in read('{"a": \n{"a": 2}\n{"a": 3}\n', "log")] == [
        None,
        {"a": 2},
        {"a": 3},
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[\n{"a": 1},\n{"a":\n x}\n]', "line 4"),
        ('[\n{"a": 1}\n{"a": 2}]', "line 3"),
        ('[\n{"a": 1},', "stops short"),
    ],
)
def test_a_broken_document_names_the_line(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_long_integers_stay_exact():
    assert read('{"id": 123456789012345678901234567890}')[0].value["id"] == 123456789012345678901234567890


@pytest.mark.slow
@given(st.lists(VALUES, max_size=4), st.integers(1, 9))
def test_a_document_reads_the_same_in_blocks_of_any_size(values, block):
    with patch.object(MODULE, "_BLOCK", block), patch.object(MODULE, "_one_a_line", lambda _: False):
        assert [record.get() for record in read(json.dumps(values, indent=1))] == values
        assert read(json.dumps({"runs": values, "n": 1.25e-7}))[0].value == {"runs": values, "n": 1.25e-7}
