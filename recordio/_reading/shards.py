"""Fetches checked messages by record number, with ranged reads of any folder."""

from __future__ import annotations

import bisect
from collections.abc import Sequence
from typing import NamedTuple

from recordio._common import Array, CorruptRecordError, Indices, RecordError, limits
from recordio._format import Index, Shard, framing, idx
from recordio._storage import Folder, Range

_MAX_CACHED_TABLE_BYTES = 32 << 20

Span = tuple[int, int, int]  # A frame's start, its checksum by the .idx, and its end.
# A field's name, then where its values go. take_column in _c/bind_gather.c has the forms.
Destination = tuple[object, ...]


class ValueDestination(NamedTuple):
    """A field that has one encoding in every record, each value of which fills a row."""

    name: bytes
    encoding: bytes
    batch: Array
    rows: Indices
    row_bytes: int


def missing_file(folder: Folder, name: str) -> RecordError:
    if name.endswith(idx.SUFFIX):
        return idx.unusable(folder.locate(name), "is missing")
    return RecordError(
        f"{folder.locate(name)} is missing. Restore it from a copy, or save the other shards' "
        "records with `recordio repair`."
    )


class Shards:
    """The portable way to read records, and the one that explains every failure.

    `tables` stands in for the .idx files of a folder that has none; those hold no checks.
    """

    can_gather = False

    def __init__(
        self, folder: Folder, index: Index, verify: bool, tables: Sequence[bytes] | None = None
    ) -> None:
        self.folder = folder
        self.index = index
        self.verify = verify
        self._has_checks = tables is None
        self._tables = dict(enumerate(tables or ()))
        self._keeps_tables = idx.file_size(index.records) <= _MAX_CACHED_TABLE_BYTES
        self._opened = set(self._tables)

    def message(self, record: int) -> bytes:
        return self._read_ranged([record])[0]

    def messages(self, records: Indices) -> list[bytes]:
        return self._read_ranged(records.tolist())

    def gather(self, records: Indices, columns: Sequence[Destination]) -> bool | None:
        """Put fields straight into their batches.

        False where any does not fit, and None where these records must be read another way.
        """
        return None

    def read_ahead(self, records: Indices) -> None:
        """A hint that these records, in ascending order, will be read soon."""

    def close(self) -> None:
        """Let go of whatever is held open."""

    def damaged(self, record: int, cause: str) -> CorruptRecordError:
        """The error for a record whose message was read but makes no sense."""
        shard, (offset, _, _) = self.span(record)
        return CorruptRecordError(self.folder.locate(shard.name), record, offset, cause)

    def span(self, record: int) -> tuple[Shard, Span]:
        number = self._shard_of(record)
        return self.index.shards[number], self._spans([number], [record])[0]

    def _shard_of(self, record: int) -> int:
        return bisect.bisect_right(self.index.starts, record) - 1

    def _read_ranged(self, records: list[int]) -> list[bytes]:
        numbers = [self._shard_of(record) for record in records]
        shards = [self.index.shards[number] for number in numbers]
        spans = self._spans(numbers, records)
        longest = framing.LENGTH.size + limits.record_bytes
        # Of a frame over the limit, only its length is read, for the message.
        frames = self._read_frames(
            [
                (shard.name, start, end - start if end - start <= longest else framing.LENGTH.size)
                for shard, (start, _, end) in zip(shards, spans, strict=True)
            ]
        )
        return list(map(self._checked_message, frames, records, shards, spans))

    def _read_frames(self, ranges: list[Range]) -> list[bytes]:
        return self._read(ranges)

    def _read(self, ranges: list[Range]) -> list[bytes]:
        try:
            return self.folder.read_ranges(ranges)
        except FileNotFoundError:
            for name in dict.fromkeys(name for name, _, _ in ranges):
                try:
                    self.folder.read(name, 0, 1)
                except FileNotFoundError:
                    raise missing_file(self.folder, name) from None
            return self.folder.read_ranges(ranges)  # It is back.

    def _open(self, numbers: list[int]) -> None:
        """Check the headers of these shards' .idx files, and keep small files whole."""
        shards = [self.index.shards[number] for number in numbers]
        keep = self._keeps_tables
        ranges = [
            (shard.name + idx.SUFFIX, 0, idx.file_size(shard.records if keep else 0))
            for shard in shards
        ]
        for number, shard, data in zip(numbers, shards, self._read(ranges), strict=True):
            idx.check_header(data, shard, self._table_location(shard))
            if keep:
                self._tables[number] = data
            self._opened.add(number)

    def _table_location(self, shard: Shard) -> str:
        return self.folder.locate(shard.name + idx.SUFFIX)

    def _spans(self, numbers: list[int], records: list[int]) -> list[Span]:
        if unopened := set(numbers) - self._opened:
            self._open(sorted(unopened))
        size, shards = idx.SPAN.size, self.index.shards
        places = [
            (number, idx.entry_position(record - self.index.starts[number]))
            for number, record in zip(numbers, records, strict=True)
        ]
        if self._tables:
            entries = [self._tables[number][at : at + size] for number, at in places]
        else:
            entries = self._read(
                [(shards[number].name + idx.SUFFIX, at, size) for number, at in places]
            )
        spans = []
        for number, record, entry in zip(numbers, records, entries, strict=True):
            start, check, end = idx.SPAN.unpack(entry) if len(entry) == size else (0, 0, 0)
            if not start + framing.LENGTH.size < end <= shards[number].bytes:
                location = self._table_location(shards[number])
                raise idx.unusable(location, f"is cut or damaged at record {record}")
            place = record - self.index.starts[number]
            spans.append((start, idx.checksum_in(check, shards[number], place), end))
        return spans

    def _checked_message(self, frame: bytes, record: int, shard: Shard, span: Span) -> bytes:
        start, expected, end = span
        message = frame[framing.LENGTH.size :]
        problem = _frame_problem(frame, end - start - framing.LENGTH.size)
        if problem is None:
            problem = self._checksum_problem(message, shard, expected)
        if problem is not None:
            raise CorruptRecordError(self.folder.locate(shard.name), record, start, problem)
        return message

    def _checksum_problem(self, message: bytes, shard: Shard, expected: int) -> str | None:
        if shard.checksummed:
            if self.verify and not framing.has_valid_checksum(message):
                return "its checksum does not match"
            checksum = framing.stored_checksum(message)
        elif self.verify and self._has_checks:
            checksum = framing.crc32c(message)
        else:
            return None
        if self._has_checks and checksum != expected:
            return (
                "its checksum is not the one in the .idx file, so the part has changed, or the "
                ".idx is damaged (`recordio index` rebuilds that)"
            )
        return None


def _frame_problem(frame: bytes, expected: int) -> str | None:
    if len(frame) < framing.LENGTH.size:
        return "the part was cut short before it"
    (length,) = framing.LENGTH.unpack_from(frame)
    if length != expected:
        return (
            f"its frame claims {length:,} bytes where the .idx file says {expected:,} "
            "(if the .idx is at fault, `recordio index` rebuilds it)"
        )
    if length > limits.record_bytes:
        return framing.length_problem(length, length)
    if len(frame) - framing.LENGTH.size < length:
        return "the part was cut short inside it"
    return None
