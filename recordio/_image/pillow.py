"""Pillow's images as image files."""

import contextlib
import io
import sys
from pathlib import Path
from typing import Any

from recordio._common import ImageError
from recordio._image import formats
from recordio._image.image import Image

_PILLOW_ERRORS = OSError, ValueError, AssertionError  # The last for a closed file.
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_TIFF_MODES = ("CMYK", "I;16B")


def is_pillow_image(value: object) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, module.Image)


def from_pillow(picture: Any) -> Image:
    """The file that it came from, if it still has those pixels, and else a lossless one."""
    with contextlib.suppress(*_PILLOW_ERRORS, ImageError):
        original = _original_file(picture)
        # We would decode a file upright, and Pillow shows it as it is stored.
        if formats.read_header(original).orientation == 1:
            reopened = sys.modules["PIL.Image"].open(io.BytesIO(original))
            if _content(reopened) == _content(picture):
                return Image(original)
    if picture.mode not in (*_PNG_MODES, *_TIFF_MODES):
        raise ImageError(
            f"cannot store a Pillow image of mode {picture.mode}; convert it to RGB, or keep its "
            "values with np.asarray"
        )
    file = io.BytesIO()
    try:
        # A copy has no tags of a TIFF file, whose orientation would turn the pixels again.
        picture.copy().save(file, "PNG" if picture.mode in _PNG_MODES else "TIFF")
    except _PILLOW_ERRORS as error:
        cause = str(error) or "its file is closed; write it before the `with` block ends"
        raise ImageError(f"Pillow cannot give the image's pixels: {cause}") from None
    return Image(file.getvalue())


def _original_file(picture: Any) -> bytes:
    if name := getattr(picture, "filename", ""):
        return Path(name).read_bytes()
    if (file := getattr(picture, "fp", None)) is None:  # Pillow drops it once it has the pixels.
        return b""
    file.seek(0)
    return bytes(file.read())


def _content(picture: Any) -> tuple[object, ...]:
    pixels = picture.tobytes(), picture.mode, picture.size
    return *pixels, picture.getpalette(), picture.info.get("transparency")
