"""The directory of a TIFF file: reading the first one, and writing a new one."""

import struct
from collections.abc import Mapping
from enum import IntEnum

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .base import Data, damaged, truncated


class Tag(IntEnum):
    """The tags that bear on the pixels."""

    WIDTH = 256
    HEIGHT = 257
    BITS = 258
    COMPRESSION = 259
    PHOTOMETRIC = 262
    FILL_ORDER = 266
    STRIP_OFFSETS = 273
    ORIENTATION = 274
    SAMPLES = 277
    STRIP_ROWS = 278
    STRIP_BYTES = 279
    PLANAR = 284
    T4_OPTIONS = 292
    T6_OPTIONS = 293
    PREDICTOR = 317
    PALETTE = 320
    TILE_WIDTH = 322
    TILE_HEIGHT = 323
    TILE_OFFSETS = 324
    TILE_BYTES = 325
    INK_SET = 332
    EXTRA_SAMPLES = 338
    SAMPLE_FORMAT = 339
    JPEG_TABLES = 347
    SUBSAMPLING = 530
    XMP = 700


Tags = dict[int, NDArray[np.unsignedinteger]]

_KNOWN = frozenset(Tag)
_UNDEFINED, _LONG8 = 7, 16
_ITEM_BYTES = {1: 1, 2: 1, 3: 2, 4: 4, 6: 1, _UNDEFINED: 1, 8: 2, 9: 4, _LONG8: 8, 17: 8}
_BIG_HEADER_BYTES = 16


def byte_order(data: Data) -> str:
    return "<" if data[:2] == b"II" else ">"


def read_tags(data: Data) -> Tags:
    """The known tags of the first page, as views of `data`."""
    order = byte_order(data)
    big = 43 in data[2:4]
    word = struct.Struct(order + ("Q" if big else "I"))
    counter = struct.Struct(order + ("Q" if big else "H"))
    entry = struct.Struct(order + ("HHQ" if big else "HHI"))
    step = entry.size + word.size
    start = word.unpack_from(data, word.size)[0] + counter.size
    if start > len(data):
        raise truncated("tiff")
    (count,) = counter.unpack_from(data, start - counter.size)
    if count > 0xFFFF:
        raise damaged("tiff", f"its directory claims {count} entries")
    if start + count * step + word.size > len(data):
        raise truncated("tiff")
    tags: Tags = {}
    for position in range(start, start + count * step, step):
        tag, kind, items = entry.unpack_from(data, position)
        if tag not in _KNOWN or not items:
            continue
        if kind not in _ITEM_BYTES:
            raise damaged("tiff", f"tag {tag} does not hold integers")
        size, offset = _ITEM_BYTES[kind], position + entry.size
        if items * size > word.size:
            (offset,) = word.unpack_from(data, offset)
        if offset + items * size > len(data):
            raise truncated("tiff")
        tags.setdefault(tag, np.frombuffer(data, f"{order}u{size}", items, offset))
    return tags


def redescribe(data: Data, tags: Mapping[int, ArrayLike]) -> bytes:
    """A little-endian BigTIFF that holds `data` under a directory of just these tags.

    Strip and tile offsets count from the start of `data`.
    """
    directory = _BIG_HEADER_BYTES + len(data)
    position = directory + 8 + 20 * len(tags) + 8
    entries, arrays = [], []
    for tag in sorted(tags):
        kind, dtype = (_UNDEFINED, "u1") if tag == Tag.JPEG_TABLES else (_LONG8, "<u8")
        values = np.array(tags[tag], dtype, ndmin=1)
        if tag in (Tag.STRIP_OFFSETS, Tag.TILE_OFFSETS):
            values += _BIG_HEADER_BYTES
        value = values.tobytes()
        if len(value) > 8:
            arrays.append(value)
            value = struct.pack("<Q", position)
            position += values.nbytes
        entries.append(struct.pack("<HHQ8s", tag, kind, len(values), value))
    head = struct.pack("<2sHHHQ", b"II", 43, 8, 0, directory)
    return b"".join((head, data, struct.pack("<Q", len(tags)), *entries, bytes(8), *arrays))
