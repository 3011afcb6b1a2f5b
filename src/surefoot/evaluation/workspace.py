"""The folder that one run works in: a copy of a folder, or a new repository with one commit's files."""

import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from hashlib import file_digest, sha256
from pathlib import Path

from surefoot.errors import InputError
from surefoot.evaluation import git


@dataclass(frozen=True, slots=True, kw_only=True)
class StartingState:
    """A `folder`, or a `repo` and a `commit`, or nothing. Neither is ever changed."""

    folder: Path | None = None
    repo: Path | None = None
    commit: str | None = None
    withheld: frozenset[Path] = frozenset()  # left out of a copy of `folder`, since they hold answers


class Workspace:
    """Named for its run, so that a resumed eval finds it. Outside any project, whose history git sees."""

    def __init__(self, run_id: str, start: StartingState) -> None:
        self.root = Path(tempfile.gettempdir()) / f"surefoot-{run_id}"
        self.folder = self.root / "work" if start.folder or start.repo else None
        self._start = start

    def prepare(self) -> None:
        start = self._start
        try:
            self.root.mkdir(mode=0o700)
            if self.folder and start.folder:
                _copy(start.folder, start.withheld, self.folder)
            elif self.folder and start.repo and start.commit:
                git.check_out(start.repo, start.commit, self.folder, self.root / "base")
        except OSError as error:
            raise InputError(f"Cannot make a starting state in {self.root}: {error}") from None

    def diff_size(self) -> dict[str, float]:
        """Nothing unless it began as a commit, or if what the agent left cannot be measured."""
        if self.folder and self._start.repo:
            with suppress(InputError):
                return git.diff_size(self.folder, self.root / "base")
        return {}

    def remove(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)


def folder_digest(folder: Path, withheld: frozenset[Path]) -> str:
    """A hash of the names and contents that a run's copy of the folder would hold."""
    digest = sha256()
    try:
        for parent, folders, names in os.walk(folder):
            absent = _left_out(withheld, parent, folders + names)
            folders[:] = sorted(set(folders) - absent - {".git", "__pycache__"})
            for path in (Path(parent, name) for name in sorted(set(names) - absent)):
                digest.update(bytes(path.relative_to(folder)) + b"\0")
                if path.is_file():
                    with path.open("rb") as file:
                        file_digest(file, lambda: digest)
    except OSError as error:
        raise InputError(f"Cannot read {error.filename}: {error.strerror}.") from None
    return digest.hexdigest()


def _left_out(withheld: frozenset[Path], parent: str, names: Iterable[str]) -> set[str]:
    return {name for name in names if name == ".surefoot" or Path(parent, name) in withheld}


def _copy(source: Path, withheld: frozenset[Path], copy: Path) -> None:
    shutil.copytree(source, copy, symlinks=True, ignore=partial(_left_out, withheld))
    # A link to the task's own files must lead to their copies, or one run could change the next.
    for link in filter(Path.is_symlink, list(copy.rglob("*"))):
        target = (source / link.relative_to(copy)).resolve()
        link.unlink()
        link.symlink_to(copy / target.relative_to(source) if target.is_relative_to(source) else target)
