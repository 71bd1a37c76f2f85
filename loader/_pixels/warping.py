"""Pads, turns, shears and shifts (height, width, channels) pixels, as Pillow does."""

from __future__ import annotations

from typing import Any

import cv2
import numpy as np

from loader._pixels.operations import check_interpolable
from recordio._common import Array, kernels
from recordio._image import Pixels

_PLACE_BITS, _PHASE_BITS = 24, 10  # As in warp.h.
_NEAREST = cv2.WARP_INVERSE_MAP | cv2.INTER_NEAREST


def _cubic_weights() -> Array:
    """Pillow's, for each phase. They add up exactly, so that flat areas stay flat."""
    phases = np.arange(1 << _PHASE_BITS)[:, None] / (1 << _PHASE_BITS)
    cubics = [[0, 1, 1, 1], [-1, -1, 0, 0], [2, 0, 1, 0], [-1, 0, -1, 0]]
    running_sums = phases ** np.arange(4) @ cubics
    return np.diff(np.rint(running_sums * 4096), prepend=0).astype(np.float32) / 4096


_WEIGHTS = _cubic_weights()


def _filled(shape: tuple[int, int, int], dtype: np.dtype[Any], color: list[float]) -> Pixels:
    """`color` has one value, or one for each channel."""
    if len(color) not in (1, shape[2]):
        raise ValueError(f"the padding has {len(color)} values but the image {shape[2]} channels")
    out = np.empty(shape, dtype)
    try:
        out[:1] = color
    except OverflowError:
        raise ValueError(f"the padding value {color} does not fit the dtype {dtype}") from None
    out[1:] = out[:1]  # Copying rows is much quicker than repeating one pixel.
    return out


def padded(pixels: Pixels, sides: tuple[int, int, int, int], value: Any) -> Pixels:
    """`sides` is (top, bottom, left, right). A float value makes integer pixels float32."""
    top, bottom, left, right = sides
    height, width, channels = pixels.shape
    fill = np.array(value, ndmin=1)
    dtype = np.dtype("f4") if fill.dtype.kind == "f" and pixels.dtype.kind != "f" else pixels.dtype
    color = fill.tolist()
    shape = top + height + bottom, left + width + right, channels
    out = _filled(shape, dtype, color[:1] if len(set(color)) == 1 else color)
    out[top : top + height, left : left + width] = pixels
    return out


def warped(pixels: Pixels, matrix: Array, size: tuple[int, int], flag: int, fill: Any) -> Pixels:
    """`matrix` takes a point of the source to one of the result, whose width and height are `size`.

    A pixel is filled where its centre comes from outside the source, and never blended with that.
    """
    back: Array = cv2.invertAffineTransform(matrix)
    back[:, 2] += back[:, :2].sum(1) / 2 + 1e-4
    are_bytes = pixels.dtype == np.uint8 and pixels.shape[2] <= 4
    if pixels.shape[2] == 1 < len(fill):  # A colour serves a grey image too.
        fill = [round(sum(fill) / len(fill), 6)]
    out = _filled((size[1], size[0], pixels.shape[2]), pixels.dtype, fill)
    if are_bytes and flag == cv2.INTER_CUBIC:
        x, y = np.rint(back * 2**_PLACE_BITS).astype(np.int64).tolist()
        (kernels.warp if kernels else _bicubic)(pixels, x, y, _WEIGHTS, out)
        return out
    back[:, 2] -= 0.5  # OpenCV counts from the pixels' centres.
    if are_bytes and flag == cv2.INTER_NEAREST:
        moved = cv2.warpAffine(pixels, back, size, flags=_NEAREST, borderValue=out[0, 0].tolist())
        return moved.reshape(out.shape)
    if flag == cv2.INTER_NEAREST:  # By the pixels' numbers, which works for any dtype.
        grids: Array = np.indices(pixels.shape[:2], np.float32)
        rows, columns = (
            cv2.warpAffine(at, back, size, flags=_NEAREST, borderValue=[-1]).astype(np.intp)
            for at in grids
        )
        return np.where(rows[..., None] < 0, out, pixels[rows, columns])
    check_interpolable(pixels)
    if flag == cv2.INTER_CUBIC and pixels.shape[2] > 4:
        raise ValueError(
            f"bicubic warps take up to 4 channels, not {pixels.shape[2]}; use bilinear"
        )
    is_inside = cv2.warpAffine(np.ones(pixels.shape[:2], np.uint8), back, size, flags=_NEAREST)
    flags = cv2.WARP_INVERSE_MAP | flag
    moved = cv2.warpAffine(pixels, back, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
    return cv2.copyTo(moved, is_inside, out).reshape(out.shape)


def _bicubic(pixels: Pixels, x: list[int], y: list[int], weights: Array, out: Pixels) -> None:
    """The native kernel's sums, in its order."""
    rows, columns = np.indices(out.shape[:2])
    places = np.stack([it[0] * columns + it[1] * rows + it[2] for it in (y, x)], -1)
    is_inside = ((places >= 0) & (places >> _PLACE_BITS < pixels.shape[:2])).all(-1)
    steps = (places[is_inside].T + (1 << _PLACE_BITS - 1)) >> _PLACE_BITS - _PHASE_BITS
    (top, left), (down, across) = steps >> _PHASE_BITS, weights[steps % len(weights), :, None]
    wide = np.pad(pixels, [(2, 2), (2, 2), (0, 0)], "edge")
    sums = [
        across[:, i] * sum(wide[top + j, left + i] * down[:, j] for j in range(4)) for i in range(4)
    ]
    out[is_inside] = ((sums[0] + sums[2]) + (sums[1] + sums[3])).clip(0, 255)
