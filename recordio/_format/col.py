"""The .col file beside each part: its records' shapes and small values, field by field."""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from recordio._common import Array, Indices
from recordio._format import wire
from recordio._format.blocks import Piece
from recordio._format.codec_plain import to_text
from recordio._format.columns import Column, columns_in, joined_columns
from recordio._format.dtypes import dtype_of
from recordio._format.framing import crc32c
from recordio._format.index import Shard

SUFFIX = ".col"
FIRST_READ = 1 << 16  # Enough for all of a usual file, so that it costs one request.

# Magic, version, records, part bytes, part SHA-256, then the directory's size and checksum.
_HEADER = struct.Struct("<8sQQQ32sII")

Read = Callable[[int, int], bytes]  # From a start, and a length.


class Collector:
    """Is shown a part's messages, many at a time, and builds its .col file."""

    def __init__(self) -> None:
        self._columns: dict[str, list[Column]] = {}

    def add(self, buffer: Piece, messages: Indices) -> None:
        if not self._columns:
            first = memoryview(buffer)[slice(*messages[0])]
            self._columns = {to_text(key): [] for key in wire.keys_in(first)}
        found = columns_in(buffer, messages, list(self._columns))
        for columns, column in zip(self._columns.values(), found, strict=True):
            columns.append(column)

    def build(self, shard: Shard) -> bytes:
        directory: dict[str, dict[str, object]] = {}
        sections, offset = [], 0
        for name, columns in self._columns.items():
            directory[name] = {}
            for part, array in _stored(joined_columns(columns)).items():
                sections.append(data := array.tobytes())
                directory[name][part] = [array.dtype.str, array.shape, offset, crc32c(data)]
                offset += len(data)
        text = json.dumps(directory, separators=(",", ":")).encode()
        return b"".join([_header(shard, text), text, *sections])


def _header(shard: Shard, directory: bytes) -> bytes:
    identity = shard.records, shard.bytes, bytes.fromhex(shard.sha256)
    return _HEADER.pack(b"OFRECCOL", 1, *identity, len(directory), crc32c(directory))


def _stored(column: Column) -> dict[str, Array]:
    parts = {part: array for part, array in column._asdict().items() if array is not None}
    for part in parts.keys() & {"present", "shapes"}:
        if (parts[part] == parts[part][:1]).all():
            parts[part] = parts[part][:1]
    return {part: _narrowed(array) for part, array in parts.items()}


def _narrowed(array: Array) -> Array:
    if array.dtype != np.int64:
        return array
    low, high = array.min(initial=0), array.max(initial=0)
    fitting = (
        t for t in ("i1", "<i2", "<i4") if np.iinfo(t).min <= low and high <= np.iinfo(t).max
    )
    return array.astype(next(fitting, "<i8"))


class ColumnFile:
    """Raises one of MALFORMED, or KeyError, where it is damaged or is not the shard's."""

    def __init__(self, start: bytes, read: Read, shard: Shard) -> None:
        self._start, self._read_further, self._records = start, read, shard.records
        text = self._read(_HEADER.size, int.from_bytes(start[64:68], "little"))
        if start[: _HEADER.size] != _header(shard, text):
            raise ValueError("its header is not that of the shard")
        self._directory: Mapping[str, Mapping[str, list[Any]]] = dict(json.loads(text))
        self._body = _HEADER.size + len(text)

    def _read(self, start: int, length: int) -> bytes:
        if start + length <= len(self._start) or len(self._start) < FIRST_READ:
            return self._start[start : start + length]
        return self._read_further(start, length)

    def column(self, name: str, *wanted: str) -> Column:
        """With `present` and those of the `wanted` parts that the file has."""
        sections = self._directory[name]
        present = self._section(*sections["present"]).astype(bool, copy=False)
        present = present.repeat(self._records) if len(present) == 1 else present
        parts = {part: self._section(*sections[part]) for part in wanted if part in sections}
        count = int(np.count_nonzero(present))
        if len(parts.get("shapes", ())) == 1:
            parts["shapes"] = parts["shapes"].repeat(count, 0)
        lengths = {"text": int(parts["text_sizes"].sum())} if "text" in parts else {}
        is_whole = all(len(array) == lengths.get(part, count) for part, array in parts.items())
        if present.shape != (self._records,) or not is_whole:
            raise ValueError("its rows are not the shard's records")
        return Column(present, **parts)

    def _section(self, text: str, shape: list[int], offset: int, checksum: int) -> Array:
        dtype = dtype_of(str(text))
        data = self._read(self._body + max(offset, 0), max(math.prod(shape), 0) * dtype.itemsize)
        if crc32c(data) != checksum:
            raise ValueError("a checksum does not match")
        return np.frombuffer(data, dtype).reshape(shape)
