"""Reads a repository without changing it, and builds new ones that hold a single commit's files."""

import os
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from surefoot.errors import InputError
from surefoot.evaluation.commands import GIT_LOCATIONS
from surefoot.text import shorten

_LITERAL = {"GIT_LITERAL_PATHSPECS": "1", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1"}
# The same on every machine, whatever hooks, filters and identity its user has set up.
_NEUTRAL = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"} | {
    f"GIT_{role}_{part}": value
    for role in ("AUTHOR", "COMMITTER")
    for part, value in (("NAME", "Surefoot"), ("EMAIL", "surefoot@localhost"), ("DATE", "2000-01-01T00:00Z"))
}
# Left by running the code, and no part of a change.
_IGNORED = "__pycache__/\n.pytest_cache/\n.mypy_cache/\n.ruff_cache/\nnode_modules/\n"


def git(folder: Path, *words: str, stdin: bytes = b"", variables: Mapping[str, str] | None = None) -> bytes:
    """Its output. Raises InputError."""
    environment = {name: value for name, value in os.environ.items() if name not in GIT_LOCATIONS}
    try:
        ended = subprocess.run(
            ["git", "-C", str(folder), *words],
            input=stdin,
            capture_output=True,
            env={**environment, **_LITERAL, **(variables or {})},
            start_new_session=True,  # or Ctrl-C would look like a failure of git's
        )
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot run git: {error}.") from None
    if ended.returncode:
        why = shorten(ended.stderr.decode(errors="replace"), 300).removeprefix("fatal: ")
        raise InputError(f"git failed in {folder}: {why}")
    return ended.stdout


def resolve(repo: Path, name: str) -> str:
    """The full id of a commit."""
    git(repo, "rev-parse", "--git-dir")
    try:
        return git(repo, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}").decode().strip()
    except InputError:
        raise InputError(f"{repo} has no commit {shorten(name, 60)!r}.") from None


def check_out(repo: Path, commit: str, folder: Path, base: Path) -> None:
    """Only the objects of that commit's tree are copied, so no history can be read from the folder."""
    tree, form = git(repo, "rev-parse", f"{commit}^{{tree}}", "--show-object-format").decode().split()
    pack = git(repo, "pack-objects", "--revs", "--stdout", "--window=0", "-q", stdin=f"{tree}\n".encode())
    folder.mkdir()

    def inside(*words: str, stdin: bytes = b"") -> str:
        return git(folder, *words, stdin=stdin, variables=_NEUTRAL).decode().strip()

    inside("init", "-q", "--template=", "--initial-branch=main", f"--object-format={form}")
    inside("index-pack", "--stdin", stdin=pack)
    inside("reset", "-q", "--hard", inside("commit-tree", "-m", "Starting state", tree))
    # A copy to measure the diff against, since an agent may commit, reset or delete its own.
    shutil.copytree(folder / ".git", base)
    (base / "info").mkdir(exist_ok=True)
    (base / "info" / "exclude").write_text(_IGNORED)


def diff_size(folder: Path, base: Path) -> dict[str, float]:
    """Files changed, and lines added plus removed. Ignored files do not count."""
    variables = _NEUTRAL | {"GIT_DIR": str(base), "GIT_WORK_TREE": str(folder)}
    git(folder, "add", "--all", variables=variables)
    listed = git(folder, "diff-index", "--cached", "--numstat", "-M", "HEAD", variables=variables)
    counts = [line.split(b"\t")[:2] for line in listed.splitlines()]
    lines = sum(int(count) for pair in counts for count in pair if count.isdigit())
    return {"diff_files": len(counts), "diff_lines": lines}


def restore(repo: Path, commit: str, paths: Sequence[str], folder: Path) -> None:
    """Make these files as they are in the commit. Those that it lacks are removed."""
    entries = {}
    for entry in git(repo, "ls-tree", "-r", "-z", "--full-tree", commit).split(b"\0")[:-1]:
        about, _, name = entry.partition(b"\t")
        entries[os.fsdecode(name)] = about.decode().split()
    for path in sorted(paths, key=entries.__contains__):
        mode, kind, blob = entries.get(path, (None, None, ""))
        target = folder
        for part in Path(path).parts[:-1]:
            target /= part
            # Writing through a link that the agent left could reach outside the folder.
            if target.is_symlink() or target.is_file():
                target.unlink()
            target.mkdir(exist_ok=True)
        target = folder / path
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)
        target.unlink(missing_ok=True)
        if mode == "120000":
            target.symlink_to(os.fsdecode(git(repo, "cat-file", "blob", blob)))
        elif kind == "blob":
            target.write_bytes(git(repo, "cat-file", "blob", blob))
            target.chmod(0o755 if mode == "100755" else 0o644)
