"""A binary file over a stored value."""

import io
import operator
import os
from typing import Any, SupportsIndex

from recordio._reading.stretch import Stretch


class ValueFile(io.BufferedIOBase):
    """It fetches at least `ahead` bytes at a time. A pickled one starts again at 0.

    Decoders seek and tell often, and io.BufferedReader drops its buffer when they visit the end.
    """

    def __init__(self, stretch: Stretch, ahead: int = 0) -> None:
        self._stretch, self._ahead = stretch, ahead
        self._position = self._held_from = 0
        self._held = memoryview(b"")

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: SupportsIndex, whence: int = os.SEEK_SET) -> int:
        origin = (0, self._position, self._stretch.size)[whence]
        if (position := origin + operator.index(offset)) < 0:
            raise OSError(f"cannot seek to {position}, before the start of the value")
        self._position = position
        return position

    def _next(self, size: int) -> memoryview:
        """Up to `size` bytes from the position, which stays where it is."""
        rest, start = self._stretch.size - self._position, self._position - self._held_from
        if (size := min(size, rest)) <= 0:
            return memoryview(b"")
        if start < 0 or start + size > len(self._held):
            (data,) = self._stretch.read([self._position], min(max(size, self._ahead), rest))
            if size > self._ahead:
                return data
            self._held, self._held_from, start = data, self._position, 0
        return self._held[start : start + size]

    def read(self, size: int | None = -1) -> bytes:
        data = self._next(self._stretch.size if size is None or size < 0 else size)
        self._position += len(data)
        return bytes(data)

    read1 = read

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        size = len(data := self._next(len(target)))
        target[:size] = data
        self._position += size
        return size

    def peek(self, size: int = 0) -> bytes:
        """`readline` uses this, and would otherwise read one byte at a time."""
        return bytes(self._next(max(size, 256)))

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[object, ...]:
        return ValueFile, (self._stretch, self._ahead)

    def __repr__(self) -> str:
        return f"<a file over a value of {self._stretch.size:,} bytes>"
