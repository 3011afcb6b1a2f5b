"""Makes tasks from a repository's history: a change's description, its parent, and its own tests."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from surefoot import terminal
from surefoot.errors import InputError
from surefoot.evaluation.git import git
from surefoot.evaluation.graders import Answer, Grader, GraderError, Services
from surefoot.evaluation.specs import read_grader
from surefoot.evaluation.workspace import StartingState, Workspace
from surefoot.records import Json, Outcome, new_id
from surefoot.text import counted, shorten, well_formed

TESTS = "{tests}"
TEST_FILES = (
    *("test_*.py", "*_test.*", "*.test.*", "*.spec.*", "*_spec.rb"),
    *("*Test.java", "*Test.kt", "*Test.php", "*Tests.cs"),
)

_PASSES_BEFORE = "its tests pass before the change"
# What tests need, and is not itself run.
_SUPPORT = frozenset({"test", "tests", "__tests__", "spec", "testdata", "__snapshots__", "conftest.py"})
_MERGE_SUBJECT = re.compile(r"Merge (pull request|branch|remote-tracking branch|tag|commit) ")
# These say who made a change, or name a commit that shows it.
_NO_PART_OF_THE_TASK = re.compile(
    r"([\w-]+-by|change-id|reviewed-on): |\(cherry picked from commit "
    r"|this reverts commit |see merge request ",
    re.IGNORECASE,
)


class _NoTaskError(Exception):
    """Why a commit makes no task."""


@dataclass(frozen=True, slots=True)
class History:
    repo: Path
    command: Sequence[str]
    env: Mapping[str, str]
    patterns: Sequence[str]
    timeout: float

    def tasks(self, revisions: str, *, merges: bool, limit: int) -> Iterator[Json]:
        """Lines of a task file, newest first. Along first parents, so that a merged branch is one change.

        Says on stderr what became of each commit. Raises InputError if none makes a task.
        """
        options = ["--first-parent", "--parents", *["--merges"] * merges, "--end-of-options"]
        kept, reasons = 0, []
        for line in git(self.repo, "rev-list", *options, revisions, "--").decode().splitlines():
            commit, *parents = line.split()
            message = self._messages("-1", commit)[0]
            subject = shorten(message.partition("\n")[0], 50)
            try:
                task = self._task(commit, parents, message)
            except (_NoTaskError, GraderError) as reason:
                terminal.note(f"{commit[:12]} {subject}: left out: {reason}")
                reasons.append(str(reason))
                continue
            terminal.note(f"{commit[:12]} {subject}: kept")
            yield task
            if (kept := kept + 1) == limit:
                break
        tried = counted(kept + len(reasons), "commit")
        if not kept:
            advice = (
                "Tests that pass before their change may be importing an installed copy of the code: "
                "try --env PYTHONPATH=src."
                if _PASSES_BEFORE in reasons
                else "Check the test command, --test-files and --range."
            )
            raise InputError(f"No task came of {tried}. {advice}")
        terminal.note(f"Kept {kept:,} of {tried}.")

    def _task(self, commit: str, parents: list[str], message: str) -> Json:
        if not parents:
            raise _NoTaskError("it has no parent")
        changed = self._changed(parents[0], commit)
        hidden = [path for path in changed if self._is_test(path) or _supports_tests(path)]
        # "./" keeps a file's name from being read as an option.
        runnable = [f"./{path}" for path in hidden if self._is_test(path) and changed[path] != "D"]
        if not runnable:
            raise _NoTaskError("it adds or changes no test")
        if len(hidden) == len(changed):
            raise _NoTaskError("it changes only tests")
        if any(path != well_formed(path) for path in hidden):
            raise _NoTaskError("a test's path is not UTF-8")
        if not (description := self._description(message, parents)):
            raise _NoTaskError("it has no description")
        command = [word for given in self.command for word in (runnable if given == TESTS else [given])]
        spec: Json = {"type": "command", "command": command, "commit": commit, "files": hidden}
        spec |= {"env": dict(self.env), "timeout": self.timeout}
        try:
            grader = read_grader(spec, self.repo, None)
            grader.check(None)
        except ValueError as error:
            raise InputError(f"Cannot run the tests: {error}.") from None
        if self._tests_at(parents[0], grader).passed:
            raise _NoTaskError(_PASSES_BEFORE)
        if not (after := self._tests_at(commit, grader)).passed:
            raise _NoTaskError(f"its tests fail after the change. {after.note}")
        task = {"id": commit[:12], "input": description, "repo": str(self.repo), "commit": parents[0]}
        return task | {"grader": spec}

    def _tests_at(self, commit: str, grader: Grader) -> Outcome:
        """Through the grader and the starting state that an eval would use."""
        workspace = Workspace(new_id(), StartingState(repo=self.repo, commit=commit))
        try:
            workspace.prepare()
            return grader.grade(Answer("", "", folder=workspace.folder, repo=self.repo), Services())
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


def top_of(folder: Path) -> Path:
    """Paths in a commit are relative to the top of its repository."""
    return (folder / os.fsdecode(git(folder, "rev-parse", "--show-cdup").rstrip(b"\n"))).resolve()


def _supports_tests(path: str) -> bool:
    return not _SUPPORT.isdisjoint(PurePosixPath(path).parts)


def _cleaned(message: str) -> str:
    return "\n".join(line for line in message.split("\n") if not _NO_PART_OF_THE_TASK.match(line)).strip()
