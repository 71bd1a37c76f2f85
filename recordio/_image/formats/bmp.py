"""BMP. OpenCV misreads bit fields and OS/2 palettes, so it is given run-length data only."""

import struct
from typing import NamedTuple

import cv2
import numpy as np

from recordio._image.pixels import Pixels, from_bgr, grey_ramp, paint, stretch, unpack

from .base import Data, Header, damaged, imdecode, make_header, truncated, unsupported

INFO_SIZES = (12, 40, 52, 56, 64, 108, 124)

_PLAIN, _RLE8, _RLE4, _FIELDS, _ALPHA_FIELDS = 0, 1, 2, 3, 6
_DEPTHS = {
    _PLAIN: (1, 2, 4, 8, 16, 24, 32),
    _RLE8: (8,),
    _RLE4: (4,),
    _FIELDS: (16, 32),
    _ALPHA_FIELDS: (16, 32),
}
_DEFAULT_MASKS = {16: (0x7C00, 0x3E0, 0x1F), 32: (0xFF0000, 0xFF00, 0xFF)}


class _Layout(NamedTuple):
    start: int
    bits: int
    compression: int
    top_down: bool
    masks: tuple[int, ...]
    palette: slice
    entry_bytes: int


def read_header(data: Data) -> Header:
    start, info = struct.unpack_from("<II", data, 10)
    if info not in INFO_SIZES:
        raise unsupported(f"BMP with a header of {info} bytes")
    if info == 12:
        width, height, _, bits = struct.unpack_from("<4H", data, 18)
        compression, size, colors, entry_bytes = _PLAIN, 0, 0, 3
    else:
        width, height, bits, compression, size, colors = struct.unpack_from("<ii2xHII8xI", data, 18)
        entry_bytes = 4
    header = make_header("bmp", width, abs(height), 1, None)
    if bits not in _DEPTHS.get(compression, ()):
        raise unsupported(f"{bits}-bit BMP with compression {compression}")
    if compression not in (_RLE8, _RLE4):
        size = _stride(width, bits) * abs(height)
    if start + size > len(data):
        raise truncated("bmp")
    colors = min(colors or 256, 1 << bits, (start - 14 - info) // entry_bytes) if bits <= 8 else 0
    if start < 14 + info or (bits <= 8 and not colors):
        raise damaged("bmp", "its pixels overlap its header")
    masks: tuple[int, ...] = _DEFAULT_MASKS.get(bits, ())
    if compression in (_FIELDS, _ALPHA_FIELDS):
        masks = _read_masks(data, info >= 56 or compression == _ALPHA_FIELDS)
    palette = slice(14 + info, 14 + info + colors * entry_bytes)
    layout = _Layout(start, bits, compression, height < 0, masks, palette, entry_bytes)
    return header._replace(layout=layout)


def _stride(width: int, bits: int) -> int:
    return (width * bits + 31) // 32 * 4


def _shift(mask: int) -> int:
    return (mask & -mask).bit_length() - 1


def _read_masks(data: Data, has_alpha: bool) -> tuple[int, ...]:
    masks = struct.unpack_from("<4I" if has_alpha else "<3I", data, 54)
    if has_alpha and not masks[3]:
        masks = masks[:3]
    for mask in masks:
        if not mask or (maximum := mask >> _shift(mask)) & (maximum + 1) or maximum > 0xFFFF:
            raise unsupported(f"BMP with the channel mask {mask:#x}")
    return masks


def decode(data: Data, header: Header, native: bool) -> Pixels:
    layout: _Layout = header.layout
    if layout.compression in (_RLE8, _RLE4):
        pixels = _expand_runs(data, header)
    else:
        pixels = _read_rows(data, header)
    if not layout.top_down:
        pixels = cv2.flip(pixels, 0).reshape(pixels.shape)
    if native or layout.bits > 8:
        return pixels
    entries = np.frombuffer(data[layout.palette], np.uint8).reshape(-1, layout.entry_bytes)
    return paint(pixels, entries[:, 2::-1])


def _read_rows(data: Data, header: Header) -> Pixels:
    layout: _Layout = header.layout
    width, height, bits = header.width, header.height, layout.bits
    rows = np.frombuffer(data, np.uint8, _stride(width, bits) * height, layout.start)
    rows = rows.reshape(height, -1)
    if bits <= 8:
        return unpack(rows, bits, width)[:, :, None]
    if bits == 24:
        return from_bgr(rows[:, : 3 * width].reshape(height, width, 3))
    words = rows.view(f"<u{bits // 8}")[:, :width].astype(np.uint32)
    channels = [stretch((words & m) >> _shift(m), m >> _shift(m)) for m in layout.masks]
    return np.stack(channels, axis=2)


def _expand_runs(data: Data, header: Header) -> Pixels:
    """The indices of run-length data, in the order of the file's rows."""
    layout: _Layout = header.layout
    ramp = grey_ramp(1 << layout.bits, 4)
    start = 54 + len(ramp)
    sizes = struct.pack("<2s8xIIii", b"BM", start, 40, header.width, header.height)
    coding = struct.pack("<HHI20x", 1, layout.bits, layout.compression)
    return imdecode("bmp", b"".join((sizes, coding, ramp, data[layout.start :])))[::-1, :, :1]
