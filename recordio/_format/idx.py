"""The .idx file beside each part: where its records start, and a check of each."""

import struct

import numpy as np
from numpy.typing import ArrayLike, NDArray

from recordio._common import RecordError
from recordio._format.index import Shard

SUFFIX = ".idx"
_MAGIC, _VERSION = b"OFRECIDX", 1
_HEADER = struct.Struct("<8sQQQ32s")  # Magic, version, records, part bytes, part SHA-256.
HEADER_SIZE = _HEADER.size
_ENTRY = np.dtype([("offset", "<u8"), ("check", "<u4")])
SPAN = struct.Struct("<QIQ")  # One entry and the offset of the next.


def file_size(records: int) -> int:
    return HEADER_SIZE + _ENTRY.itemsize * (records + 1)


def entry_position(record: int) -> int:
    return HEADER_SIZE + _ENTRY.itemsize * record


def salt(shard: Shard) -> int:
    """Mixed into every check, so that an entry of another shard's .idx never passes."""
    return int.from_bytes(bytes.fromhex(shard.sha256[:8]), "little")


def checksum_in(check: int, shard: Shard, place: int) -> int:
    """A check is the checksum mixed with the salt and the place, so that a moved entry fails."""
    return check ^ salt(shard) ^ (place & 0xFFFFFFFF)


def _masks(shard: Shard) -> NDArray[np.uint32]:
    """What `checksum_in` undoes, for every record."""
    return np.arange(shard.records).astype(np.uint32) ^ np.uint32(salt(shard))


def _header(shard: Shard) -> bytes:
    digest = bytes.fromhex(shard.sha256)
    return _HEADER.pack(_MAGIC, _VERSION, shard.records, shard.bytes, digest)


def build(shard: Shard, offsets: ArrayLike, checksums: ArrayLike | None) -> bytes:
    entries = np.zeros(shard.records + 1, _ENTRY)
    entries["offset"][:-1] = offsets
    entries["offset"][-1] = shard.bytes
    if checksums is not None:
        entries["check"][:-1] = np.asarray(checksums, np.uint32) ^ _masks(shard)
    return _header(shard) + entries.tobytes()


def described_shard(data: bytes | None, name: str, checksummed: bool) -> Shard | None:
    """The shard that a whole .idx file was written for, or None if it contradicts itself."""
    if data is None or len(data) < file_size(1):
        return None
    magic, version, records, size, digest = _HEADER.unpack_from(data)
    if (magic, version, file_size(records)) != (_MAGIC, _VERSION, len(data)):
        return None
    shard = Shard(name, records, size, digest.hex(), checksummed)
    return None if parse(data, shard) is None else shard


def parse(data: bytes, shard: Shard) -> tuple[NDArray[np.int64], NDArray[np.uint32]] | None:
    """The offsets and checksums that `build` was given, or None if they cannot be `shard`'s."""
    if len(data) != file_size(shard.records):
        return None
    entries = np.frombuffer(data, _ENTRY, offset=HEADER_SIZE)
    offsets = entries["offset"].astype(np.int64)
    if offsets[0] or offsets[-1] != shard.bytes or (offsets[1:] <= offsets[:-1]).any():
        return None
    return offsets, entries["check"][:-1] ^ _masks(shard)


def check_header(data: bytes, shard: Shard, location: str) -> None:
    if data[:HEADER_SIZE] == _header(shard):
        return
    if len(data) < HEADER_SIZE or not data.startswith(_MAGIC):
        raise unusable(location, "is damaged or is not an offsets file")
    raise unusable(
        location, "is damaged, belongs to another shard, or was replaced since the dataset opened"
    )


def unusable(location: str, problem: str) -> RecordError:
    return RecordError(f"{location} {problem}. Rebuild it with `recordio index` on its folder.")
