"""Changes to (height, width, channels) pixels, as Pillow makes them. Each gives a new array.

Those of colour take uint8, with one channel or three.
"""

from __future__ import annotations

import math

import cv2
import numpy as np

from recordio._common import Array
from recordio._image import Pixels

LEVELS = np.arange(256, dtype=np.uint8)

_SMOOTH = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]], np.float32) / 13


def looked_up(pixels: Pixels, table: Array) -> Pixels:
    """`table` has 256 rows, of one value or one a channel. They are clipped and truncated."""
    levels = table.clip(0, 255).astype(np.uint8).reshape(256, 1, -1)
    return cv2.LUT(pixels, levels).reshape(pixels.shape)


def grey(pixels: Pixels, color: str) -> Pixels:
    """The luma, in each of the image's channels."""
    if pixels.shape[2] == 1:
        return pixels
    return cv2.cvtColor(luma(pixels, color), cv2.COLOR_GRAY2RGB)


def luma(pixels: Pixels, color: str) -> Pixels:
    code = cv2.COLOR_RGB2GRAY if color == "RGB" else cv2.COLOR_BGR2GRAY
    return pixels if pixels.shape[2] == 1 else cv2.cvtColor(pixels, code)


def _blended(pixels: Pixels, other: Pixels, factor: float) -> Pixels:
    # OpenCV rounds, and Pillow truncates.
    return cv2.addWeighted(pixels, factor, other, 1 - factor, -0.499).reshape(pixels.shape)


def invert(pixels: Pixels) -> Pixels:
    return ~pixels


def posterize(pixels: Pixels, bits: int) -> Pixels:
    return pixels & np.uint8(0xFF00 >> min(max(bits, 0), 8) & 0xFF)


def solarize(pixels: Pixels, threshold: float) -> Pixels:
    return looked_up(pixels, np.where(threshold > LEVELS, LEVELS, ~LEVELS))


def solarize_add(pixels: Pixels, added: int) -> Pixels:
    return looked_up(pixels, LEVELS + (LEVELS < 128) * added)


def brightness(pixels: Pixels, factor: float) -> Pixels:
    return looked_up(pixels, LEVELS * np.float32(factor))


def contrast(pixels: Pixels, factor: float, color: str) -> Pixels:
    mean = np.float32(int(cv2.mean(luma(pixels, color))[0] + 0.5))
    return looked_up(pixels, mean + np.float32(factor) * (LEVELS - mean))


def saturation(pixels: Pixels, factor: float, color: str) -> Pixels:
    return _blended(pixels, grey(pixels, color), factor)


def sharpness(pixels: Pixels, factor: float) -> Pixels:
    result = _blended(pixels, cv2.filter2D(pixels, -1, _SMOOTH), factor)
    result[[0, -1]], result[:, [0, -1]] = pixels[[0, -1]], pixels[:, [0, -1]]
    return result


def _histograms(pixels: Pixels) -> list[Array]:
    channels = range(pixels.shape[2])
    return [cv2.calcHist([pixels], [at], None, [256], [0, 256]).ravel() for at in channels]


def autocontrast(pixels: Pixels) -> Pixels:
    tables = []
    for counts in _histograms(pixels):
        low, high = np.flatnonzero(counts)[[0, -1]].tolist()
        scale = 255 / (high - low or 1)
        tables.append(LEVELS * scale - low * scale if high > low else LEVELS)
    return looked_up(pixels, np.stack(tables, 1))


def equalize(pixels: Pixels) -> Pixels:
    tables = []
    for counts in (counts.astype(np.int64) for counts in _histograms(pixels)):
        step = (counts.sum() - counts[counts > 0][-1]) // 255
        tables.append((step // 2 + counts.cumsum() - counts) // step if step else LEVELS)
    return looked_up(pixels, np.stack(tables, 1))


def check_interpolable(pixels: Pixels) -> None:
    if pixels.dtype.char not in "BHhfd":  # Those that OpenCV has arithmetic for.
        raise TypeError(f"cannot interpolate {pixels.dtype} pixels; convert them to float32")


def blurred(pixels: Pixels, sides: tuple[int, int], sigma: float) -> Pixels:
    """`sides` is the kernel's width and height."""
    check_interpolable(pixels)
    reach = 2 * math.ceil(3.5 * sigma) + 1  # Weights further out change no level.
    across, down = (cv2.getGaussianKernel(min(side, reach), sigma) for side in sides)
    return cv2.sepFilter2D(pixels, -1, across, down).reshape(pixels.shape)
