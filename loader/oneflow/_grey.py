"""Grey as OneFlow gets it from OpenCV, where each codec has a formula of its own."""

from __future__ import annotations

import numpy as np

from recordio import Image
from recordio._image import Pixels, formats

# The weights of red, green and blue, what is added to their sum, and its shift.
_LIBPNG = (9797, 19234, 3737), 0, 15
_OPENCV = (4899, 9617, 1868), 1 << 13, 14


def decode_grey(image: Image) -> Pixels:
    header = formats.read_header(image.data)
    if header.format == "jpeg":  # Its luma as stored, which clipped colours no longer tell.
        return formats.decode(image.data, header, "LUMA")
    weights, rounding, shift = _LIBPNG if header.format == "png" else _OPENCV
    sums = formats.decode(image.data, header, "RGB") @ np.array(weights, np.int32)
    grey: Pixels = ((sums + rounding) >> shift).astype(np.uint8)
    return grey[:, :, None]
