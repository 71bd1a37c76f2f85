"""The frames of a part file: a length, then a message that ends in its checksum."""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO

import google_crc32c

from recordio._common import CorruptRecordError, limits
from recordio._format import blocks
from recordio._format.blocks import Piece

LENGTH = struct.Struct("<q")
_TRAILER = struct.Struct("<BI")
TRAILER_SIZE = _TRAILER.size
TRAILER_TAG = 0x7D  # Field 15, fixed32.


def crc32c(data: bytes) -> int:
    return int(google_crc32c.value(data))


def trailer(checksum: int) -> bytes:
    return _TRAILER.pack(TRAILER_TAG, checksum)


def message_size(body_size: int) -> int:
    return body_size + blocks.table_size(body_size) + TRAILER_SIZE


def frame(*body: Piece) -> bytes:
    """The body comes in pieces, so that a large one is copied only once."""
    size = sum(map(len, body))
    is_large = size >= blocks.LARGE
    table, checksum = blocks.table_of(body) if is_large else (b"", crc32c(b"".join(body)))
    length = LENGTH.pack(size + len(table) + TRAILER_SIZE)
    return b"".join((length, *body, table, trailer(checksum)))


def body_size(frame_size: int) -> int:
    """The size of the body that `frame` was given."""
    return blocks.body_size(frame_size - LENGTH.size - TRAILER_SIZE)


def stored_checksum(message: bytes | memoryview) -> int:
    return int.from_bytes(message[-4:], "little")


def has_valid_checksum(message: bytes) -> bool:
    return (
        len(message) > TRAILER_SIZE
        and message[-TRAILER_SIZE] == TRAILER_TAG
        and crc32c(message[:-TRAILER_SIZE]) == stored_checksum(message)
    )


def length_problem(length: int, available: int) -> str | None:
    """Why a message cannot be this long with `available` bytes left in its part, if so."""
    if length <= 0:
        return f"its frame claims {length:,} bytes"
    if length > available:
        return f"its frame claims {length:,} bytes but the part ends after {available:,}"
    if length > limits.record_bytes:
        return (
            f"its frame claims {length:,} bytes, which is over "
            f"recordio.limits.record_bytes ({limits.record_bytes:,})"
        )
    return None


def walk(part: BinaryIO, location: str, first_record: int) -> Iterator[tuple[int, int]]:
    """Yield each frame's offset and message length, with `part` positioned at the message."""
    size = part.seek(0, os.SEEK_END)
    if not size:
        raise CorruptRecordError(location, first_record, 0, "the part is empty")
    offset, record = 0, first_record
    while offset < size:
        part.seek(offset)
        head = part.read(LENGTH.size)
        if len(head) < LENGTH.size:
            raise CorruptRecordError(location, record, offset, "the part ends inside its length")
        (length,) = LENGTH.unpack(head)
        if problem := length_problem(length, size - offset - LENGTH.size):
            raise CorruptRecordError(location, record, offset, problem)
        yield offset, length
        offset += LENGTH.size + length
        record += 1
