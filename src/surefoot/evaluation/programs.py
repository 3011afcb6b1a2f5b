"""Graders that run the user's own code."""

from __future__ import annotations

import re
import shlex
import shutil
from collections.abc import Mapping
from hashlib import sha256
from pathlib import Path, PurePosixPath
from typing import Any

from pydantic import Field, ValidationInfo, field_validator

from surefoot.errors import InputError
from surefoot.evaluation import git
from surefoot.evaluation.functions import (
    Function,
    FunctionError,
    call_function,
    check_call,
    load_function,
    named_by,
)
from surefoot.evaluation.grading import Answer, Grader, GraderError, Services, as_text
from surefoot.evaluation.process import fits_variable, run_command
from surefoot.outcomes import checked_outcome
from surefoot.records import Outcome
from surefoot.text import shorten, suggestion

# A shell's statuses for a program that it could not start.
_NOT_STARTED = (126, 127)
_OPERATORS = ("&&", "||", "|", ";", ">", "<", "2>&1")
_LAUNCHER = re.compile(r"python[\d.]*|(ba|z|da)?sh|node|deno|bun|tsx|npx|ruby|perl|php|uv|poetry|run|env")
_RESULT_KEYS = ("passed", "score", "note", "metrics")
_OFFERED = ("expected", "input", "folder")


def command_words(command: Any) -> list[str]:
    """From a list, or from text that is split as a shell would split it. Raises ValueError."""
    words = shlex.split(command) if isinstance(command, str) else command
    if not isinstance(words, list | tuple) or not words or any(isinstance(w, dict | list) for w in words):
        raise ValueError("a command is text, or a list of its words")
    if isinstance(command, str) and (operator := next((w for w in words if w in _OPERATORS), None)):
        raise ValueError(f"no shell runs the command, so {operator} would not work. Use sh -c '...'")
    if any("\0" in str(word) for word in words):
        raise ValueError("a command cannot hold a NUL character")
    return [str(word) for word in words]


def leading_words(words: list[str]) -> list[int]:
    """The positions of the program and, after an interpreter, of its script. Later paths are the task's."""
    found = [0]
    for position, word in enumerate(words[1:], 1):
        if not _LAUNCHER.fullmatch(Path(words[found[-1]]).name) or word in ("-c", "-m", "-e"):
            break
        if not word.startswith("-") and "=" not in word:
            found.append(position)
    return found


def is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # a word too long to be a path
        return False


def script_digest(path: Path) -> str | None:
    """None unless it is a file that can be read."""
    try:
        return sha256(path.read_bytes()).hexdigest() if path.is_file() else None
    except OSError:
        return None


def checked_variables(variables: Mapping[str, str]) -> Mapping[str, str]:
    for name, value in variables.items():
        if not name or "=" in name or not fits_variable(name + value):
            raise ValueError(f"{shorten(name, 40)!r} cannot be set as an environment variable")
    return variables


class Command(Grader):
    """Exit status 0 passes. `{here}` stands for the task file's folder, and `{folder}` for the run's."""

    command: list[str]
    env: dict[str, str] = Field(default_factory=dict)
    timeout: float = Field(600, gt=0)
    # Files to take from a commit of the task's repository first: tests that the agent must not see or edit.
    files: list[str] = Field(default_factory=list)
    commit: str | None = None
    here: Path = Field(Path(), validate_default=True, exclude=True)

    _words = field_validator("command", mode="before")(command_words)
    _variables = field_validator("env")(checked_variables)

    @field_validator("here")
    @classmethod
    def _beside_the_file(cls, here: Path, info: ValidationInfo) -> Path:
        return Path(info.context or here).absolute()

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
        word = Path(self.command[leading_words(self.command)[-1]].replace("{here}", str(self.here)))
        path = self.here / word
        return [path] if (beside_the_tasks or word.is_absolute()) and is_file(path) else []

    def grade(self, answer: Answer, services: Services) -> Outcome:
        folder = answer.folder or self.here

        def filled(text: str) -> str:
            if text.removeprefix("./") in self.files:
                return text
            return text.replace("{here}", str(self.here)).replace("{folder}", str(folder))

        expected = None if answer.expected is None else as_text(answer.expected)
        given = {"SUREFOOT_INPUT": answer.input, "SUREFOOT_EXPECTED": expected}
        if expected is not None and not fits_variable(expected):
            raise GraderError("The expected value does not fit in an environment variable. Use a file.")
        try:
            if self.commit and answer.repo and answer.folder:
                git.restore(answer.repo, git.resolve(answer.repo, self.commit), self.files, answer.folder)
            ended = run_command(
                list(map(filled, self.command)),
                stdin=answer.text,
                variables={
                    name: text if text and fits_variable(text) else None for name, text in given.items()
                }
                | {name: filled(value) for name, value in self.env.items()},
                folder=folder,
                timeout=self.timeout,
                stopping=services.stopping,
                keep_output=False,
            )
        except (OSError, InputError) as error:
            raise GraderError(f"The grader's command could not be started: {error}") from None
        if ended.status in _NOT_STARTED and not ended.cut_short:
            raise GraderError(f"The grader's command could not be started. {ended.failure}")
        # Code that hangs its tests has failed them. Leaving such runs out would flatter the agent.
        return Outcome(ended.failure is None, note=ended.failure)


class Python(Grader):
    function: Function
    timeout: float = Field(600, gt=0)

    @field_validator("function", mode="before")
    @classmethod
    def _load(cls, value: Any, info: ValidationInfo) -> Any:
        return load_function(value, info.context or Path.cwd()) if isinstance(value, str) else value

    def check(self, expected: Any) -> None:
        check_call(self.function, dict.fromkeys(_OFFERED))

    def grade(self, answer: Answer, services: Services) -> Outcome:
        named = named_by(self.function, {name: getattr(answer, name) for name in _OFFERED})
        try:
            result = call_function(
                lambda: self.function(answer.text, **named), self.timeout, services.stopping
            )
            fields = dict(result) if isinstance(result, Mapping) else {"passed": result}
            if unknown := next((str(key) for key in fields if key not in _RESULT_KEYS), None):
                raise InputError(f"It returned the key {unknown!r}. {suggestion(unknown, _RESULT_KEYS)}")
            return checked_outcome(*map(fields.get, _RESULT_KEYS))
        except (FunctionError, ValueError) as error:
            raise GraderError(f"The grader's function failed. {error}") from None
