"""Steps on pixel arrays of any format. Every array is (height, width, channels)."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]
Box = tuple[int, int, int, int]  # x, y, width, height.

_CONVERSIONS = {
    (1, "RGB"): cv2.COLOR_GRAY2RGB,
    (1, "BGR"): cv2.COLOR_GRAY2BGR,
    (3, "BGR"): cv2.COLOR_RGB2BGR,
    (3, "GRAY"): cv2.COLOR_RGB2GRAY,
    (4, "RGB"): cv2.COLOR_RGBA2RGB,
    (4, "BGR"): cv2.COLOR_RGBA2BGR,
    (4, "GRAY"): cv2.COLOR_RGBA2GRAY,
}


def from_bgr(pixels: Pixels) -> Pixels:
    """OpenCV's grey, BGR or BGRA as grey, RGB or RGBA."""
    if pixels.shape[2] == 1:
        return pixels
    return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.shape[2] == 3 else cv2.COLOR_BGRA2RGBA)


def to_color(pixels: Pixels, color: str) -> Pixels:
    """Grey or RGB of 8 or 16 bits, with or without alpha, as uint8 "RGB", "BGR" or "GRAY"."""
    if color == "NATIVE":
        return pixels
    if pixels.itemsize == 2:
        pixels = (pixels >> 8).astype(np.uint8)
    if pixels.shape[2] == 2:
        pixels = pixels[:, :, :1]
    code = _CONVERSIONS.get((pixels.shape[2], color))
    if code is None:
        return pixels
    converted = cv2.cvtColor(pixels, code)
    return converted if converted.ndim == 3 else converted[:, :, None]


def orient(pixels: Pixels, orientation: int) -> Pixels:
    """Turn stored pixels upright, by the EXIF orientation 1 to 8."""
    if orientation == 1:
        return pixels
    if orientation == 6:
        pixels = cv2.rotate(pixels, cv2.ROTATE_90_CLOCKWISE)
    elif orientation == 8:
        pixels = cv2.rotate(pixels, cv2.ROTATE_90_COUNTERCLOCKWISE)
    elif orientation == 5:
        pixels = cv2.transpose(pixels)
    elif orientation == 7:
        pixels = cv2.flip(cv2.transpose(pixels), -1)
    else:
        pixels = cv2.flip(pixels, {2: 1, 3: -1, 4: 0}[orientation])
    return pixels if pixels.ndim == 3 else pixels[:, :, None]


def unpack(rows: Pixels, bits: int, count: int) -> Pixels:
    """The first `count` values in each row of bytes, packed `bits` each from the high end."""
    if bits < 8:
        shifts = np.arange(8 - bits, -1, -bits, dtype=np.uint8)
        rows = ((rows[..., None] >> shifts) & ((1 << bits) - 1)).reshape(*rows.shape[:-1], -1)
    return rows[..., :count]


def stretch(values: Pixels, maximum: int) -> Pixels:
    """Values of 0 to `maximum` as the nearest of 0 to 255."""
    levels = (np.arange(maximum + 1) * 255 + maximum // 2) // maximum
    return levels.astype(np.uint8)[values]


def paint(indices: Pixels, palette: Pixels) -> Pixels:
    """The colours of one channel of indices. An index beyond the palette is black."""
    missing = max(0, (1 << 8 * indices.itemsize) - len(palette))
    return np.pad(palette, ((0, missing), (0, 0))).take(indices[:, :, 0], axis=0)


def grey_ramp(entries: int, channels: int = 3) -> bytes:
    """A palette whose colours are their own indices, which makes OpenCV return the indices."""
    return np.arange(entries, dtype=np.uint8).repeat(channels).tobytes()
