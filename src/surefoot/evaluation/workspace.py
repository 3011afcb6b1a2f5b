"""The folder that one run works in."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

from surefoot.errors import InputError
from surefoot.evaluation import git
from surefoot.evaluation.tasks import Task


class Workspace:
    """Named for its run, so that a resumed eval finds it. Outside any project, whose history git sees."""

    def __init__(self, run_id: str, task: Task | None) -> None:
        self.root = Path(tempfile.gettempdir()) / f"surefoot-{run_id}"
        self.folder = self.root / "work" if task and (task.folder or task.repo) else None
        self._task = task

    def prepare(self) -> None:
        task = self._task
        try:
            self.root.mkdir(mode=0o700)
            if task and self.folder and task.folder:
                shutil.copytree(
                    task.folder, self.folder, symlinks=True, ignore=partial(left_out, task.withheld)
                )
                _keep_links_inside(task.folder, self.folder)
            elif task and self.folder and task.repo and task.commit:
                git.check_out(task.repo, task.commit, self.folder)
                git.keep_base(self.folder, self.root / "base")
        except OSError as error:
            raise InputError(f"Cannot make a starting state in {self.root}: {error}") from None

    def diff_size(self) -> dict[str, float]:
        """Nothing unless it began as a commit, or if what the agent left cannot be measured."""
        if self.folder and self._task and self._task.repo:
            with suppress(InputError):
                return git.diff_size(self.folder, self.root / "base")
        return {}

    def remove(self) -> None:
        shutil.rmtree(self.root, ignore_errors=True)


def left_out(withheld: frozenset[Path], parent: str, names: Iterable[str]) -> set[str]:
    """Those of a folder's entries that are no part of a starting state."""
    return {name for name in names if name == ".surefoot" or Path(parent, name) in withheld}


def _keep_links_inside(source: Path, copy: Path) -> None:
    """A link to the task's own files must lead to their copies, or one run could change the next."""
    for link in filter(Path.is_symlink, list(copy.rglob("*"))):
        target = (source / link.relative_to(copy)).resolve()
        link.unlink()
        link.symlink_to(copy / target.relative_to(source) if target.is_relative_to(source) else target)
