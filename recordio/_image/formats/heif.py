"""HEIC and AVIF, which are turned into PNG as they are read, so that loading needs no extra."""

import io
from typing import Any

from recordio._common import StorageError, require

from .base import damaged, make_header
from .signature import heif_kind

# What Pillow and pillow-heif raise for a file that they cannot decode.
_DECODER_ERRORS = (EOFError, OSError, RuntimeError, SyntaxError, ValueError)


def storable(data: bytes) -> bytes:
    """HEIC or AVIF as an upright 8-bit PNG that keeps any alpha, and other data as it is."""
    kind = heif_kind(data)
    if kind is None:
        return data
    opener, png = _opener(kind), io.BytesIO()
    try:
        picture = opener(io.BytesIO(data))
        make_header(kind, picture.width, picture.height, 1, None)
        upright = require("PIL.ImageOps", "heic").exif_transpose(picture)
        if upright.mode == "RGBa":  # PNG has no premultiplied alpha.
            upright = upright.convert("RGBA")
        upright.save(png, "PNG", compress_level=1, icc_profile=None, exif=None)
    except _DECODER_ERRORS as error:
        raise damaged(kind, f"its decoder refuses it ({' '.join(str(error).split())})") from None
    return png.getvalue()


def _opener(kind: str) -> Any:
    """OpenCV decodes AVIF too, but ignores its rotation.

    A missing decoder is no fault of one sample, so it is a StorageError, which is never skipped.
    """
    try:
        if kind == "HEIC":
            return require("pillow_heif", "heic").HeifImageFile
        if "avif" in require("PIL.features", "heic").get_supported_modules():
            return require("PIL.AvifImagePlugin", "heic").AvifImageFile
    except ModuleNotFoundError as error:
        raise StorageError(f"cannot convert an image from {kind}: {error}") from None
    raise StorageError(
        'cannot convert an image from AVIF with this Pillow. Run: pip install "pillow>=11.3"'
    )
