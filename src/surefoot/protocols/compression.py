"""Undo a body's content encoding, piece by piece and within a limit."""

from __future__ import annotations

import zlib
from typing import Any

from surefoot.errors import InputError
from surefoot.text import shorten

ENCODINGS = ("gzip", "deflate", "zstd", "identity")


class TooLargeError(InputError):
    def __init__(self, limit: int) -> None:
        super().__init__(f"The body is larger than the limit of {limit // 2**20:,} MiB.")


class UnknownEncodingError(InputError):
    def __init__(self, encoding: str) -> None:
        known = ", ".join(ENCODINGS)
        super().__init__(f"The content encoding {shorten(encoding, 40)!r} is not one of: {known}.")


class Decoder:
    """Raises InputError for an encoding that it does not know, damaged data, or more than `limit` bytes."""

    def __init__(self, encoding: str, limit: int) -> None:
        self._encoding = encoding.strip().lower().removeprefix("x-") or "identity"
        if self._encoding not in ENCODINGS:
            raise UnknownEncodingError(encoding)
        self._limit = self._room = limit
        self._inner: Any = None
        self._pieces: list[bytes] = []

    def decode(self, data: bytes) -> bytes:
        if not data or self._encoding == "identity":
            self.write(data)
        elif self._encoding == "zstd":
            self._unzstd(data)
        else:
            self._inflate(data)
        pieces, self._pieces = self._pieces, []
        return b"".join(pieces)

    def write(self, piece: bytes) -> int:
        self._room -= len(piece)
        if self._room < 0:
            raise TooLargeError(self._limit)
        self._pieces.append(piece)
        return len(piece)

    def _inflate(self, data: bytes) -> None:
        while data:
            if self._inner is None or self._inner.eof:  # gzip may come as several members
                # Some servers send `deflate` without zlib's header.
                bare = self._encoding == "deflate" and data[0] & 0x0F != zlib.DEFLATED
                self._inner = zlib.decompressobj(-zlib.MAX_WBITS if bare else 32 + zlib.MAX_WBITS)
            try:
                self.write(self._inner.decompress(data, self._room + 1))
            except zlib.error:
                raise self._damaged() from None
            data = self._inner.unused_data

    def _unzstd(self, data: bytes) -> None:
        import zstandard

        if self._inner is None:
            sink: Any = self
            self._inner = zstandard.ZstdDecompressor().stream_writer(sink)
        try:
            self._inner.write(data)
        except zstandard.ZstdError:
            raise self._damaged() from None

    def _damaged(self) -> InputError:
        return InputError(f"The body is not valid {self._encoding} data.")
