"""The checksums by which a part of a large record is verified alone.

Each is the CRC32C of the record's body up to the end of a block. So any run of blocks leads from
one of them to another, and the last, continued over the table itself, gives the record's checksum.
"""

import struct
from collections.abc import Iterable

import google_crc32c
import numpy as np
from numpy.typing import NDArray

BLOCK = 1 << 14
LARGE = 1 << 20  # A body of this many bytes or more has a table.
_TAG, _HEAD = 0x6A, 4  # Field 13, with a length that is padded to three bytes.

Piece = bytes | memoryview


def continued(checksum: int, data: bytes) -> int:
    return int(google_crc32c.extend(checksum, data))


def table_size(body_size: int) -> int:
    return _HEAD + 4 * -(-body_size // BLOCK) if body_size >= LARGE else 0


def body_size(size_with_table: int) -> int:
    """The inverse of adding `table_size`."""
    if size_with_table < LARGE:
        return size_with_table
    return size_with_table - _HEAD - 4 * -(-(size_with_table - _HEAD) // (BLOCK + 4))


def table_of(body: Iterable[Piece]) -> tuple[bytes, int]:
    """The field that follows this body, and the checksum of both."""
    checksums, checksum, filled = [], 0, 0
    for piece in (memoryview(piece) for piece in body):
        while piece:
            taken, piece = piece[: BLOCK - filled], piece[BLOCK - filled :]
            checksum, filled = continued(checksum, bytes(taken)), (filled + len(taken)) % BLOCK
            if not filled:
                checksums.append(checksum)
    checksums += [checksum] if filled else []
    table = _head(4 * len(checksums)) + struct.pack(f"<{len(checksums)}I", *checksums)
    return table, continued(checksum, table)


def _head(length: int) -> bytes:
    return bytes([_TAG, length & 127 | 128, length >> 7 & 127 | 128, length >> 14 & 127])


def checksums_in(table: bytes, checksum: int) -> NDArray[np.uint32] | None:
    """The checksums before each block and after the last, if the table leads to `checksum`."""
    if len(table) <= _HEAD or len(table) % 4 or table[:_HEAD] != _head(len(table) - _HEAD):
        return None
    checksums = np.frombuffer(bytes(4) + table[_HEAD:], "<u4")
    return checksums if continued(int(checksums[-1]), table) == checksum else None
