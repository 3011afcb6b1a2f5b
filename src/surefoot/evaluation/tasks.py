"""Task files: JSON Lines, YAML or CSV. The whole file is checked before anything is run."""

import difflib
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from cachetools import cached

from surefoot.errors import InputError
from surefoot.evaluation import git
from surefoot.evaluation.commands import MAX_VARIABLE, fits_variable
from surefoot.evaluation.graders import Command, Exact, Grader, Json, as_text
from surefoot.evaluation.specs import named_grader, read_grader
from surefoot.evaluation.workspace import StartingState
from surefoot.files import Record, Row, Source, column_key, json_row, open_source, read_table
from surefoot.files.yaml_files import Bare, yaml_as_written
from surefoot.pipeline.runs import Labels
from surefoot.text import counted, shorten, well_formed

MAX_TASKS = 100_000
LEARN, TEST = "learn", "test"

_FIELDS = ("id", "input", "expected", "grader", "tags", "split", "folder", "repo", "commit")
_MEANS_EXPECTED = re.compile("(expected_)?(output|answer)|target|reference|ideal|gold")
_SPLITS = dict.fromkeys((LEARN, "train", "training"), LEARN)
_SPLITS |= dict.fromkeys((TEST, "eval", "holdout", "unseen"), TEST)
_ERRORS_SHOWN = 10
_YAML_OPENING = re.compile(r"(?:\s*#[^\n]*\n)*\s*(?:---|- +\w+: |tasks:)")
_TAG_SEPARATORS = re.compile(r"[,;|]")


@dataclass(frozen=True, slots=True)
class Task(StartingState):
    id: str
    input: str
    expected: Any = None
    grader: Grader | None = None  # None leaves its runs ungraded
    tags: tuple[str, ...] = ()
    split: str | None = None


@dataclass(slots=True)
class TaskSet:
    name: str
    tasks: list[Task]
    notes: list[str]
    file: Path | None = None


def read_tasks(
    given: str | os.PathLike[str] | Iterable[Mapping[str, Any]],
    grader: Any = None,
    judge_model: str | None = None,
    encoding: str | None = None,
) -> TaskSet:
    """From a file, or from mappings with a file's fields. `grader` is for the tasks that name none."""
    default = None if grader is None else named_grader(grader, judge_model)
    if not isinstance(given, str | os.PathLike):
        listed = (_row(Record(f"Task {n}", None, each)) for n, each in enumerate(given, 1))
        return TaskSet("tasks", *_Reader(Path.cwd(), default, judge_model).read(listed, "The list"))
    with open_source(Path(given), encoding) as source:
        file = None if source.piped else source.path
        here = file.absolute().parent if file else Path.cwd()
        rows = _yaml_rows(source) if _is_yaml(source) else read_table(source, ["id", "input"], prose="input")
        tasks, notes = _Reader(here, default, judge_model).read(rows, source.name)
        return TaskSet(file.stem if file else "tasks", tasks, [*source.notes, *notes], file)


def split_name(text: str) -> str:
    return _SPLITS.get(column_key(text), column_key(text))


def _is_yaml(source: Source) -> bool:
    if source.path.suffix.lower() in (".yaml", ".yml"):
        return True
    with source.text() as file:
        return _YAML_OPENING.match(file.read(4096)) is not None


def _yaml_rows(source: Source) -> Iterator[Row]:
    for document in yaml_as_written(source):
        keys = list(document) if isinstance(document, dict) else []
        if key := next((name for name in keys if column_key(name) == "tasks"), None):
            if shared := [name for name in keys if column_key(name) in _FIELDS[2:]]:
                raise InputError(
                    f"{source.name}: {shared[0]!r} beside `tasks` would apply to no task. Give it in each "
                    "task, or pass --grader for a grader that they share."
                )
            document = document[key]
        for item in document if isinstance(document, list) else [document]:
            if item is not None:
                yield _row(Record(source.name, getattr(item, "line", None), item))


def _row(record: Record) -> Row:
    if isinstance(record.value, Mapping):
        record.value = {str(name): value for name, value in record.value.items()}
    else:
        record.problem = "a task must be a mapping with `id` and `input`."
    return json_row(record)


class _Reader:
    def __init__(self, here: Path, grader: Grader | None, judge_model: str | None) -> None:
        self._here, self._default = here, grader
        # By repr, since a grader's options are a mapping, which has no hash.
        self._read_grader = cached({}, key=repr)(partial(read_grader, here=here, judge_model=judge_model))
        self._unknown: set[str] = set()
        self._resolve = cache(git.resolve)

    def read(self, rows: Iterable[Row], where: str) -> tuple[list[Task], list[str]]:
        """The tasks, and notes for the user. Raises InputError with up to ten faults."""
        tasks: dict[str, Task] = {}
        places: dict[str, str] = {}
        errors: list[str] = []
        for row in rows:
            if len(tasks) == MAX_TASKS:
                raise InputError(f"{where} has more than {MAX_TASKS:,} tasks. Split it.")
            try:
                task = self._task(row)
                if task.id in tasks:
                    raise ValueError(f"the id {shorten(task.id, 60)!r} is also used at {places[task.id]}")
                tasks[task.id], places[task.id] = task, row.record.where
            except (ValueError, OSError) as error:
                why = str(error).removeprefix(f"{row.record.where}: ").removesuffix(".")
                errors.append(f"{row.record.where}: {why}{'?' if 'Did you mean' in why else '.'}")
                if len(errors) > _ERRORS_SHOWN:
                    errors[-1] = "There are more."
                    break
        if errors or not tasks:
            raise InputError("\n".join(errors) or f"{where} holds no task.")
        found = list(tasks.values())
        return found, list(self._notes(found))

    def _task(self, row: Row) -> Task:
        name = row.name("id")
        self._check_fields(row)
        given, expected = _cell(row, "input"), _cell(row, "expected")
        text = "" if given is None else _text(_typed(given))
        if name is None or not text.strip():
            raise ValueError("the task has no " + ("id" if name is None else "input"))
        # A blank cell is no expected value, but JSON and YAML can ask for an empty answer.
        if expected == "" and isinstance(row.record.value, list):
            expected = None
        grader = self._grader(_cell(row, "grader"), expected)
        if isinstance(grader, Json):
            expected = _typed(expected)
        if expected is not None:
            expected = _text(expected) if isinstance(expected, str) else json.loads(_text(expected))
        if grader is not None:
            grader.check(expected)
        tags = _tags(_cell(row, "tags"))
        Labels(task=name, tags=tags)
        if any(label != well_formed(label) for label in (name, *tags)):
            raise ValueError("an id or a tag cannot hold NUL or half of a surrogate pair")
        split, start = row.name("split"), self._start(row, grader)
        return Task(name, text, expected, grader, tags, split and split_name(split), **start)

    def _check_fields(self, row: Row) -> None:
        for name in row.cells.keys() - _FIELDS:
            absent = [known for known in _FIELDS if known not in row.cells]
            near = difflib.get_close_matches(name[:100], absent, n=1, cutoff=0.8)
            if "expected" in absent and _MEANS_EXPECTED.fullmatch(name):
                near.append("expected")
            if near:
                raise ValueError(f"there is no field {shorten(name, 40)!r}. Did you mean {near[0]!r}")
            self._unknown.add(name)

    def _grader(self, given: Any, expected: Any) -> Grader | None:
        if given is None or (isinstance(given, str) and not given.strip()):
            return self._default or (None if expected is None else Exact())
        return self._read_grader(given)

    def _start(self, row: Row, grader: Grader | None) -> dict[str, Any]:
        folder, repo, commit = (row.name(name) for name in ("folder", "repo", "commit"))
        if (folder and repo) or bool(repo) != bool(commit):
            raise ValueError("a task starts from a `folder`, or from a `repo` and a `commit`")
        tests_from = grader.commit if isinstance(grader, Command) else None
        if tests_from and not repo:
            raise ValueError("its grader takes files from a commit, but the task has no `repo`")
        if not (named := folder or repo):
            return {}
        path = (self._here / Path(os.path.expanduser(named))).resolve()  # noqa: PTH111
        if not path.is_dir():
            raise ValueError(f"there is no folder {path}")
        if tests_from:
            self._resolve(path, tests_from)
        return {"repo": path, "commit": self._resolve(path, commit)} if commit else {"folder": path}

    def _notes(self, tasks: list[Task]) -> Iterator[str]:
        if self._unknown:
            yield f"These fields are ignored: {shorten(', '.join(sorted(self._unknown)), 200)}."
        if bare := [task.id for task in tasks if task.grader is None]:
            yield f"With no expected value or grader, runs of {listed_tasks(bare)} stay ungraded."
        if large := [task.id for task in tasks if not fits_variable(task.input)]:
            yield (
                f"A command gets the input of {listed_tasks(large)} on stdin only: SUREFOOT_INPUT cannot "
                f"hold NUL or more than {MAX_VARIABLE:,} bytes."
            )


def listed_tasks(ids: list[str]) -> str:
    return f"{counted(len(ids), 'task')} ({shorten(', '.join(ids[:20]), 60)})"


def _cell(row: Row, name: str) -> Any:
    """None for NaN, which is how data frames write a blank."""
    value = row.get(name)
    return None if value != value else value


def _text(value: Any) -> str:
    try:
        text = as_text(value)
        text.encode()
        json.dumps(value, allow_nan=False, default=str)  # or NaN would be written as null
    except (TypeError, ValueError):
        raise ValueError(
            "`input` and `expected` must be well-formed text, or JSON with finite numbers"
        ) from None
    return text


def _typed(value: Any, *, inside: bool = False) -> Any:
    """Within YAML's lists and mappings, a bare scalar that JSON would take as a number or truth is one."""
    if isinstance(value, dict):
        return {key: _typed(item, inside=True) for key, item in value.items()}
    if isinstance(value, list):
        return [_typed(item, inside=True) for item in value]
    if inside and isinstance(value, Bare) and re.fullmatch(r"true|false|-?(0|[1-9]\d*)(\.\d+)?", value):
        return json.loads(value)
    return value


def _tags(given: Any) -> tuple[str, ...]:
    if isinstance(given, str) and given.startswith("[") and given.endswith("]"):
        given = [tag.strip().strip("'\"") for tag in given[1:-1].split(",")]  # as data frames write a list
    if isinstance(given, Mapping):
        given = [f"{name}={value}" for name, value in given.items()]
    if given is None:
        return ()
    tags = given if isinstance(given, list | tuple | set) else _TAG_SEPARATORS.split(str(given))
    return tuple(dict.fromkeys(filter(None, (as_text(tag).strip() for tag in tags if tag is not None))))
