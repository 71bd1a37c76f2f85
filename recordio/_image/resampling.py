"""Resizing and normalising pixels: the native kernel, and the same results without it."""

from __future__ import annotations

import functools
import math
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from recordio._common import kernels
from recordio._image.pixels import Pixels

Window = tuple[int, int, bool]  # On one axis: the scaled length, the first pixel shown, a flip.
Scaling = tuple[Window, Window, int]  # Across, down, and the filter.
Form = tuple[bool, bytes]  # Whether the output is planar, and its packed Normalisation if any.

# The kernel's filters. BILINEAR is OpenCV's; the other two are Pillow's antialiased ones.
BILINEAR, TRIANGLE, CUBIC = range(3)
ANTIALIASED = {cv2.INTER_LINEAR: TRIANGLE, cv2.INTER_CUBIC: CUBIC}

# Pillow's NEAREST. OpenCV's takes the pixel under an output's corner, not under its centre.
CENTRED_NEAREST = -1

_ONE = 1 << 14  # What the integer weights of an output add up to.
_OPENCV_DTYPES = (np.uint8, np.uint16, np.int16, np.float32, np.float64)


class Normalisation:
    """(value / divisor - mean) * scale in float32, with a mean and a scale a channel or for all."""

    def __init__(self, divisor: float, mean: Any, scale: Any) -> None:
        self.divisor = np.float32(divisor)
        self.mean, self.scale = np.broadcast_arrays(
            np.array(mean, np.float32, ndmin=1), np.array(scale, np.float32, ndmin=1)
        )
        self.channels = len(self.mean)
        numbers = [self.divisor], np.resize(self.mean, 3), np.resize(self.scale, 3)
        self.packed = np.concatenate(numbers).tobytes()

    def apply(self, pixels: Pixels) -> Pixels:
        if pixels.dtype == np.uint8 and pixels.shape[2] == 3 and pixels.size > 3 * 256:
            ramp = np.arange(256, dtype=np.uint8).repeat(3).reshape(256, 1, 3)
            return cv2.LUT(pixels, self.apply(ramp))
        values = pixels.astype(np.float32)
        if self.divisor != 1:
            values /= self.divisor
        values -= self.mean
        values *= self.scale
        return values


@functools.cache
def native_filter(interpolation: int, antialias: bool) -> int | None:
    """The kernel's filter for this kind of resize, if it has one that gives the same pixels."""
    if kernels is None:
        return None
    if antialias and interpolation in ANTIALIASED:
        return ANTIALIASED[interpolation]
    return BILINEAR if interpolation == cv2.INTER_LINEAR and _matches_opencv() else None


def _matches_opencv() -> bool:
    # Some builds of OpenCV hand the resize to a vendor's library, which rounds in its own way.
    noise = np.random.default_rng(0).integers(0, 256, (48, 64, 3), np.uint8)
    for pixels in (noise, noise[..., :1].copy()):
        for width, height in ((27, 19), (32, 24), (101, 77)):
            out = np.empty((height, width, pixels.shape[2]), np.uint8)
            kernels.resample(pixels, (width, 0, 0), (height, 0, 0), BILINEAR, out, (False, b""))
            if not np.array_equal(out, resize(pixels, width, height, cv2.INTER_LINEAR, False)):
                return False
    return True


def resize(pixels: Pixels, width: int, height: int, interpolation: int, antialias: bool) -> Pixels:
    """Any dtype and any number of channels, without the kernel."""
    if interpolation in (cv2.INTER_NEAREST, cv2.INTER_NEAREST_EXACT, CENTRED_NEAREST):
        rows = _nearest(pixels.shape[0], height, interpolation)
        return pixels.take(rows, 0).take(_nearest(pixels.shape[1], width, interpolation), 1)
    if pixels.dtype not in _OPENCV_DTYPES:
        raise TypeError(f"cannot interpolate {pixels.dtype} pixels; convert them to float32")
    if antialias and interpolation in ANTIALIASED:
        kind = ANTIALIASED[interpolation]
        across = _filter_first_axis(pixels.swapaxes(0, 1), width, kind)
        return _filter_first_axis(across.swapaxes(0, 1), height, kind)
    groups = [
        cv2.resize(pixels[..., first : first + 4], (width, height), interpolation=interpolation)
        for first in range(0, pixels.shape[2], 4)  # Some of OpenCV's methods take no more.
    ]
    return np.dstack(groups) if len(groups) > 1 else groups[0].reshape(height, width, -1)


def _nearest(length: int, scaled: int, interpolation: int) -> NDArray[Any]:
    """The source of each output along one axis, which serves masks of any dtype."""
    if interpolation == CENTRED_NEAREST:
        steps = np.full(scaled, length / scaled)
        steps[0] /= 2
        return steps.cumsum().astype(np.intp)  # A running sum breaks ties as Pillow does.
    sources = np.arange(length, dtype=np.int32)[None]
    return cv2.resize(sources, (scaled, 1), interpolation=interpolation).ravel()


def _filter_first_axis(pixels: Pixels, scaled: int, kind: int) -> Pixels:
    first, weights = _antialiased_taps(len(pixels), scaled, kind)
    pixels = np.ascontiguousarray(pixels)
    is_bytes = pixels.dtype == np.uint8
    weights = weights.astype(np.int32) if is_bytes else weights / _ONE
    total = np.zeros((scaled, *pixels.shape[1:]), weights.dtype)
    for tap in range(weights.shape[1]):
        total += weights[:, tap, None, None] * pixels.take(first + tap, 0, mode="clip")
    if pixels.dtype.kind == "f":
        return total.astype(pixels.dtype)
    total = (total + _ONE // 2) // _ONE if is_bytes else np.rint(total)
    bounds = np.iinfo(pixels.dtype)
    result: Pixels = total.clip(bounds.min, bounds.max).astype(pixels.dtype)
    return result


def _antialiased_taps(length: int, scaled: int, kind: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The steps of antialiased_taps in _c/resample.c, in its order, for the same roundings."""
    scale = length / scaled
    support = (2 if kind == CUBIC else 1) * max(scale, 1.0)
    centre = (np.arange(scaled)[:, None] + 0.5) * scale
    first = np.maximum(centre - support + 0.5, 0).astype(np.int64)
    sources = first + np.arange(2 * math.ceil(support))
    x = np.abs((sources - centre + 0.5) * (1 / max(scale, 1.0)))
    if kind == TRIANGLE:
        weights = np.where(x < 1, 1 - x, 0)
    else:
        outer = np.where(x < 2, (((x - 5) * x + 8) * x - 4) * -0.5, 0)
        weights = np.where(x < 1, (1.5 * x - 2.5) * x * x + 1, outer)
    weights[sources >= np.minimum(centre + support + 0.5, length).astype(np.int64)] = 0
    sums = weights.cumsum(axis=1)
    rounded = (sums * (_ONE / sums[:, -1:]) + (0.5 + _ONE)).astype(np.int64) - _ONE
    return first[:, 0], np.diff(rounded, axis=1, prepend=0)
