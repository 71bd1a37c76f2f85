"""Bytes that are read by range: those of a large record, verified, or those in memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from recordio._common import CorruptRecordError
from recordio._format import BLOCK, blocks, framing
from recordio._reading.shards import missing_file
from recordio._storage import Folder


class Stretch(Protocol):
    @property
    def size(self) -> int: ...

    def read(self, starts: Sequence[int], length: int) -> list[memoryview]:
        """`length` bytes from each start. All of them lie within `size`."""


@dataclass(frozen=True)
class InMemory:
    data: bytes

    @property
    def size(self) -> int:
        return len(self.data)

    def read(self, starts: Sequence[int], length: int) -> list[memoryview]:
        return [memoryview(self.data)[start : start + length] for start in starts]


@dataclass(frozen=True)
class Verified:
    """The `size` bytes from `start` of a record's body. It holds no file open, and pickles."""

    folder: Folder
    part: str
    record: int
    offset: int  # Of the frame in the part.
    checksums: NDArray[np.uint32]
    body_size: int
    start: int
    size: int

    def narrowed(self, start: int, end: int) -> Verified:
        return replace(self, start=self.start + start, size=end - start)

    def read(self, starts: Sequence[int], length: int) -> list[memoryview]:
        starts = [self.start + start for start in starts]
        runs = [(start // BLOCK, -(-(start + length) // BLOCK)) for start in starts]
        body = self.offset + framing.LENGTH.size
        ranges = [
            (self.part, body + first * BLOCK, min(end * BLOCK, self.body_size) - first * BLOCK)
            for first, end in runs
        ]
        try:
            found = self.folder.read_ranges(ranges)
        except FileNotFoundError:
            raise missing_file(self.folder, self.part) from None
        for (first, end), (_, at, size), data in zip(runs, ranges, found, strict=True):
            checksum = blocks.continued(self.checksums.item(first), data)
            if len(data) != size or checksum != self.checksums.item(end):
                cause = f"the checksum of its {size:,} bytes at offset {at:,} does not match"
                location = self.folder.locate(self.part)
                raise CorruptRecordError(location, self.record, self.offset, cause)
        pairs = zip(starts, found, strict=True)
        return [memoryview(data)[start % BLOCK :][:length] for start, data in pairs]
