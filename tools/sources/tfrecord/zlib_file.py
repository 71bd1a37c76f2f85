"""A zlib stream as a file, which the standard library offers only for gzip."""

from __future__ import annotations

import io
import zlib
from typing import Any, BinaryIO

_BLOCK_BYTES = 1 << 13


def open_zlib(file: str | BinaryIO, mode: str) -> BinaryIO:
    return io.BufferedReader(_Inflated(io.FileIO(file, mode) if isinstance(file, str) else file))


class _Inflated(io.RawIOBase):
    """Streams may follow one another, as `cat` leaves them. Seeking backwards starts again."""

    def __init__(self, file: BinaryIO) -> None:
        self._file, self._stream, self._position = file, zlib.decompressobj(), 0

    def readinto(self, buffer: Any) -> int:
        block = b""
        while not block:
            left = self._stream.unused_data if self._stream.eof else self._stream.unconsumed_tail
            data = left or self._file.read(_BLOCK_BYTES)
            if self._stream.eof:
                if not data:
                    return 0
                self._stream = zlib.decompressobj()
            block = self._stream.decompress(data, min(len(buffer), _BLOCK_BYTES))
            if not (block or data or self._stream.eof):
                raise EOFError("it is truncated")
        buffer[: len(block)] = block
        self._position += len(block)
        return len(block)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        target = offset + {io.SEEK_SET: 0, io.SEEK_CUR: self._position}[whence]
        if target < self._position:
            self._stream, self._position = zlib.decompressobj(), self._file.seek(0)
        while self._position < target and self.read(min(target - self._position, _BLOCK_BYTES)):
            pass
        return self._position

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()
