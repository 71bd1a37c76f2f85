"""GIF; of an animation, the first frame."""

import struct
from typing import NamedTuple

import cv2
import numpy as np

from recordio._image.pixels import Pixels, grey_ramp, paint

from .base import Data, Header, damaged, imdecode, make_header, unsupported
from .orientation import xmp_orientation

_EXTENSION, _FRAME, _TRAILER = b"!,;"
_GRAPHIC_CONTROL, _APPLICATION = 0xF9, 0xFF
_HAS_PALETTE, _INTERLACED = 0x80, 0x40


class _Frame(NamedTuple):
    box: tuple[int, int, int, int]
    flags: int
    palette: slice
    codes: slice
    background: int
    is_background_transparent: bool


def read_header(data: Data) -> Header:
    width, height, flags, background = struct.unpack_from("<HHBB", data, 6)
    make_header("gif", width, height, 1, None)
    shared = _palette(flags, 13)
    position, first, orientation, is_transparent = shared.stop, None, 0, False
    while (kind := data[position]) != _TRAILER:
        if kind == _EXTENSION:
            start, position = position, _skip_blocks(data, position + 2)
            if data[start + 1] == _GRAPHIC_CONTROL and data[start + 3] & 1:
                background, is_transparent = data[start + 6], True
            elif data[start + 1] == _APPLICATION:
                orientation = orientation or xmp_orientation(data[start:position])
        elif kind == _FRAME:
            x, y, w, h, flags = struct.unpack_from("<HHHHB", data, position + 1)
            if not (0 < w <= width - x and 0 < h <= height - y):
                raise damaged("gif", f"a {w}x{h} frame is empty or exceeds the picture")
            own = _palette(flags, position + 10)
            position = _skip_blocks(data, own.stop + 1)
            palette = own if flags & _HAS_PALETTE else shared
            codes = slice(own.stop, position)
            first = first or _Frame((x, y, w, h), flags, palette, codes, background, is_transparent)
        elif kind == 0:  # Some encoders end a block twice.
            position += 1
        else:
            raise damaged("gif", f"the block at offset {position} is of no known kind")
    if first is None:
        raise damaged("gif", "it holds no picture")
    return make_header("gif", width, height, orientation or 1, first)


def _palette(flags: int, start: int) -> slice:
    return slice(start, start + (6 << (flags & 7) if flags & _HAS_PALETTE else 0))


def _skip_blocks(data: Data, position: int) -> int:
    while length := data[position]:
        position += 1 + length
    return position + 1


def decode(data: Data, header: Header, native: bool) -> Pixels:
    if not cv2.haveImageWriter(".gif"):
        raise unsupported(
            f"GIF with this build of OpenCV {cv2.__version__}",
            "install opencv-python-headless 4.12 or later, or convert the file to PNG",
        )
    (x, y, width, height), flags, palette, codes, background, _ = header.layout
    # OpenCV sees the bare frame, so that it neither blends nor colours it.
    stream = b"".join(
        (
            struct.pack("<6sHHBBB", b"GIF89a", width, height, 0xF7, 0, 0),
            grey_ramp(256),
            struct.pack("<BHHHHB", _FRAME, 0, 0, width, height, flags & _INTERLACED),
            data[codes],
            b";",
        )
    )
    indices = np.full((*header.stored_shape, 1), background, np.uint8)
    indices[y : y + height, x : x + width] = imdecode("gif", stream)[:, :, :1]
    if native or palette.start == palette.stop:
        return indices
    return paint(indices, np.frombuffer(data[palette], np.uint8).reshape(-1, 3))


def opacity(data: Data, header: Header) -> Pixels | None:
    if not header.layout.is_background_transparent:
        return None
    is_opaque = decode(data, header, True) != header.layout.background
    return np.where(is_opaque, np.uint8(255), np.uint8(0))
