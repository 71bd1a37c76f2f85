"""The orientation in EXIF and XMP blocks.

Both readers give 0 where there is none, so `exif or xmp or 1` states the precedence. Damaged
metadata is common and leaves the pixels intact, so it counts as none.
"""

from __future__ import annotations

import re
import struct

from recordio._image.formats.header import Data

_XMP = re.compile(rb"""tiff:Orientation(?:=["']|>)([1-8])["'<]""")
_ORIENTATION_TAG = 274
_LONG = 4


def exif_orientation(block: Data) -> int:
    if block[:6] == b"Exif\0\0":
        block = block[6:]
    order = "<" if block[:2] == b"II" else ">"
    try:
        (start,) = struct.unpack_from(order + "I", block, 4)
        (count,) = struct.unpack_from(order + "H", block, start)
        for entry in range(start + 2, start + 2 + 12 * count, 12):
            tag, kind = struct.unpack_from(order + "HH", block, entry)
            if tag == _ORIENTATION_TAG:
                code = "I" if kind == _LONG else "H"
                value: int = struct.unpack_from(order + code, block, entry + 8)[0]
                return value if value <= 8 else 0
    except struct.error:
        pass
    return 0


def xmp_orientation(block: Data) -> int:
    match = _XMP.search(block)
    return int(match[1]) if match else 0
