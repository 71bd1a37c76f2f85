"""Telling an image's format from its first bytes."""

import re
import struct
from typing import BinaryIO

from recordio._common import ImageError, limits

from . import bmp, png, pnm
from .base import Data, unsupported
from .tiff_tags import Tag, read_tags

SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".apng", ".webp", ".gif", ".bmp", ".dib"}
    | {".tif", ".tiff", ".pbm", ".pgm", ".ppm", ".pnm"}
    | {".heic", ".heif", ".hif", ".avif"}
    # These are refused by name, which is better than passing over a folder of them in silence.
    | {".jxl", ".jp2"}
)

_DECODED = re.compile(
    rb"(?P<jpeg>\xff\xd8\xff)|(?P<pnm>P[1-6][\s#])|(?P<png>\x89PNG)|(?P<webp>RIFF....WEBP)"
    rb"|(?P<gif>GIF8[79]a)|(?P<tiff>II[*+]\0|MM\0[*+])|(?P<bmp>BM.{12}.\0\0\0)",
    re.DOTALL,
)
_HEIF = re.compile(
    rb"\0\0..ftyp(?:(?P<AVIF>(?:....){0,8}avi[fs])|(?P<HEIC>hei[cxms]|hev[cx]|m[is]f1))", re.DOTALL
)
_REFUSED = {
    "JPEG XL": rb"\xff\x0a|\0\0\0\x0cJXL ",
    "JPEG 2000": rb"\xff\x4f\xff\x51|\0\0\0\x0cjP  ",
    "OpenEXR": rb"\x76\x2f\x31\x01",
    "Photoshop": rb"8BPS",
    "PAM": rb"P7\n",
}


def heif_kind(data: Data) -> str | None:
    """Either "AVIF" or "HEIC", for a file in the container that those two share."""
    match = _HEIF.match(data)
    return match.lastgroup if match else None


def identify(data: Data) -> str:
    """The format that `data` claims to be in."""
    match = _DECODED.match(data)
    if match and match.lastgroup:
        return match.lastgroup
    if not data:
        raise ImageError("the image is empty (0 bytes); replace it or leave it out")
    if kind := heif_kind(data):
        raise unsupported(
            f"storing the {kind} format as it is",
            "convert it to PNG or JPEG, as `recordio pack` and ImageFolder do",
        )
    for name, pattern in _REFUSED.items():
        if re.match(pattern, data, re.DOTALL):
            raise unsupported(f"the {name} format")
    raise ImageError(
        f"not an image: it starts with {bytes(data[:16])!r}, where a JPEG, PNG, WebP, GIF, BMP, "
        "TIFF or PNM signature was expected; convert it or leave it out"
    )


def is_image_file(file: BinaryIO, size: int) -> bool:
    """Whether a file of `size` bytes holds an image, HEIC and AVIF included."""
    start = file.read(64)
    match = _DECODED.match(start)
    if match is None:
        return heif_kind(start) is not None
    if match.lastgroup == "tiff":  # Its directory may lie anywhere. A huge one is refused by name.
        return size > limits.record_bytes or is_image(start + file.read())
    return is_image(start + file.read(1 << 17))


def is_image(data: Data) -> bool:
    """Whether `data` starts as an image file does, by more than raw pixels would by chance."""
    match = _DECODED.match(data)
    if match is None:
        return False
    try:
        if match.lastgroup == "jpeg":
            if data[6:11] in (b"JFIF\0", b"Exif\0"):
                return True
            second = 4 + struct.unpack_from(">H", data, 4)[0]
            return data[second] == 0xFF and all(0xC0 <= data[i] < 0xFF for i in (3, second + 1))
        if match.lastgroup == "png":
            return data[:8] == png.SIGNATURE
        if match.lastgroup == "pnm":
            # The plain kinds look too much like ordinary text.
            return data[1] in b"456" and pnm.match_header(data) is not None
        if match.lastgroup == "bmp":
            return data[14] in bmp.INFO_SIZES and data[22 if data[14] == 12 else 26] == 1
        if match.lastgroup == "tiff":
            return {Tag.WIDTH, Tag.HEIGHT} <= read_tags(data).keys()
    except (ImageError, IndexError, struct.error):
        return False
    return True
