"""Decodes a region of a JPEG alone, in native code, with the help of its seek table."""

from __future__ import annotations

import functools
import logging

import cv2
import numpy as np

from recordio._common import ImageError, kernels
from recordio._image import formats
from recordio._image.formats import Data
from recordio._image.pixels import Box, Pixels, orient

COLOR_CODES = {"RGB": 0, "BGR": 1, "GRAY": 2}  # As the kernels number them.

_COMMON_SAMPLINGS = (0x111111, 0x211111, 0x121111, 0x221111)


def build(data: Data, orientation: int) -> bytes | None:
    """The seek table, or None where it cannot be had or would not pay. Damage is an ImageError."""
    try:
        table: bytes | None = kernels and kernels.jpeg_seek_table(data, orientation)
    except ValueError as error:
        raise damaged(error) from None
    return table


def damaged(cause: Exception) -> ImageError:
    return ImageError(f"the JPEG is damaged: {cause}. Replace it with a whole copy")


@functools.cache
def can_decode(color: str, reduce: int) -> bool:
    """Whether our decoder gives the installed OpenCV's pixels, which depend on its libjpeg."""
    if kernels is None or color not in COLOR_CODES:
        return False
    noise = np.random.default_rng(0).integers(0, 256, (67, 75, 3), np.uint8)
    for sampling in _COMMON_SAMPLINGS:
        data = cv2.imencode(".jpg", noise, [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, sampling])[1].data
        request = (0, 0, 75, 67), reduce, COLOR_CODES[color], np.empty
        ours = kernels.decode_jpeg(data, build(data, 1), 75, 67, *request)
        if not np.array_equal(ours, formats.decode_jpeg(data, color, reduce)):
            logging.getLogger("recordio").warning(
                "recordio: this OpenCV decodes JPEGs in a way of its own, so it does all decoding, "
                "which is slower. The wheel opencv-python-headless has libjpeg-turbo's way"
            )
            return False
    return True


def decode_reduced(
    data: Data, orientation: int, size: tuple[int, int], box: Box, color: str, reduce: int
) -> Pixels:
    """What our decoder gives at a reduced scale, from a full decode."""
    x, y, width, height = _stored_box(box, size, orientation)
    pixels = formats.decode_jpeg(data, color, reduce)[
        y // reduce : -(-(y + height) // reduce), x // reduce : -(-(x + width) // reduce)
    ]
    return orient(pixels, orientation)


def _stored_box(box: Box, size: tuple[int, int], orientation: int) -> Box:
    """Where a box of the upright picture lies in the picture as it is stored."""
    x, y, width, height = box
    if orientation in (2, 3, 6, 7):
        x = size[0] - x - width
    if orientation in (3, 4, 7, 8):
        y = size[1] - y - height
    return (y, x, height, width) if orientation >= 5 else (x, y, width, height)
