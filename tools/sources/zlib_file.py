"""A zlib stream as a file, which the standard library offers only for gzip."""

from __future__ import annotations

import io
import zlib
from collections.abc import Iterator
from typing import Any, BinaryIO

_BLOCK_BYTES = 1 << 13


def open_zlib(file: str | BinaryIO, mode: str) -> BinaryIO:
    return io.BufferedReader(_Inflated(io.FileIO(file, mode) if isinstance(file, str) else file))


def _blocks(file: BinaryIO) -> Iterator[bytes]:
    """Streams may follow one another, as `cat` leaves them."""
    file.seek(0)
    data = b""
    while data := data or file.read(_BLOCK_BYTES):
        stream = zlib.decompressobj()
        while not stream.eof:
            data = data or file.read(_BLOCK_BYTES)
            if block := stream.decompress(data, _BLOCK_BYTES):
                yield block
            elif not data and not stream.eof:
                raise EOFError("it is truncated")
            data = stream.unused_data if stream.eof else stream.unconsumed_tail


class _Inflated(io.RawIOBase):
    """Seeking backwards starts again from the beginning."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._rewind()

    def _rewind(self) -> None:
        self._blocks, self._rest, self._position = _blocks(self._file), b"", 0

    def _take(self, most: int) -> bytes:
        block = self._rest or next(self._blocks, b"")
        block, self._rest = block[:most], block[most:]
        self._position += len(block)
        return block

    def readinto(self, buffer: Any) -> int:
        block = self._take(len(buffer))
        buffer[: len(block)] = block
        return len(block)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        target = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position}[whence]
        if target < self._position:
            self._rewind()
        while self._position < target and self._take(target - self._position):
            pass
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()
