"""Decodes a region of a JPEG alone, by splicing a smaller JPEG with the help of a seek table."""

from __future__ import annotations

from recordio._common import ImageError, kernels, limits
from recordio._image import formats
from recordio._image.pixels import Box, Pixels, orient

Data = bytes | memoryview

_ORIENTATION_BYTE = 1  # Of the seek table.


def build(data: Data, orientation: int) -> bytes | None:
    """The seek table, or None where it cannot be had or would not pay. Damage is an ImageError."""
    if kernels is None:
        return None
    try:
        table: bytes | None = kernels.jpeg_seek_table(data, orientation)
    except ValueError as error:
        raise ImageError(f"the JPEG is damaged: {error}. Replace it with a whole copy") from None
    if table is None:
        return None
    # The walk vouches for the scan, and decoding one corner for the headers.
    corner = kernels.jpeg_splice(data, table, 0, 0, 1, 1, 2)
    if corner is None:
        return None
    formats.decode_jpeg(corner[0], "RGB")
    return table


def decode_region(
    data: Data, table: Data, size: tuple[int, int], box: Box, color: str, reduce: int
) -> Pixels | None:
    """The upright pixels under `box`, or None where a full decode must do it."""
    if (
        kernels is None
        or len(table) <= _ORIENTATION_BYTE
        or size[0] * size[1] > limits.image_pixels
    ):
        return None
    orientation = table[_ORIENTATION_BYTE]
    x, y, width, height = box if orientation == 1 else _stored_box(box, size, orientation)
    # Upsampling reads a chroma sample's neighbours, so the splice takes a margin.
    spliced = kernels.jpeg_splice(data, table, x, y, width, height, 2 * reduce)
    if spliced is None:
        return None
    jpeg, left, top = spliced
    pixels = formats.decode_jpeg(jpeg, color, reduce)
    return _cut(pixels, (x - left, y - top, width, height), orientation, reduce)


def decode_reduced(
    data: Data, orientation: int, size: tuple[int, int], box: Box, color: str, reduce: int
) -> Pixels:
    """What `decode_region` gives at a reduced scale, from a full decode."""
    pixels = formats.decode_jpeg(data, color, reduce)
    return _cut(pixels, _stored_box(box, size, orientation), orientation, reduce)


def _cut(pixels: Pixels, box: Box, orientation: int, reduce: int) -> Pixels:
    x, y, width, height = box
    pixels = pixels[
        y // reduce : -(-(y + height) // reduce), x // reduce : -(-(x + width) // reduce)
    ]
    return pixels if orientation == 1 else orient(pixels, orientation)


def _stored_box(box: Box, size: tuple[int, int], orientation: int) -> Box:
    """Where a box of the upright picture lies in the picture as it is stored."""
    x, y, width, height = box
    if orientation in (2, 3, 6, 7):
        x = size[0] - x - width
    if orientation in (3, 4, 7, 8):
        y = size[1] - y - height
    return (y, x, height, width) if orientation >= 5 else (x, y, width, height)
