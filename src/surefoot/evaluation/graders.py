"""Graders: those that compare the answer with the expected value, and those that run the user's code."""

import json
import re
import shutil
import sys
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from surefoot import jsonio
from surefoot.config import Settings
from surefoot.errors import InputError
from surefoot.evaluation import commands, git
from surefoot.evaluation.commands import fits_variable
from surefoot.evaluation.functions import Function, FunctionError, call_function, keywords
from surefoot.files.json_records import too_deep
from surefoot.pipeline.outcomes import checked_outcome
from surefoot.records import Outcome
from surefoot.store import Store
from surefoot.text import composed, shorten, suggestion

REGEX_SECONDS = 10.0

# Spreadsheets and models both write no-break spaces, which nobody can see.
_PLAIN_SPACES = str.maketrans("\xa0\u202f", "  ")
_FENCED = re.compile(r"```[\w-]*[ \t]*\n(.*)```", re.DOTALL)
_SEPARATORS = re.compile(r"[,;\n]")
_BULLET = re.compile(r"^(?:[-*•]|\d{1,3}[.)])\s+")
_SEARCH = "import json,re,sys; p,f,t=json.load(sys.stdin); print(int(bool(re.search(p,t,f))))"
_INVALID = object()
# A shell's statuses for a program that it could not start.
_NOT_STARTED = (126, 127)
_RESULT_KEYS = ("passed", "score", "note", "metrics")
_OFFERED = ("expected", "input", "folder")


class GraderError(Exception):
    """The grader failed, which says nothing about the answer."""


@dataclass(frozen=True, slots=True)
class Answer:
    text: str
    input: str
    expected: Any = None
    folder: Path | None = None  # as the run left it
    repo: Path | None = None


@dataclass(frozen=True, slots=True)
class Services:
    """Without `store`, only graders that call no model work."""

    settings: Settings | None = None
    store: Store | None = None
    stopping: threading.Event = field(default_factory=threading.Event)


class Grader(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    # It costs nothing and has no side effect, so the null baseline can use it.
    rule_based: ClassVar[bool] = False

    def check(self, expected: Any) -> None:
        """Raises ValueError if it could not grade a task with this expected value."""

    def grade(self, answer: Answer, services: Services) -> Outcome:
        """Raises GraderError or StoppedError."""
        raise NotImplementedError

    def ideal(self, expected: Any) -> str | None:
        """An answer that passes, where the expected value is one."""
        return None


def as_text(value: Any) -> str:
    return str(value) if isinstance(value, str) else jsonio.dumps(value).decode()


class Matcher(Grader):
    rule_based: ClassVar[bool] = True

    ignore_case: bool = False

    def check(self, expected: Any) -> None:
        if expected is None:
            raise ValueError("its grader needs an expected value")

    def _tidy(self, text: str) -> str:
        text = composed(text).replace("\r\n", "\n").translate(_PLAIN_SPACES).strip()
        return text.casefold() if self.ignore_case else text


class Exact(Matcher):
    def check(self, expected: Any) -> None:
        super().check(expected)
        if isinstance(expected, dict | list):
            raise ValueError("its expected value is not text. Quote it, or use the json or set grader")

    def grade(self, answer: Answer, services: Services) -> Outcome:
        given, expected = self._tidy(answer.text), answer.expected
        if given == self._tidy(as_text(expected)):
            return Outcome(True)
        # JSON does not keep a number's spelling: 1.10 has become 1.1 by now.
        return Outcome(isinstance(expected, float) and _same(_parse(given), expected))

    def ideal(self, expected: Any) -> str | None:
        return as_text(expected).strip()


class Contains(Matcher):
    """With a list, every item."""

    def check(self, expected: Any) -> None:
        super().check(expected)
        if isinstance(expected, dict) or not all(self._parts(expected) or [""]):
            raise ValueError("the contains grader needs text, or a list of texts, that is not empty")

    def grade(self, answer: Answer, services: Services) -> Outcome:
        given = self._tidy(answer.text)
        return Outcome(all(part in given for part in self._parts(answer.expected)))

    def ideal(self, expected: Any) -> str | None:
        return " ".join(self._parts(expected))

    def _parts(self, expected: Any) -> list[str]:
        parts = expected if isinstance(expected, list) else [expected]
        return [self._tidy(as_text(part)) for part in parts]


class Regex(Matcher):
    def check(self, expected: Any) -> None:
        if not isinstance(expected, str) or not expected.strip():
            raise ValueError("the regex grader needs a pattern, in quotes, as the expected value")
        try:
            re.compile(expected)
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"its pattern is not valid ({error})") from None

    def grade(self, answer: Answer, services: Services) -> Outcome:
        # In a process of its own, since a search that backtracks cannot be interrupted in this one.
        # The `regex` library has a timeout, but reads some patterns differently: `a{s}b` matches "ab".
        pattern, text = (composed(each.strip()) for each in (answer.expected, answer.text))
        ended = commands.run_command(
            [sys.executable, "-I", "-S", "-c", _SEARCH],
            stdin=json.dumps([pattern, re.IGNORECASE if self.ignore_case else 0, text]),
            variables={},
            folder=None,
            timeout=REGEX_SECONDS,
            stopping=services.stopping,
        )
        if ended.failure:
            raise GraderError(f"The pattern could not be matched. {ended.failure}")
        return Outcome(ended.output.strip() == "1")


class Json(Grader):
    rule_based: ClassVar[bool] = True

    def check(self, expected: Any) -> None:
        if expected is None or _parse(as_text(expected)) is _INVALID:
            raise ValueError("the json grader needs an expected value that is valid JSON")

    def grade(self, answer: Answer, services: Services) -> Outcome:
        if (given := _parse(answer.text)) is _INVALID:
            return Outcome(False, note="The answer is not JSON.")
        return Outcome(_same(given, _parse(as_text(answer.expected))))

    def ideal(self, expected: Any) -> str | None:
        return json.dumps(jsonio.loads(_unfenced(as_text(expected))), sort_keys=True, ensure_ascii=False)


class Set(Matcher):
    def check(self, expected: Any) -> None:
        if expected is None or isinstance(expected, dict):
            raise ValueError("the set grader needs a list of expected items; write [] for none")

    def grade(self, answer: Answer, services: Services) -> Outcome:
        wanted = self._items(as_text(answer.expected), _SEPARATORS)
        # Where an expected item holds a comma, only lines can separate the answer's.
        separator = re.compile("\n") if any(map(_SEPARATORS.search, wanted)) else _SEPARATORS
        given = self._items(answer.text, separator)
        hits = len(given & wanted)
        precision = hits / len(given) if given else float(not wanted)
        recall = hits / len(wanted) if wanted else 1.0
        score = 2 * hits / (len(given) + len(wanted)) if given or wanted else 1.0
        return Outcome(given == wanted, score, metrics={"precision": precision, "recall": recall})

    def ideal(self, expected: Any) -> str | None:
        return as_text(sorted(self._items(as_text(expected), _SEPARATORS)))

    def _items(self, text: str, separator: re.Pattern[str]) -> set[str]:
        if isinstance(_parse(text), list):
            items = list(map(as_text, json.loads(_unfenced(text))))
        else:
            items = [_BULLET.sub("", item.strip()) for item in separator.split(_unfenced(text))]
        return set(map(self._tidy, items)) - {""}


class Command(Grader):
    """Exit status 0 passes. `{here}` stands for the task file's folder, and `{folder}` for the run's."""

    command: Annotated[list[str], BeforeValidator(commands.command_words)]
    env: commands.Variables = {}
    timeout: float = Field(600, gt=0)
    # Files to take from a commit of the task's repository first: tests that the agent must not see or edit.
    files: list[str] = []
    commit: str | None = None
    here: Path = Field(exclude=True)

    @field_validator("files")
    @classmethod
    def _inside(cls, files: list[str]) -> list[str]:
        for path in map(PurePosixPath, files):
            if path.is_absolute() or not path.parts or {"..", ".git"} & set(path.parts) or "\0" in str(path):
                raise ValueError(f"{shorten(str(path), 60)!r} is not a path inside the repository")
        return [str(PurePosixPath(path)) for path in files]

    def check(self, expected: Any) -> None:
        if bool(self.files) != bool(self.commit):
            raise ValueError("a command grader takes `files` and `commit` together")
        program = self.command[0].replace("{here}", str(self.here))
        # A relative path may be one that the run makes.
        findable = "{folder}" not in program and (program.startswith("/") or "/" not in program)
        if findable and shutil.which(program, path=self.env.get("PATH")) is None:
            raise ValueError(f"its grader's program {shorten(program, 80)!r} was not found or cannot be run")

    def scripts(self, *, beside_the_tasks: bool) -> list[Path]:
        """The script that it runs, if any. In a run's own folder, a relative one is the starting state's."""
        word = Path(self.command[commands.leading_words(self.command)[-1]].replace("{here}", str(self.here)))
        path = self.here / word
        return [path] if (beside_the_tasks or word.is_absolute()) and commands.is_file(path) else []

    def grade(self, answer: Answer, services: Services) -> Outcome:
        folder = answer.folder or self.here

        def filled(text: str) -> str:
            if text.removeprefix("./") in self.files:
                return text
            return text.replace("{here}", str(self.here)).replace("{folder}", str(folder))

        expected = "" if answer.expected is None else as_text(answer.expected)
        if not fits_variable(expected):
            raise GraderError("The expected value does not fit in an environment variable. Use a file.")
        given = {"SUREFOOT_INPUT": answer.input, "SUREFOOT_EXPECTED": expected}
        variables = {name: text if text and fits_variable(text) else None for name, text in given.items()}
        try:
            if self.commit and answer.repo and answer.folder:
                git.restore(answer.repo, git.resolve(answer.repo, self.commit), self.files, answer.folder)
            ended = commands.run_command(
                list(map(filled, self.command)),
                stdin=answer.text,
                variables=variables | {name: filled(value) for name, value in self.env.items()},
                folder=folder,
                timeout=self.timeout,
                stopping=services.stopping,
                keep_output=False,
            )
        except (OSError, InputError) as error:
            raise GraderError(f"The grader's command could not be started: {error}") from None
        if ended.status in _NOT_STARTED:
            raise GraderError(f"The grader's command could not be started. {ended.failure}")
        # Code that hangs its tests has failed them. Leaving such runs out would flatter the agent.
        return Outcome(ended.failure is None, note=ended.failure)


class Python(Grader):
    """The function returns True or False, or a mapping with the fields of an outcome."""

    function: Function
    timeout: float = Field(600, gt=0)

    def check(self, expected: Any) -> None:
        keywords(self.function, _OFFERED)

    def grade(self, answer: Answer, services: Services) -> Outcome:
        offered = {name: getattr(answer, name) for name in _OFFERED}
        try:
            result = call_function(self.function, answer.text, offered, self.timeout, services.stopping)
            fields = dict(result) if isinstance(result, Mapping) else {"passed": result}
            if unknown := next((str(key) for key in fields if key not in _RESULT_KEYS), None):
                raise InputError(f"It returned the key {unknown!r}. {suggestion(unknown, _RESULT_KEYS)}")
            return checked_outcome(*map(fields.get, _RESULT_KEYS))
        except (FunctionError, ValueError) as error:
            raise GraderError(f"The grader's function failed. {error}") from None


def _unfenced(text: str) -> str:
    fenced = _FENCED.fullmatch(text.strip())
    return fenced[1] if fenced else text


def _parse(text: str) -> Any:
    """Decimals are kept exact, so that two that differ in a late digit do not round to one float."""
    try:
        value = json.loads(composed(_unfenced(text)), parse_float=Decimal)
    except (ValueError, RecursionError, ArithmeticError):
        return _INVALID
    return _INVALID if too_deep(value) else value


def _same(given: Any, wanted: Any) -> bool:
    if isinstance(given, dict) and isinstance(wanted, dict):
        return given.keys() == wanted.keys() and all(_same(given[key], wanted[key]) for key in given)
    if isinstance(given, list) and isinstance(wanted, list):
        return len(given) == len(wanted) and all(map(_same, given, wanted))
    if isinstance(wanted, float):
        wanted = Decimal(repr(wanted))
    return isinstance(given, bool) == isinstance(wanted, bool) and bool(given == wanted)
