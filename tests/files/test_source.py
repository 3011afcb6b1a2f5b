import codecs
import gzip
import zipfile

import pytest

from surefoot.errors import InputError
from surefoot.files import open_source
from tests.formats.logs import write

TEXT = "task,answer\na,Café – 5 €\n"


def text_of(content):
    with open_source(write("file", content)) as source:
        return source.read()


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_is_the_same_however_it_was_saved(encoding, line_end):
    assert text_of(TEXT.replace("\n", line_end).encode(encoding)) == TEXT


def test_windows_text_is_noticed_far_into_a_file():
    with open_source(write("file", b"a\n" * 300_000 + "Café".encode("cp1252"))) as source:
        assert source.read().endswith("Café")
        assert "Windows-1252" in source.notes[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("é\nè\n".encode() + b"\xe2\x82\n", "line 3: it holds bytes that are not UTF-8"),
        ("задача,ответ\n".encode("cp1251"), "neither UTF-8, UTF-16 nor Windows-1252"),
        (codecs.BOM_UTF16_LE + b"a\0b", "cut short"),
        (gzip.compress(b"task"), "gzip"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "spreadsheet"),
        (b"\0\0\0\x18ftypmp42" + bytes(range(200)), "not a text file"),
        (b"PK\3\4 and no more", "damaged"),
    ],
)
def test_what_is_not_readable_text_is_refused_with_its_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        text_of(content)


def test_a_workbook_is_told_how_to_be_saved():
    with zipfile.ZipFile("book.xlsx", "w") as book:
        book.writestr("xl/workbook.xml", "<workbook/>")
    with pytest.raises(InputError, match="Save its sheet as CSV"), open_source("book.xlsx") as source:
        source.read()


@pytest.mark.parametrize(("path", "cause"), [("absent.csv", "No such file"), (".", "directory")])
def test_an_unreadable_path_is_named(path, cause):
    with pytest.raises(InputError, match=cause), open_source(path):
        pass


def test_a_line_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("surefoot.files.source.MAX_RECORD", 10)
    with (
        open_source(write("file", "short\n" + "x" * 11)) as source,
        pytest.raises(InputError, match="line 2"),
    ):
        list(source.lines())
