"""Grey as OneFlow gets it from OpenCV, where each codec has a formula of its own."""

from __future__ import annotations

import cv2
import numpy as np

from recordio import Image
from recordio._image import Pixels, formats

# The weights of red, green and blue, what is added to their sum, and its shift.
_LIBPNG = (9797, 19234, 3737), 0, 15
_OPENCV = (4899, 9617, 1868), 1 << 13, 14


def decode_grey(image: Image) -> Pixels:
    header = formats.read_header(image._data)
    if header.format == "jpeg":  # Its luma as stored, which clipped colours no longer tell.
        flags = cv2.IMREAD_GRAYSCALE | cv2.IMREAD_IGNORE_ORIENTATION
        pixels = formats.imdecode("jpeg", formats.jpeg._strict(image._data, header), flags)
        return formats.orient(pixels, header.orientation)
    weights, rounding, shift = _LIBPNG if header.format == "png" else _OPENCV
    sums = formats.decode(image._data, header, "RGB") @ np.array(weights, np.int32)
    grey: Pixels = ((sums + rounding) >> shift).astype(np.uint8)
    return grey[:, :, None]
