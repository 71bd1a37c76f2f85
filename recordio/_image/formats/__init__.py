"""Image files: their size without decoding, their pixels, and the proof that they are whole.

The formats' modules read past the end of short data freely, which is reported here as truncation.

Pillow would not give these answers. It paints over short pixel data, and over most cut files once
a program sets LOAD_TRUNCATED_IMAGES. It cuts colour to 8 bits, and has a pixel limit of its own.
"""

import struct
from typing import Protocol

from recordio._image.pixels import Pixels, orient, to_color

from . import bmp, gif, jpeg, png, pnm, tiff, webp
from .base import Data, Header, damaged, truncated
from .heif import storable
from .jpeg import decode_jpeg, with_end_marker
from .signature import SUFFIXES, heif_kind, identify, is_image, is_image_file


class _Format(Protocol):
    """The module of a format. JPEG's differs, since libjpeg writes any colour order itself."""

    def read_header(self, data: Data) -> Header: ...

    def decode(self, data: Data, header: Header, native: bool) -> Pixels:
        """The pixels as stored, grey or in RGB order. `native` keeps a palette's indices."""


_FORMATS: dict[str, _Format] = {
    "bmp": bmp,
    "gif": gif,
    "png": png,
    "pnm": pnm,
    "tiff": tiff,
    "webp": webp,
}
_PAST_THE_END = (IndexError, struct.error)


def read_header(data: Data) -> Header:
    """The format, upright size and orientation of an image file, or an ImageError."""
    format = identify(data)
    try:
        return (jpeg if format == "jpeg" else _FORMATS[format]).read_header(data)
    except _PAST_THE_END:
        raise truncated(format) from None


def is_plain_jpeg(data: Data) -> bool:
    """Whether the file is an upright JPEG of three channels in Huffman codes."""
    header = read_header(data)
    if header.format != "jpeg" or header.orientation != 1:
        return False
    return jpeg.is_huffman(data, header) and jpeg.components(data, header) == 3


def check_color(color: str) -> None:
    if color not in ("RGB", "BGR", "GRAY", "NATIVE"):
        raise ValueError(f'color must be "RGB", "BGR", "GRAY" or "NATIVE", not {color!r}')


def decode(data: Data, header: Header, color: str) -> Pixels:
    """The upright (height, width, channels) pixels, perhaps as a read-only or strided view.

    A JPEG also has the colour "LUMA": its brightness as stored.
    """
    try:
        if header.format == "jpeg":
            pixels = jpeg.decode(data, header, color)
        else:
            stored = _FORMATS[header.format].decode(data, header, color == "NATIVE")
            pixels = to_color(stored, color)
    except _PAST_THE_END:
        raise truncated(header.format) from None
    if pixels.shape[:2] != header.stored_shape:
        found = f"{pixels.shape[1]}x{pixels.shape[0]}"
        raise damaged(header.format, f"it decodes to {found}, which is not the size in its header")
    return orient(pixels, header.orientation)


def opacity(data: Data) -> Pixels | None:
    """The upright alpha as one channel of uint8, or None where the file can have none.

    A transparent palette entry or colour key counts as alpha here.
    """
    header = read_header(data)
    if header.format in ("jpeg", "pnm") or (header.format == "tiff" and not tiff.has_alpha(header)):
        return None
    if header.format in ("png", "gif"):
        stored = (png if header.format == "png" else gif).opacity(data, header)
        alpha = None if stored is None else orient(stored, header.orientation)
    else:
        pixels = decode(data, header, "NATIVE")
        alpha = pixels[:, :, -1:] if pixels.shape[2] in (2, 4) else None
    return None if alpha is None else to_color(alpha, "GRAY")


def check(data: Data, header: Header) -> None:
    """Raise ImageError unless the file is whole and decodes.

    Altered bytes that still decode go unnoticed in a format that has no checksum.
    """
    if header.format == "jpeg":
        try:
            jpeg.check(data, header)
        except _PAST_THE_END:
            raise truncated("jpeg") from None
        return
    if header.format == "png":
        png.check(data, header)
    decode(data, header, "RGB")
