"""Which way up a picture is, by its metadata."""

import contextlib
import re
import struct

from .base import Data

_XMP = re.compile(rb"""tiff:Orientation(?:=["']|>)([1-8])["'<]""")
_ORIENTATION_TAG, _LONG = 274, 4


def exif_orientation(block: Data) -> int:
    """0 where there is none. Damaged metadata is common and leaves the pixels intact."""
    if block[:6] == b"Exif\0\0":
        block = block[6:]
    order = "<" if block[:2] == b"II" else ">"
    with contextlib.suppress(struct.error):
        (start,) = struct.unpack_from(order + "I", block, 4)
        (count,) = struct.unpack_from(order + "H", block, start)
        for entry in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(order + "HH", block, entry)
            if tag == _ORIENTATION_TAG:
                code = "I" if kind == _LONG else "H"
                value: int = struct.unpack_from(order + code, block, entry + 8)[0]
                return value if value <= 8 else 0
    return 0


def xmp_orientation(block: Data) -> int:
    match = _XMP.search(block)
    return int(match[1]) if match else 0
