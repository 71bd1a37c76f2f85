"""Reads some fields of a large record, or a part of one, and leaves the rest where it is."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recordio._common import Indices, limits
from recordio._format import MALFORMED, blocks, framing, to_bytes, wire
from recordio._reading.shards import Shards
from recordio._reading.stretch import Verified
from recordio._reading.value_file import ValueFile
from recordio.ofrecord_pb2 import Encoding, Feature

_OUTLINES_KEPT, _BYTES_HELD = 256, 1 << 16


class _Field(NamedTuple):
    entry: bytes | Verified  # A small one is held.
    value: tuple[Encoding, Verified] | None  # Where it is large, and lies there as it is.


class LargeRecords:
    def __init__(self, shards: Shards) -> None:
        self._shards = shards
        self._outline = functools.lru_cache(_OUTLINES_KEPT)(functools.partial(_outline, shards))

    def value(self, record: int, name: str) -> tuple[Encoding, Verified] | None:
        """None where the value must be read whole, with its record's other small ones."""
        field = self._outline(record).get(to_bytes(name))
        return field and field.value

    def messages(self, records: Indices, names: Sequence[str]) -> list[bytes]:
        """Messages that have these fields, and perhaps no others."""
        trim = functools.partial(self._trimmed, list(map(to_bytes, dict.fromkeys(names))))
        trimmed = self._shards.folder.map(trim, records.tolist())
        rest = records[np.array([message is None for message in trimmed], bool)]
        whole = iter(self._shards.messages(rest) if len(rest) else ())
        return [message or next(whole) for message in trimmed]

    def _trimmed(self, keys: list[bytes], record: int) -> bytes | None:
        fields = self._outline(record)
        if not fields or not all(key in fields for key in keys):
            return None
        entries = [fields[key].entry for key in keys]
        pieces = [e if isinstance(e, bytes) else e.read([0], e.size)[0] for e in entries]
        return b"".join([*pieces, framing.trailer(0)])  # Its blocks have been verified instead.


def _outline(shards: Shards, record: int) -> dict[bytes, _Field]:
    """Empty for a record with no sound table. Reading it whole works, or says what is wrong."""
    shard, (offset, checksum, end) = shards.span(record)
    size = end - offset - framing.LENGTH.size
    if not (
        shard.checksummed and blocks.LARGE + framing.TRAILER_SIZE < size <= limits.record_bytes
    ):
        return {}
    body_size = blocks.body_size(size - framing.TRAILER_SIZE)
    where = offset + framing.LENGTH.size + body_size
    table = shards.folder.read_if_there(shard.name, blocks.table_size(body_size), where)
    if (checksums := blocks.checksums_in(table or b"", checksum)) is None:
        return {}
    body = Verified(shards.folder, shard.name, record, offset, checksums, body_size, 0, body_size)
    try:
        return _fields_in(body)
    except MALFORMED:
        return {}


def _fields_in(body: Verified) -> dict[bytes, _Field]:
    file, fields, start, room = ValueFile(body, 1 << 12), {}, 0, _BYTES_HELD
    while start < body.size:
        file.seek(start)
        number, end = wire.enter(file)
        if end > body.size:
            raise ValueError("a field runs past the record's end")
        if number == 1:
            key = file.read(_enter(file, 1, end) - file.tell())
            if end - start <= min(room, blocks.BLOCK):
                file.seek(start)
                fields[key], room = _Field(file.read(end - start), None), room - (end - start)
            else:
                fields[key] = _Field(body.narrowed(start, end), _raw_value(file, body, end))
        start = end
    return fields


def _raw_value(file: ValueFile, body: Verified, end: int) -> tuple[Encoding, Verified] | None:
    """For a feature that is one uncompressed bytes value, and then its encoding."""
    if _enter(file, 2, end) != end:
        return None
    number, list_end = wire.enter(file)
    if number != 1 or not file.tell() < list_end <= end or _enter(file, 1, end) != list_end:
        return None
    value = body.narrowed(file.tell(), list_end)
    file.seek(list_end)
    rest = Feature.FromString(file.read(end - list_end))
    is_raw = not (rest.WhichOneof("kind") or rest.encoding.is_list or rest.encoding.lz4_size)
    return (rest.encoding, value) if is_raw else None


def _enter(file: ValueFile, expected: int, limit: int) -> int:
    number, end = wire.enter(file)
    if number != expected or end > limit:
        raise ValueError("a field is not laid out as a writer of ours would")
    return end
