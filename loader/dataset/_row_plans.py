"""Which stretches of which documents make each row of packed sequences."""

from __future__ import annotations

import bisect
import itertools
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from loader._common import joined_ranges
from recordio._common import Indices, kernels

Lengths = NDArray[np.uint32]

# Best fit leaves about one row of a window half empty, and its cost grows with the window.
_WINDOW_ROWS = 384


class Layout(NamedTuple):
    """Of some rows, in a flattened batch."""

    documents: Indices
    pieces: Indices  # For each of those, as `copy_pieces` takes them. None is empty.
    padding: list[slice]


class Plan(Protocol):
    size: int
    manner: str  # For a saved state, in the words of the arguments.

    def layout(self, rows: Indices, targets: Indices) -> Layout:
        """`targets` are the places of these rows in their batch."""

    def first_documents(self, rows: Indices) -> Indices: ...

    def first_rows(self, documents: Indices) -> Indices:
        """The number of rows that belong before each document, as near as the plan allows."""


class EndToEnd:
    """The documents in one line, which is cut into rows."""

    manner = "split=True"

    def __init__(self, lengths: Lengths, row_length: int) -> None:
        self._offsets = np.zeros(len(lengths) + 1, np.int64)
        self._offsets[1:] = lengths
        self._offsets.cumsum(out=self._offsets)
        self._length, self._total = row_length, int(self._offsets[-1])
        self.size = -(-self._total // row_length)

    def first_documents(self, rows: Indices) -> Indices:
        return self._offsets.searchsorted(rows * self._length, "right") - 1

    def first_rows(self, documents: Indices) -> Indices:
        return -(-self._offsets[documents] // self._length)

    def layout(self, rows: Indices, targets: Indices) -> Layout:
        cut = kernels.cut_rows if kernels else _cut_rows
        numbers = np.frombuffer(cut(self._offsets, self._length, rows, targets), np.int64)
        count = len(numbers) // 5  # The documents come first, and then their pieces.
        spare = self.size * self._length - self._total
        ends = [(at + 1) * self._length for at in targets[rows == self.size - 1].tolist()]
        padding = [slice(end - spare, end) for end in ends]
        return Layout(numbers[:count], numbers[count:].reshape(count, 4), padding)


def _cut_rows(offsets: Indices, length: int, rows: Indices, targets: Indices) -> bytes:
    begins, ends = rows * length, np.minimum((rows + 1) * length, offsets[-1])
    firsts = offsets.searchsorted(begins, "right") - 1
    documents, row = joined_ranges(firsts, offsets.searchsorted(ends) - firsts)
    begin, end = offsets[documents], offsets[documents + 1]
    start, stop = np.maximum(begin, begins[row]), np.minimum(end, ends[row])
    places = targets[row] * length + start - begins[row]
    pieces = np.stack([start - begin, stop - start, places, end - begin], 1)
    return bytes(documents[start < stop].tobytes() + pieces[start < stop].tobytes())


class BestFit:
    """Whole documents, longest first, each in the fullest row of its window that has room.

    A longer document than a row is cut into full rows and a rest, or with `truncates` loses all
    but its first row. No window crosses a shard's start, unless shards are smaller than windows.
    """

    def __init__(self, lengths: Lengths, row_length: int, truncates: bool, shards: Indices) -> None:
        self._lengths, self._length = lengths, row_length
        self.manner = "split=False, truncated" if truncates else "split=False"
        self._windows = _windows(lengths, row_length, shards)
        parts = lengths > 0 if truncates else (lengths + np.uint32(row_length - 1)) // row_length
        # Each row's pieces lie together here. Narrow types keep a large plan small.
        self._documents = np.empty(parts.sum(dtype=np.int64), np.min_scalar_type(len(lengths)))
        self._parts = np.empty(len(self._documents), np.min_scalar_type(parts.max(initial=0)))
        sizes, done = [], 0
        for first, end in itertools.pairwise(self._windows.tolist()):
            own = parts[first:end].astype(np.int64)
            numbers, documents = joined_ranges(np.zeros_like(own), own)
            rows = _fitted(self._counts(first + documents, numbers), row_length)
            order = rows.argsort(kind="stable")
            self._documents[done : done + len(rows)] = first + documents[order]
            self._parts[done : done + len(rows)] = numbers[order]
            done += len(rows)
            sizes.append(np.bincount(rows).astype(np.min_scalar_type(row_length)))
        self._window_rows = np.cumsum([0, *map(len, sizes)])
        self._firsts = np.concatenate(
            [[0], *sizes], dtype=np.min_scalar_type(done), casting="unsafe"
        )
        self._firsts.cumsum(out=self._firsts)
        self.size = len(self._firsts) - 1

    def _counts(self, documents: Indices, parts: Indices) -> Indices:
        counts: Indices = np.minimum(self._lengths[documents] - parts * self._length, self._length)
        return counts

    def first_documents(self, rows: Indices) -> Indices:
        return np.asarray(self._documents[self._firsts[rows]], np.int64)

    def first_rows(self, documents: Indices) -> Indices:
        rows: Indices = self._window_rows[self._windows.searchsorted(documents)]
        return rows

    def layout(self, rows: Indices, targets: Indices) -> Layout:
        firsts = self._firsts[rows].astype(np.int64)
        sizes = self._firsts[rows + 1].astype(np.int64) - firsts
        own, row = joined_ranges(firsts, sizes)
        documents = self._documents[own].astype(np.int64)
        parts = self._parts[own].astype(np.int64)
        counts = self._counts(documents, parts)
        heads = sizes.cumsum() - sizes  # Each row's first piece.
        before = counts.cumsum() - counts  # The tokens in all earlier pieces.
        begins = targets * self._length
        places = before + (begins - before[heads])[row]
        pieces = np.stack([parts * self._length, counts, places, self._lengths[documents]], 1)
        used = zip(begins.tolist(), np.add.reduceat(counts, heads).tolist(), strict=True)
        padding = [slice(at + n, at + self._length) for at, n in used if n < self._length]
        return Layout(documents, pieces, padding)


def _windows(lengths: Lengths, row_length: int, shards: Indices) -> Indices:
    """Each window's first document, and then the number of documents."""
    total = int(np.minimum(lengths, row_length).sum(dtype=np.int64))
    count = max(total // (_WINDOW_ROWS * row_length), 1)
    edges = shards if count >= len(shards) - 1 else np.array([0, len(lengths)])
    starts = []
    for first, end in itertools.pairwise(np.unique(edges).tolist()):
        own = max((end - first) * count // len(lengths), 1)
        starts += [first + (end - first) * number // own for number in range(own)]
    return np.array([*starts, len(lengths)])


def _fitted(counts: Indices, row_length: int) -> NDArray[np.unsignedinteger]:
    """Each piece's row. The narrow types let NumPy sort by radix."""
    order = (row_length - counts).astype(np.min_scalar_type(row_length)).argsort(kind="stable")
    in_order, taken = counts[order].astype(np.uint32), np.empty(len(counts), np.uint32)
    (kernels.best_fit if kernels else _best_fit)(in_order, row_length, taken)
    rows = np.empty(len(counts), np.min_scalar_type(taken.max(initial=0)))
    rows[order] = taken
    return rows


def _best_fit(lengths: Lengths, capacity: int, rows: NDArray[np.uint32]) -> None:
    rooms: list[tuple[int, int]] = []  # The room and number of each row that has any, sorted.
    numbers = itertools.count()
    for at, length in enumerate(lengths.tolist()):
        place = bisect.bisect_left(rooms, (length, 0))
        room, row = rooms.pop(place) if place < len(rooms) else (capacity, next(numbers))
        rows[at] = row
        if room > length:
            bisect.insort(rooms, (room - length, row))
