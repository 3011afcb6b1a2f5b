"""Changes a SQLite store on a full disk, where even deleting needs room, by way of a copy on another."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path

from surefoot.errors import StoreError

_SPARE_BYTES = 2**20


def lacks_room(path: Path) -> bool:
    """To rewrite the store in place takes a log as large as the store."""
    return path.exists() and shutil.disk_usage(path).free < _size(path) + _SPARE_BYTES


@contextmanager
def by_way_of_a_copy(path: Path, tell: Callable[[str], object]) -> Iterator[Path]:
    """Yields a data folder with a copy, which replaces the store unless the block raises."""
    with closing(sqlite3.connect(path, timeout=1, isolation_level=None)) as original:
        try:
            original.execute("PRAGMA locking_mode = EXCLUSIVE")
            original.execute("PRAGMA schema_version")  # takes the lock, and keeps it
        except sqlite3.Error as error:
            raise StoreError(
                f"The disk of {path} is nearly full, so it must be pruned in a copy, but: {error}. "
                "Stop the programs that use it, and run this command again."
            ) from None
        folder = Path(tempfile.mkdtemp(prefix="surefoot-pruned-"))
        copy, new = folder / path.name, path.with_name(f"{path.name}.new")
        try:
            _copy_out(original, copy)
            yield folder
            if copy.stat().st_size > shutil.disk_usage(path).free + _size(path):
                raise StoreError(f"Even pruned, {path} would not fit its disk. Prune more runs at once.")
        except BaseException:
            shutil.rmtree(folder, ignore_errors=True)
            raise
        try:
            if copy.stat().st_size > shutil.disk_usage(path).free:
                tell(f"Replacing {path}. Should this be cut short, copy {copy} in its place.")
                for file in _files(path):
                    with suppress(FileNotFoundError):
                        os.truncate(file, 0)
            _copy_in(copy, new, like=path.stat())
            new.replace(path)
            for file in _files(path)[1:]:
                file.unlink(missing_ok=True)
        except OSError as error:
            new.unlink(missing_ok=True)
            raise StoreError(
                f"Cannot write {path}: {error.strerror}. Make room, and copy {copy} in its place."
            ) from None
    shutil.rmtree(folder)


def _copy_out(original: sqlite3.Connection, copy: Path) -> None:
    try:
        with closing(sqlite3.connect(copy)) as target:
            original.backup(target)
    except sqlite3.Error as error:
        raise StoreError(
            f"The store's disk is nearly full, and it cannot be copied to {copy.parent}: {error}. "
            "Set TMPDIR to a folder with room for three copies of it."
        ) from None


def _copy_in(copy: Path, new: Path, like: os.stat_result) -> None:
    new.touch(mode=0o600)
    with copy.open("rb") as source, new.open("wb") as target:
        shutil.copyfileobj(source, target)
        target.flush()
        os.fsync(target.fileno())
    if new.stat().st_uid != like.st_uid:  # root may be pruning for the server's user
        os.chown(new, like.st_uid, like.st_gid)


def _files(path: Path) -> list[Path]:
    return [Path(f"{path}{suffix}") for suffix in ("", "-wal", "-shm")]


def _size(path: Path) -> int:
    return sum(file.stat().st_size for file in _files(path) if file.exists())
