"""Any rows of a table that lies in groups, each of which is read from its start."""

from __future__ import annotations

import bisect
import os
from abc import ABC, abstractmethod
from array import array
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from recordio import StorageError
from recordio._tables import pyarrow

from ..files import InputFile, Scratch

Table = Any  # Arrow's.

# A shuffled pack reads a whole group for each row.
_GROUP_BYTES, _SHUFFLED_GROUP_BYTES = 1 << 20, 1 << 14


@dataclass
class _Cursor:
    place: tuple[int, int]  # The process, since a fork shares a file's position, and the group.
    batches: Iterator[Table]
    start: int
    batch: Table = ()


class Groups(ABC):
    def __init__(self) -> None:
        self.starts = array("q", [0])  # The first row of each group, and then the end.
        self._cursor: _Cursor | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_cursor": None}

    @abstractmethod
    def batches(self, group: int) -> Iterator[Table]: ...

    def take(self, indices: Sequence[int]) -> Table:
        pieces = []
        for run in np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1):
            start, stop = int(run[0]), int(run[-1]) + 1
            while start < stop:
                cursor = self._moved_to(start)
                pieces.append(cursor.batch.slice(start - cursor.start, stop - start))
                start += len(pieces[-1])
        return pyarrow().concat_tables(pieces)

    def _moved_to(self, row: int) -> _Cursor:
        group, cursor = bisect.bisect_right(self.starts, row) - 1, self._cursor
        place = os.getpid(), group
        if not cursor or cursor.place != place or row < cursor.start:
            cursor = self._cursor = _Cursor(place, self.batches(group), self.starts[group])
        while row >= cursor.start + len(cursor.batch):
            cursor.start += len(cursor.batch)
            if (batch := next(cursor.batches, None)) is None:
                raise StorageError("a table has fewer rows than it claims. Fetch or save it anew.")
            cursor.batch = batch
        return cursor


class Spill(Groups):
    """A temporary copy of some batches, in groups that are cheap to reach."""

    def __init__(self, batches: Iterable[Table], scratch: Scratch, for_shuffle: bool) -> None:
        super().__init__()
        self._offsets = array("q", [0])
        size = _SHUFFLED_GROUP_BYTES if for_shuffle else _GROUP_BYTES
        self._file = InputFile(scratch.save(self._serialised(batches, size)))

    def _serialised(self, batches: Iterable[Table], size: int) -> Iterator[bytes]:
        arrow = pyarrow()
        for batch in batches:
            step = max(1, size * len(batch) // max(batch.nbytes, 1))
            for start in range(0, len(batch), step):
                group = batch.slice(start, step).replace_schema_metadata()
                with arrow.ipc.new_stream(sink := arrow.BufferOutputStream(), group.schema) as out:
                    out.write_table(group)
                yield (data := sink.getvalue().to_pybytes())
                self._offsets.append(self._offsets[-1] + len(data))
                self.starts.append(self.starts[-1] + len(group))

    def batches(self, group: int) -> Iterator[Table]:
        start, end = self._offsets[group : group + 2]
        yield pyarrow().ipc.open_stream(self._file.read(start, end - start)).read_all()
