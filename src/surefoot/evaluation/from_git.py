"""Makes tasks from a repository's history: a change's description, its parent, and its own tests."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from surefoot.errors import InputError
from surefoot.evaluation.git import git
from surefoot.evaluation.graders import read_grader
from surefoot.evaluation.grading import Answer, GraderError, Services
from surefoot.evaluation.tasks import Task
from surefoot.evaluation.workspace import Workspace
from surefoot.records import Json, Outcome, new_id
from surefoot.text import well_formed

TESTS = "{tests}"
PASSES_BEFORE = "its tests pass before the change"
TEST_FILES = (
    *("test_*.py", "*_test.*", "*.test.*", "*.spec.*", "*_spec.rb"),
    *("*Test.java", "*Test.kt", "*Test.php", "*Tests.cs"),
)

# What tests need, and is not itself run.
_SUPPORT = frozenset({"test", "tests", "__tests__", "spec", "testdata", "__snapshots__", "conftest.py"})
_MERGE_SUBJECT = re.compile(r"Merge (pull request|branch|remote-tracking branch|tag|commit) ")
# These say who made a change, or name a commit that shows it.
_NO_PART_OF_THE_TASK = re.compile(
    r"([\w-]+-by|change-id|reviewed-on): |\(cherry picked from commit "
    r"|this reverts commit |see merge request ",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Candidate:
    commit: str
    subject: str
    task: Json | None = None  # as a line of a task file
    why_not: str | None = None


@dataclass(frozen=True, slots=True)
class History:
    repo: Path
    command: Sequence[str]
    env: Mapping[str, str]
    patterns: Sequence[str]
    timeout: float

    def candidates(self, revisions: str, *, merges: bool) -> Iterator[Candidate]:
        """Newest first, along first parents, so that a merged branch is one change."""
        only = ["--merges"] * merges
        listed = git(
            self.repo, "rev-list", "--first-parent", "--parents", *only, "--end-of-options", revisions, "--"
        )
        for line in listed.decode().splitlines():
            commit, *parents = line.split()
            message = self._messages("-1", commit)[0]
            subject = message.partition("\n")[0]
            try:
                yield Candidate(commit, subject, self._task(commit, parents, message))
            except _UnfitError as reason:
                yield Candidate(commit, subject, why_not=str(reason))

    def _task(self, commit: str, parents: list[str], message: str) -> Json:
        if not parents:
            raise _UnfitError("it has no parent")
        changed = self._changed(parents[0], commit)
        hidden = [path for path in changed if self._is_test(path) or _supports_tests(path)]
        # "./" keeps a file's name from being read as an option.
        runnable = [f"./{path}" for path in hidden if self._is_test(path) and changed[path] != "D"]
        if not runnable:
            raise _UnfitError("it adds or changes no test")
        if len(hidden) == len(changed):
            raise _UnfitError("it changes only tests")
        if any(path != well_formed(path) for path in hidden):
            raise _UnfitError("a test's path is not UTF-8")
        if not (description := self._description(message, parents)):
            raise _UnfitError("it has no description")
        command = [word for given in self.command for word in (runnable if given == TESTS else [given])]
        grader = {"type": "command", "command": command, "commit": commit, "files": hidden}
        task = {"id": commit[:12], "input": description, "repo": str(self.repo), "commit": parents[0]}
        task_grader = grader | {"env": dict(self.env), "timeout": self.timeout}
        if self._tests_at(parents[0], task_grader).passed:
            raise _UnfitError(PASSES_BEFORE)
        if not (after := self._tests_at(commit, task_grader)).passed:
            raise _UnfitError(f"its tests fail after the change. {after.note}")
        return task | {"grader": task_grader}

    def _tests_at(self, commit: str, options: Json) -> Outcome:
        """Through the grader and the starting state that an eval would use."""
        try:
            grader = read_grader(options, self.repo, None)
            grader.check(None)
        except ValueError as error:
            raise InputError(f"Cannot run the tests: {error}.") from None
        workspace = Workspace(new_id(), Task("", "", repo=self.repo, commit=commit))
        try:
            workspace.prepare()
            return grader.grade(Answer("", "", folder=workspace.folder, repo=self.repo), Services())
        except GraderError as error:
            raise _UnfitError(str(error)) from None
        finally:
            workspace.remove()

    def _changed(self, parent: str, commit: str) -> dict[str, str]:
        """Each path, with git's letter for what happened to it."""
        listed = git(self.repo, "diff-tree", "-r", "-z", "--no-renames", "--name-status", parent, commit)
        fields = list(map(os.fsdecode, listed.split(b"\0")[:-1]))
        return dict(zip(fields[1::2], fields[::2], strict=True))

    def _is_test(self, path: str) -> bool:
        name = PurePosixPath(path).name
        return any(fnmatchcase(path if "/" in pattern else name, pattern) for pattern in self.patterns)

    def _description(self, message: str, parents: list[str]) -> str:
        if len(parents) > 1 and _MERGE_SUBJECT.match(message):
            message = _cleaned(message.partition("\n")[2]) or "\n\n".join(
                self._messages("--reverse", "--no-merges", f"{parents[0]}..{parents[1]}")
            )
        return _cleaned(message)

    def _messages(self, *selection: str) -> list[str]:
        options = ("-z", "--format=%B", "--encoding=UTF-8", "--no-show-signature", "--no-notes")
        listed = git(self.repo, "log", *options, *selection, "--").split(b"\0")[:-1]
        return [message.decode(errors="replace").strip() for message in listed]


class _UnfitError(Exception):
    """Why a commit makes no task."""


def top_of(folder: Path) -> Path:
    """Paths in a commit are relative to the top of its repository."""
    return (folder / os.fsdecode(git(folder, "rev-parse", "--show-cdup").rstrip(b"\n"))).resolve()


def _supports_tests(path: str) -> bool:
    return not _SUPPORT.isdisjoint(PurePosixPath(path).parts)


def _cleaned(message: str) -> str:
    return "\n".join(line for line in message.split("\n") if not _NO_PART_OF_THE_TASK.match(line)).strip()
