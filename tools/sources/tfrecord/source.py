"""TFRecord files as records, without TensorFlow."""

from __future__ import annotations

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import IO

from recordio import RecordError, limits
from recordio._format import crc32c
from recordio._writing import check_size

from ..archives import MAX_FIELDS, ArchiveSource
from ..files import STREAM_ERRORS, InputFile, decompressor_of
from .example import FeatureType, Key, parse_example
from .zlib_file import open_zlib

Row = list[int]  # A file's number, a record's number in it, and its payload's start and length.

_HEAD_SIZE, _CRC_SIZE = 12, 4  # The head is the payload's length. A CRC ends each of the two.


def is_intact(data: bytes) -> bool:
    crc = crc32c(data[:-_CRC_SIZE])
    masked = ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
    return masked.to_bytes(_CRC_SIZE, "little") == data[-_CRC_SIZE:]


def _payload(data: bytes) -> bytes:
    if not is_intact(data):
        raise RecordError("its data does not match its CRC, so it is damaged")
    return data[:-_CRC_SIZE]


@dataclass
class TFRecordSource(ArchiveSource[Row]):
    """Pack TFRecord files.

    Each SRC holds Example or SequenceExample messages, plain or compressed with GZIP or ZLIB. A
    feature becomes a field. TensorFlow is not needed.
    """

    _types: dict[Key, FeatureType] = field(default_factory=dict)
    _records: int = 0

    def scan_file(self, number: int, file: InputFile) -> None:
        head = file.start()[:_HEAD_SIZE]
        if not is_intact(head):  # A plain file's first length may look like any signature.
            is_zlib = len(head) > 1 and head[0] & 0x8F == 8 and (head[0] << 8 | head[1]) % 31 == 0
            file.decompressor = open_zlib if is_zlib else decompressor_of(head)
        row = [number, 0]
        with file.open() as stream:
            try:
                while head := stream.read(_HEAD_SIZE):
                    self._scan_record(stream, head, row)
                    row[1] += 1
            except STREAM_ERRORS as error:
                cause = f"the file cannot be read on from there: {error}"
                self.refuse(f"{self.name(row)} and all after it", cause)

    def _scan_record(self, stream: IO[bytes], head: bytes, row: Row) -> None:
        if len(head) < _HEAD_SIZE:
            raise EOFError("it is truncated")
        start, length = stream.tell(), int.from_bytes(head[:-_CRC_SIZE], "little")
        if not is_intact(head) or length >= 2**48:
            kind = "damaged" if row[1] else "damaged, or not a TFRecord file (plain, GZIP or ZLIB)"
            raise OSError(f"a length does not match its CRC, so it is {kind}")
        size = length + _CRC_SIZE
        if length > limits.record_bytes:
            stream.seek(length, os.SEEK_CUR)
            size = _CRC_SIZE
        data = stream.read(size)
        try:
            check_size(length)
            if len(data) == size:
                self._see(_payload(data))
                self.add([*row, start, length])
        except RecordError as error:
            self.refuse(self.name(row), error)
        if len(data) < size:
            raise EOFError("it is truncated")

    def _see(self, payload: bytes) -> None:
        features = parse_example(payload)
        if len(self._types) + sum(key not in self._types for key in features) > MAX_FIELDS:
            raise RecordError(f"it brings the number of different features above {MAX_FIELDS:,}")
        self._records += 1
        for key, steps in features.items():
            if key not in self._types:
                self._types[key] = FeatureType(*key, key[0] in self.keep_bytes, self.recode)
            self._types[key].see(steps)

    def settle_fields(self) -> Collection[str]:
        self._types = dict(sorted(self._types.items()))
        for feature in self._types.values():
            feature.is_optional = feature.records < self._records
        return {name for name, _ in self._types}

    def name(self, row: Row) -> str:
        return f"{self.files[row[0]].name}, record {row[1]}"

    def load(self, row: Row) -> dict[str, object]:
        number, _, start, length = row
        features = parse_example(_payload(self.files[number].read(start, length + _CRC_SIZE)))
        record: dict[str, object] = {}
        for (name, is_sequence), feature in self._types.items():
            steps = features.get((name, is_sequence), ())
            taken = is_sequence and (name, False) in self._types
            fields = feature.fields(steps, f"{name}/sequence" if taken else name)
            if clash := record.keys() & fields.keys():
                raise RecordError(f"two features would both be the field {clash.pop()!r}")
            record |= fields
        return record
