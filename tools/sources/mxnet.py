"""MXNet's .rec files of images as records, without MXNet."""

from __future__ import annotations

import io
import math
import os
import struct
from collections.abc import Collection
from dataclasses import dataclass
from typing import IO

import numpy as np

from recordio import RecordError, limits
from recordio._common import Array, counted
from recordio._format import LABEL

from .archives import ArchiveSource
from .files import STREAM_ERRORS, InputFile, decompressor_of

Row = list[int]  # A file's number, a record's number in it, and the record's start and end.

MAGIC = struct.pack("<I", 0xCED7230A)

_HEADER = struct.Struct("<IfQQ")  # The count of labels that follow, or 0 and a label; two ids.
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)


def _payload(stream: IO[bytes]) -> bytes | None:
    """The next record. The writer cuts one wherever it holds the magic number, and drops that."""
    pieces: list[bytes] = []
    total = 0
    while head := stream.read(8):
        if len(head) < 8:
            break
        role, size = divmod(int.from_bytes(head[4:], "little"), 1 << 29)
        if head[:4] != MAGIC or role not in ((_MIDDLE, _LAST) if pieces else (_WHOLE, _FIRST)):
            raise OSError("it is damaged, or no .rec file")
        if (total := total + size + len(MAGIC)) > limits.record_bytes:
            raise OSError(f"it is over the limit of {limits.record_bytes:,} bytes for a record")
        if len(data := stream.read(size + -size % 4)) < size:
            break
        pieces.append(data[:size])
        if role in (_WHOLE, _LAST):
            return MAGIC.join(pieces)
    if head or pieces:
        raise EOFError("it is truncated")
    return None


def _parsed(payload: bytes) -> tuple[int, Array, bytes]:
    """The id, the labels and the image."""
    count, label, number, _ = _HEADER.unpack_from(payload.ljust(_HEADER.size))
    if len(payload) < (end := _HEADER.size + 4 * count):
        raise RecordError("it lacks the header that im2rec gives an image")
    labels = (
        np.frombuffer(payload, "<f4", count, _HEADER.size) if count else np.array([label], "f4")
    )
    return number, labels, payload[end:]


@dataclass
class MXNetSource(ArchiveSource[Row]):
    """InsightFace's files also have records of two numbers and no image, which give ranges."""

    classes: Collection[str] = ()
    _ranges: int = 0
    _has_several: bool = False
    _are_classes: bool = True  # Whether each first label is a whole number.
    _highest: float = 0

    def scan_file(self, number: int, file: InputFile) -> None:
        file.decompressor = decompressor_of(file.start())
        row, start = [number, 0], 0
        with file.open() as stream:
            try:
                while (payload := _payload(stream)) is not None:
                    self._see([*row, start, start := stream.tell()], payload)
                    row[1] += 1
                if row[1] < (listed := _listed_records(file)):
                    raise EOFError(f"it is truncated, since its .idx lists {listed:,} records")
            except STREAM_ERRORS as error:
                self.refuse(f"{self.name(row)} and all after it", error)

    def _see(self, row: Row, payload: bytes) -> None:
        try:
            _, labels, image = _parsed(payload)
        except RecordError as error:
            return self.refuse(self.name(row), error)
        if len(labels) == 2 and not image:
            self._ranges += 1
            return
        self._has_several |= len(labels) > 1
        self._are_classes &= math.isfinite(first := float(labels[0])) and first.is_integer()
        self._highest = max(self._highest, first)
        self.add(row)

    def settle_fields(self) -> Collection[str]:
        self._has_class = self._are_classes and bool(self._ranges or not self._has_several)
        if self.classes and not (self._has_class and self._highest < len(self.classes)):
            raise RecordError(
                f"not every label is the number of one of the {len(self.classes):,} classes that "
                "--classes-from names. Give another list, or none."
            )
        if self._ranges:
            ranges = counted(self._ranges, "record")
            self.notes.append(f"Passed over {ranges} of InsightFace's header and identities.")
        return ()

    def name(self, row: Row) -> str:
        return f"{self.files[row[0]].name}, record {row[1]}"

    def load(self, row: Row) -> dict[str, object]:
        file, _, start, end = row
        stream = io.BytesIO(self.files[file].read(start, end - start))
        number, labels, image = _parsed(_payload(stream) or b"")
        record: dict[str, object] = {"encoded": self.recode(image)}
        if self._has_class:
            record[LABEL] = int(labels[0])
        if self._has_several or not self._has_class:
            record["labels"] = labels
        return {**record, "id": number}


def _listed_records(file: InputFile) -> int:
    """A file that is cut between two records shows it only by the index beside it."""
    path = os.path.splitext(file.name)[0] + ".idx"
    if not os.path.isfile(path):
        return 0
    with open(path, "rb") as lines:
        return sum(map(bool, map(bytes.strip, lines)))
