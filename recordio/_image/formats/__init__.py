"""Image files: their size without decoding, their pixels, and the proof that they are whole.

A format's module has `read_header` and `decode`, which gives the pixels as stored, grey or in RGB
order. The modules read past the end of short data freely, and that is reported here as truncation.
"""

from __future__ import annotations

import struct
from collections.abc import Callable

from recordio._image.formats import bmp, gif, jpeg, png, pnm, tiff, webp
from recordio._image.formats.header import Data, Header, damaged, truncated
from recordio._image.formats.heif import storable
from recordio._image.formats.jpeg import decode_jpeg, with_end_marker
from recordio._image.formats.pixels import Pixels, imdecode, orient, to_color
from recordio._image.formats.signature import SUFFIXES, heif_kind, identify, is_image

__all__ = [
    "SUFFIXES",
    "Header",
    "check",
    "check_color",
    "decode",
    "decode_jpeg",
    "heif_kind",
    "identify",
    "imdecode",
    "is_image",
    "jpeg",
    "opacity",
    "orient",
    "read_header",
    "storable",
    "to_color",
    "with_end_marker",
]

_HEADER_READERS: dict[str, Callable[[Data], Header]] = {
    "bmp": bmp.read_header,
    "gif": gif.read_header,
    "jpeg": jpeg.read_header,
    "png": png.read_header,
    "pnm": pnm.read_header,
    "tiff": tiff.read_header,
    "webp": webp.read_header,
}
_DECODERS: dict[str, Callable[[Data, Header, bool], Pixels]] = {
    "bmp": bmp.decode,
    "gif": gif.decode,
    "png": png.decode,
    "pnm": pnm.decode,
    "tiff": tiff.decode,
    "webp": webp.decode,
}
_PAST_THE_END = (IndexError, struct.error)


def read_header(data: Data) -> Header:
    """The format, upright size and orientation of an image file, or an ImageError."""
    format = identify(data)
    try:
        return _HEADER_READERS[format](data)
    except _PAST_THE_END:
        raise truncated(format) from None


def check_color(color: str) -> None:
    if color not in ("RGB", "BGR", "GRAY", "NATIVE"):
        raise ValueError(f'color must be "RGB", "BGR", "GRAY" or "NATIVE", not {color!r}')


def decode(data: Data, header: Header, color: str) -> Pixels:
    """The upright (height, width, channels) pixels, perhaps as a read-only or strided view."""
    try:
        if header.format == "jpeg":
            pixels = jpeg.decode(data, header, color)
        elif color == "NATIVE":
            pixels = _DECODERS[header.format](data, header, True)
        else:
            pixels = to_color(_DECODERS[header.format](data, header, False), color)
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
