"""JSON files inside a zip archive, which may use zstd."""

from __future__ import annotations

import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import zstandard

from surefoot.errors import InputError
from surefoot.files.json_records import parse_json
from surefoot.files.source import MAX_RECORD, Record, Source

# Past MAX_RECORD bytes in all. Logs that repeat their conversations reach a hundred or so.
MAX_RATIO = 500

_ZSTD = (20, 93)
_LOCAL_HEADER = struct.Struct("<26xHH")
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, zstandard.ZstdError, struct.error),
    *(EOFError, ValueError, RuntimeError, OSError, OverflowError),
)


class Archive:
    def __init__(self, source: Source, archive: zipfile.ZipFile) -> None:
        self._source, self._archive = source, archive
        # Of two entries with one name the later stands, as it does for whoever appended it.
        self.members = {member.filename: member for member in archive.infolist()}
        unpacked = sum(member.file_size for member in self.members.values())
        if unpacked > max(MAX_RECORD, MAX_RATIO * source.path.stat().st_size):
            raise InputError(f"{source.name} would unpack to more than {MAX_RATIO} times its size.")

    def record(self, name: str) -> Record:
        record, member = Record(f"{self._source.name}, {name}", None), self.members[name]
        if member.file_size > MAX_RECORD:
            record.problem = f"it unpacks to more than {MAX_RECORD:,} bytes."
            return record
        try:
            text = self._unpack(member).decode("utf-8-sig", "surrogateescape")
        except _DAMAGE as error:
            record.problem = f"it cannot be unpacked ({error})."
            return record
        return parse_json(text, record)

    def _unpack(self, member: zipfile.ZipInfo) -> bytes:
        """Never more than the size that the archive states, which may be a lie."""
        if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with self._archive.open(member) as packed:
                return packed.read(member.file_size + 1)
        if member.compress_type not in _ZSTD:
            raise ValueError(f"compression method {member.compress_type} is not supported")
        # zipfile reads zstd only from Python 3.14.
        with self._source.path.open("rb") as file:
            file.seek(member.header_offset)
            file.seek(sum(_LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))), 1)
            frames = file.read(min(member.compress_size, MAX_RECORD))
        reader = zstandard.ZstdDecompressor().stream_reader(frames, read_across_frames=True)
        data = reader.read(member.file_size + 1)
        if len(data) != member.file_size or zlib.crc32(data) != member.CRC:
            raise ValueError("its checksum is wrong")
        return data


@contextmanager
def open_archive(source: Source) -> Iterator[Archive]:
    try:
        archive = zipfile.ZipFile(source.path)
    except _DAMAGE:
        raise InputError(f"{source.name} is a zip archive that is damaged or unfinished.") from None
    with archive:
        yield Archive(source, archive)
