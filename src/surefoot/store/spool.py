"""Holds records on disk while the store cannot take them. Any process may deliver them."""

import dataclasses
import os
import re
import stat
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import zstandard

import surefoot.records
from surefoot import jsonio
from surefoot.background import Cooldown
from surefoot.records import Graded, Probed, Record, Step
from surefoot.store.differences import Difference, Differences

# Time, process and size. A later format gets another suffix, and is left for the release that reads it.
_NAME = re.compile(r"\d{20}-\d+-(\d+)\.v[123]")
_PARTIAL = ".partial"
_BLOCK_BYTES = 4096
# Steps are most of the bytes and outcomes most of the value, so steps may fill only this much.
_SHARE_FOR_STEPS = 0.9
_RECOUNT_SECONDS = 1.0
_ABANDONED_SECONDS = 3600
_KINDS: dict[str, Any] = {
    name: kind for name, kind in vars(surefoot.records).items() if dataclasses.is_dataclass(kind)
} | {"Difference": Difference}


class SpoolFullError(OSError):
    pass


class Spool:
    """One file a batch, named so that sorting gives the order of writing.

    The second folder, under the system's temporary one, is for when the data folder itself is the trouble.
    """

    def __init__(self, data: Path, store: str | None, limit: int) -> None:
        """`store` names a database server, so that its records never go to another store."""
        own = data / (f"spool-{_digest(store)}" if store else "spool")
        self.folders = [own]
        with suppress(OSError):
            self.folders.append(Path(tempfile.gettempdir(), f"surefoot-spool-{_digest(str(own))}"))
        self.limit = limit
        self._size = self._latest = 0
        self._counted = Cooldown()
        self._differences = Differences()

    def files(self) -> list[Path]:
        """Oldest first."""
        found = ((name, folder) for name, folder in self._entries() if _NAME.fullmatch(name))
        return [folder / name for name, folder in sorted(found)]

    def size(self) -> int:
        return sum(int(named[1]) for name, _ in self._entries() if (named := _NAME.fullmatch(name)))

    def add(self, records: Sequence[Record]) -> None:
        """Takes what `Redactor.record` returned. Raises SpoolFullError, or OSError if nowhere is writable."""
        self._differences.write(records, self._add)

    def _add(self, records: Sequence[Record | Difference]) -> None:
        encoded = jsonio.dumps(list(map(_encode, records)))
        content = zstandard.ZstdCompressor(1, write_checksum=True).compress(encoded)
        size = -(-len(content) // _BLOCK_BYTES) * _BLOCK_BYTES
        if not self._counted.seconds_left:
            self._size = self.size()
            self._counted.start(_RECOUNT_SECONDS)
        has_steps = any(isinstance(record, Step | Difference | Probed) for record in records)
        if self._size + size > self.limit * (_SHARE_FOR_STEPS if has_steps else 1):
            raise SpoolFullError("The spool is full.")
        self._latest = max(time.time_ns(), self._latest + 1)  # the clock may be set back
        name = f"{self._latest:020d}-{os.getpid()}-{size}.v3"
        for folder in self.folders:
            try:
                _write(folder / name, content, durable=any(isinstance(each, Graded) for each in records))
            except OSError:
                if folder is self.folders[-1]:
                    raise
            else:
                self._size += size
                return

    def read(self, file: Path) -> list[Record | Difference]:
        """Nothing if another process has delivered it. Raises ValueError where it is damaged."""
        try:
            return list(map(_decode, jsonio.loads(zstandard.decompress(file.read_bytes()))))
        except FileNotFoundError:
            return []
        except (zstandard.ZstdError, LookupError, TypeError) as error:
            raise ValueError(type(error).__name__) from None

    def remove(self, file: Path) -> None:
        file.unlink(missing_ok=True)
        self._counted.end()

    def tidy(self) -> None:
        """Remove what a killed process left half written, and the folders once they are empty."""
        self._differences.forget()  # or the next outage would lean on steps that may be pruned by then
        for name, folder in self._entries():
            with suppress(OSError):
                path = folder / name
                if name.endswith(_PARTIAL) and time.time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    path.unlink()
        for folder in self.folders:
            with suppress(OSError):
                folder.rmdir()

    def _entries(self) -> Iterator[tuple[str, Path]]:
        for folder in self.folders:
            with suppress(OSError):
                _require_own(folder)
                yield from ((name, folder) for name in os.listdir(folder))  # noqa: PTH208 (far quicker)


def _digest(text: str) -> str:
    return sha256(os.fsencode(text)).hexdigest()[:16]


def _require_own(folder: Path) -> None:
    """Anyone may make a folder of that name among the temporary ones."""
    about = folder.lstat()
    if not stat.S_ISDIR(about.st_mode) or (hasattr(os, "geteuid") and about.st_uid != os.geteuid()):
        raise PermissionError(f"{folder} is not this user's folder.")


def _write(path: Path, content: bytes, *, durable: bool) -> None:
    path.parent.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.parent.mkdir(mode=0o700, exist_ok=True)
    _require_own(path.parent)
    handle, name = tempfile.mkstemp(_PARTIAL, dir=path.parent)
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(content)
            file.flush()
            if durable:
                os.fsync(handle)
        Path(name).replace(path)
    except OSError:
        Path(name).unlink(missing_ok=True)
        raise


def _encode(value: Any) -> list[Any]:
    """A kind and a value. The inside of plain JSON is never looked at, so no message can pose as a record.

    Spools of earlier releases have a tag on every field, which pydantic would neither write nor read.
    """
    if dataclasses.is_dataclass(value):
        fields = {field.name: _encode(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return [type(value).__name__, fields]
    if isinstance(value, tuple):
        return ["tuple", list(map(_encode, value))]
    return ["bytes", value.hex()] if isinstance(value, bytes) else ["json", value]


def _decode(tagged: list[Any]) -> Any:
    kind, value = tagged
    if kind == "json":
        return value
    if kind == "tuple":
        return tuple(map(_decode, value))
    if kind == "bytes":
        return bytes.fromhex(value)
    return _KINDS[kind](**{name: _decode(field) for name, field in value.items()})
