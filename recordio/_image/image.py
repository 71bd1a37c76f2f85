"""An encoded image as a record value."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordio._common import ImageError, kernels, limits
from recordio._image import formats, jpeg_seek
from recordio._image.pixels import Box, Pixels
from recordio._image.resampling import Form, Scaling


class Image:
    """The bytes of an image file, kept as they are and decoded on demand.

    `width` and `height` are those of the upright picture, after EXIF orientation.
    `bytes(image)` gives the file back.
    """

    __slots__ = ("_data", "_seek_table", "height", "width")

    def __init__(self, data: bytes | bytearray | memoryview) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TypeError(
                f"Image takes the bytes of an image file, not {type(data).__name__}; "
                "for a path, pass Path(path).read_bytes()"
            )
        self._data: bytes | memoryview = bytes(data)
        self._seek_table: bytes | memoryview | None = None
        header = formats.read_header(self._data)
        self.width = header.width
        self.height = header.height

    @property
    def data(self) -> memoryview:
        """The file as a read-only view, which unlike `bytes(image)` makes no copy."""
        return memoryview(self._data)

    @property
    def format(self) -> str:
        """The file format, told from the content: "jpeg", "png" and so on."""
        return formats.read_header(self._data).format

    def decode(self, color: str = "RGB", crop: Box | None = None, reduce: int = 1) -> NDArray[Any]:
        """Return the upright pixels as a new (height, width, channels) array.

        `color` is "RGB", "BGR" or "GRAY", all uint8, or "NATIVE", which keeps the file's depth,
        its alpha channel and a palette's indices. `crop` is (x, y, width, height), and gives the
        same pixels as cutting the whole image; a packed JPEG decodes that region alone.
        `reduce` of 2, 4 or 8 decodes a JPEG at that fraction of its size, and leaves other
        formats as they are.
        """
        formats.check_color(color)
        if reduce not in (1, 2, 4, 8):
            raise ValueError(f"reduce must be 1, 2, 4 or 8, not {reduce!r}")
        if crop is None:
            x, y, width, height = 0, 0, self.width, self.height
        else:
            x, y, width, height = map(operator.index, crop)
        if not (0 <= x < x + width <= self.width and 0 <= y < y + height <= self.height):
            raise ValueError(
                f"crop {crop} must be a non-empty (x, y, width, height) inside the "
                f"{self.width}x{self.height} image"
            )
        pixels = decode_region(self, color, (x, y, width, height), reduce)
        return np.require(pixels, requirements=["C", "W"])

    def __bytes__(self) -> bytes:
        return bytes(self._data)

    def __eq__(self, other: object) -> bool:
        return bytes(self) == bytes(other) if isinstance(other, Image) else NotImplemented

    def __hash__(self) -> int:
        return hash(bytes(self))

    def __reduce__(self) -> tuple[Any, ...]:
        table = self._seek_table and bytes(self._seek_table)
        return stored_image, (bytes(self), self.height, self.width, table)

    def __repr__(self) -> str:
        return f"Image({self.width}x{self.height}, {len(self._data)} bytes)"


def stored_image(
    data: bytes | memoryview, height: int, width: int, seek_table: bytes | memoryview | None
) -> Image:
    """An image from a record, which already knows its size."""
    image = object.__new__(Image)
    image._data = data
    image._seek_table = seek_table
    image.height = height
    image.width = width
    return image


def _as_source(image: Image, color: str, reduce: int) -> tuple[object, ...] | None:
    """The image as our own decoder takes it, if that may be tried."""
    is_allowed = image._seek_table and image.width * image.height <= limits.image_pixels
    if is_allowed and jpeg_seek.can_decode(color, reduce):
        return image._data, image._seek_table, image.width, image.height
    return None


def jpeg_job(
    image: Image, color: str, box: Box, scaling: Scaling, form: Form, out: Pixels
) -> object | None:
    """For `kernels.draw_jpegs`, which decodes and resamples `box` in one pass, if it may try."""
    source = _as_source(image, color, 1)
    return source and (*source, jpeg_seek.COLOR_CODES[color], box, scaling, form, out)


def decode_region(image: Image, color: str, box: Box, reduce: int = 1) -> Pixels:
    """The pixels under `box`, perhaps as a read-only or strided view."""
    if source := _as_source(image, color, reduce):
        try:
            code = jpeg_seek.COLOR_CODES[color]
            pixels: Pixels | None = kernels.decode_jpeg(*source, box, reduce, code, np.empty)
        except LookupError as error:
            raise jpeg_seek.damaged(error) from None
        if pixels is not None:
            return pixels
    header = formats.read_header(image._data)
    if (header.width, header.height) != (image.width, image.height):
        raise ImageError(
            f"the image is {header.width}x{header.height} but its record says "
            f"{image.width}x{image.height}; pack it again"
        )
    if reduce > 1 and header.format == "jpeg":
        size = image.width, image.height
        return jpeg_seek.decode_reduced(image._data, header.orientation, size, box, color, reduce)
    x, y, width, height = box
    return formats.decode(image._data, header, color)[y : y + height, x : x + width]


def check_and_index(image: Image) -> bytes:
    """Prove that the image will decode, and return its seek table, empty where it has none."""
    if image._seek_table:  # It was checked when it was first packed.
        return bytes(image._seek_table)
    header = formats.read_header(image._data)
    if header.format == "jpeg" and (table := jpeg_seek.build(image._data, header.orientation)):
        return table
    formats.check(image._data, header)
    closed = header.format == "jpeg" and formats.with_end_marker(image._data, header)
    return (closed and jpeg_seek.build(closed, header.orientation)) or b""
