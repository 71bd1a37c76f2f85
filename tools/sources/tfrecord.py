"""TFRecord files as records, without TensorFlow."""

from __future__ import annotations

import os
import struct
from collections.abc import Collection, Sequence
from typing import Any, BinaryIO

from recordio import RecordError, limits
from recordio._format import crc32c
from recordio._writing import check_size

from .archives import MAX_FIELDS, ArchiveSource
from .files import STREAM_ERRORS, InputFile
from .tf_example import FeatureType, Key, parse_example
from .zlib_file import open_zlib

_HEAD = struct.Struct("<QI")  # A payload's length, and the masked CRC of that length.
_CRC_SIZE = 4


def _masked_crc(data: bytes) -> int:
    crc = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def _checked(payload_and_crc: bytes) -> bytes:
    payload = payload_and_crc[:-_CRC_SIZE]
    if _masked_crc(payload) != int.from_bytes(payload_and_crc[-_CRC_SIZE:], "little"):
        raise RecordError("its data does not match its CRC, so it is damaged")
    return payload


class TFRecordSource(ArchiveSource):
    """A row is a file's number, a record's number in it, and the range of its payload and CRC."""

    def __init__(
        self, files: Sequence[InputFile], keep_bytes: Collection[str], keep_going: bool
    ) -> None:
        super().__init__(files, keep_bytes, keep_going)
        self._types: dict[Key, FeatureType] = {}
        self._records = 0

    def decompressor_of(self, start: bytes) -> Any:
        head = start[: _HEAD.size]
        # A plain file starts with a length, which may look like any signature.
        if len(head) == _HEAD.size and _masked_crc(head[:8]) == _HEAD.unpack(head)[1]:
            return None
        is_zlib = len(head) > 1 and head[0] & 0x8F == 8 and (head[0] << 8 | head[1]) % 31 == 0
        return open_zlib if is_zlib else super().decompressor_of(start)

    def scan_file(self, number: int) -> None:
        record = 0
        with self.files[number].open() as stream:
            try:
                while head := stream.read(_HEAD.size):
                    self._scan_record(stream, head, [number, record])
                    record += 1
            except STREAM_ERRORS as error:
                name = self.name([number, record]) + " and all after it"
                self.listing.refuse(name, f"the file cannot be read on from there: {error}")

    def _scan_record(self, stream: BinaryIO, head: bytes, row: list[int]) -> None:
        if len(head) < _HEAD.size:
            raise EOFError("it is truncated")
        length, crc = _HEAD.unpack(head)
        if _masked_crc(head[:8]) != crc or length >= 2**48:
            kind = "damaged" if row[1] else "damaged, or not a TFRecord file (plain, GZIP or ZLIB)"
            raise OSError(f"a length does not match its CRC, so it is {kind}")
        start, size = stream.tell(), length + _CRC_SIZE
        if length > limits.record_bytes:
            stream.seek(size - _CRC_SIZE, os.SEEK_CUR)
            size = _CRC_SIZE
        data = stream.read(size)
        try:
            check_size(length)
            if len(data) == size:
                self._see(_checked(data))
                self.listing.add([*row, start, size])
        except RecordError as error:
            self.listing.refuse(self.name(row), error)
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

    def name(self, row: list[Any]) -> str:
        return f"{self.files[row[0]].name}, record {row[1]}"

    def load(self, row: list[Any]) -> dict[str, Any]:
        number, _, start, size = row
        features = parse_example(_checked(self.reader.read(self.files[number], start, size)))
        record: dict[str, Any] = {}
        for (name, is_sequence), feature in self._types.items():
            steps = features.get((name, is_sequence))
            taken = is_sequence and (name, False) in self._types
            fields = feature.fields(steps, f"{name}/sequence" if taken else name)
            if clash := record.keys() & fields.keys():
                raise RecordError(f"two features would both be the field {clash.pop()!r}")
            record |= fields
        return record
