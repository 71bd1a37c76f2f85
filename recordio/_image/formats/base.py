"""What the formats share: the header, OpenCV's decoder and the refusals."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from recordio._common import ImageError, limits
from recordio._image.pixels import Pixels

Data = bytes | memoryview


class Header(NamedTuple):
    """An image's format and upright size. `layout` is private to the format's module."""

    format: str
    width: int
    height: int
    orientation: int
    layout: Any

    @property
    def stored_shape(self) -> tuple[int, int]:
        """The rows and columns in the file, before orientation."""
        return (self.width, self.height) if self.orientation > 4 else (self.height, self.width)


def make_header(format: str, width: int, height: int, orientation: int, layout: object) -> Header:
    """The header of a picture that is stored as `width` x `height`."""
    if width <= 0 or height <= 0:
        raise damaged(format, f"its size is {width}x{height}")
    if width * height > limits.image_pixels:
        raise too_large(format, width, height)
    if orientation > 4:
        width, height = height, width
    return Header(format, width, height, orientation, layout)


def imdecode(format: str, data: Data, flags: int = cv2.IMREAD_UNCHANGED) -> Pixels:
    """What OpenCV makes of a file, in its own channel order."""
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error as error:
        raise damaged(format, f"OpenCV refuses it ({error.err})") from error
    if pixels is None:
        raise damaged(format, "its pixel data is truncated or invalid")
    return pixels if pixels.ndim == 3 else pixels[:, :, None]


def too_large(format: str, width: int, height: int) -> ImageError:
    return ImageError(
        f"the {format.upper()} image claims {width}x{height} pixels, above the limit of "
        f"{limits.image_pixels}; shrink it, or raise recordio.limits.image_pixels"
    )


def truncated(format: str) -> ImageError:
    return ImageError(
        f"the {format.upper()} image is truncated; replace it with a complete copy or leave it out"
    )


def damaged(format: str, cause: str) -> ImageError:
    return ImageError(
        f"the {format.upper()} image is damaged: {cause}; "
        "replace it with an intact copy or leave it out"
    )


def unsupported(kind: str, remedy: str = "convert it to PNG or 8-bit JPEG") -> ImageError:
    return ImageError(f"{kind} is not supported; {remedy}")
