import codecs
import gzip
import zipfile

import pytest

from surefoot.errors import InputError
from surefoot.files import open_source
from tests.formats.logs import write

TEXT = "task,answer\na,Café – 5 €\n"


def text_of(content, encoding=None):
    with open_source(write("file", content), encoding) as source:
        return source.read()


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_text_is_the_same_however_it_was_saved(encoding, line_end):
    assert text_of(TEXT.replace("\n", line_end).encode(encoding)) == TEXT


@pytest.mark.parametrize(
    ("answer", "encoding"),
    [
        ("Zwrot został przyjęty", "cp1250"),
        ("Peníze vrátíme ve čtvrtek", "cp1250"),
        ("A visszatérítés előkészítve", "cp1250"),
        *((word, "cp1252") for word in ("crème brûlée", "naïve", "£40", "señor", "Søren", "it’s “fine”")),
        ("Возврат одобрен", "cp1251"),
        ("返金を承認しました", "cp932"),
    ],
)
@pytest.mark.parametrize("rows_before", [0, 100_000])
def test_a_code_page_is_detected_however_late_it_shows_and_gets_a_note(answer, encoding, rows_before):
    text = "task,answer\n" + "refund,no\n" * rows_before + f"refund,{answer}\n"
    with open_source(write("file", text.encode(encoding))) as source:
        assert source.read().endswith(f"refund,{answer}\n")
    [note] = source.notes
    assert "--encoding" in note


@pytest.mark.parametrize(
    "text",
    ["", "a\n", "a,b\n\x1a", "a\n\0\0", "a,\x1b[31mred\n", "é\n", "€ " * 100_000],
    ids=len,
)
def test_utf8_is_read_without_a_note(text):
    with open_source(write("file", text)) as source:
        assert (source.read() == text, source.notes) == (True, [])


@pytest.mark.parametrize(("saved", "named"), [("mac-roman",) * 2, ("utf-8-sig", "utf-8"), ("utf-16",) * 2])
def test_a_named_encoding_is_used_without_a_note(saved, named):
    with open_source(write("file", TEXT.encode(saved)), named) as source:
        assert (source.read(), source.notes) == (TEXT, [])


def test_bytes_outside_the_encoding_are_named_by_line():
    with pytest.raises(InputError, match="line 3: it holds bytes that are not in the encoding"):
        text_of("é\nè\n".encode() + b"\xe2\x82\n", "utf-8")


@pytest.mark.parametrize("name", ["klingon", "hex"])
def test_an_unknown_encoding_is_refused(name):
    with pytest.raises(InputError, match=f"no encoding '{name}'"):
        text_of(TEXT, name)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (codecs.BOM_UTF16_LE + b"a\0b", "cut short"),
        (gzip.compress(b"task", mtime=0), "gzip"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1", "spreadsheet"),
        (b"\0\0\0\x18ftypmp42" + bytes(range(200)), "not a text file"),
        (b"PK\3\4 and no more", "zip archive"),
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
