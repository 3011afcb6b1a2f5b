"""Writes a whole file or none of it."""

import os
from pathlib import Path

from surefoot.errors import InputError


def check_writable(path: Path) -> None:
    """For before the work whose result it will hold."""
    if os.path.isdir(path) or not os.path.isdir(path.parent):  # noqa: PTH112 - Path's raises on a long name
        raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")


def write_whole(path: Path, content: bytes) -> None:
    draft = path.parent / f".surefoot-{os.getpid()}{path.suffix}"
    try:
        if path.is_symlink() or (path.exists() and not path.is_file()):  # such as /dev/stdout
            path.write_bytes(content)
            return
        try:
            draft.write_bytes(content)
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Name another file.") from None
