"""Shrinks or converts an image on its way into a dataset."""

from __future__ import annotations

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from recordio import Image, ImageError
from recordio._image import check_and_index, formats

Color = tuple[int, ...]  # Red, green and blue.
Pixels = NDArray[np.uint8]

DEFAULT_QUALITY = 95

_LOSSY = ("jpeg", "webp")
_JPEG_MAX_SIDE = 65500


@dataclass(frozen=True)
class Recoder:
    """An image that no option applies to keeps its bytes."""

    max_side: int | None = None
    quality: int | None = None
    raw: bool = False
    oneflow: bool = False
    background: Color | None = None

    @property
    def keeps_pixels(self) -> bool:
        """Whether an opaque image is neither shrunk nor encoded in another way."""
        return not (self.max_side or self.quality or self.raw or self.oneflow)

    def __call__(self, data: bytes) -> Image:
        is_heif = formats.heif_kind(data) is not None
        image = Image(formats.storable(data))
        is_lossy = is_heif or image.format in _LOSSY
        if self.background is not None:
            image = _blended(image, self.background)
        size = self._size_of(image)
        must_change = (
            size != (image.width, image.height)
            or self.raw
            # OneFlow's decoder ignores orientation, and misreads every other kind of image.
            or (self.oneflow and not formats.is_plain_jpeg(image.data))
        )
        if not must_change and (self.quality is None or (self.max_side and not is_heif)):
            return image
        check_and_index(image)  # Encoding would hide damage that a decoder paints over.
        encoded = self._encode(self._pixels(image, size), is_lossy)
        return Image(encoded) if must_change or len(encoded) < len(image.data) else image

    def _size_of(self, image: Image) -> tuple[int, int]:
        longer = max(image.width, image.height)
        scale = min(self.max_side or longer, longer) / longer
        return max(1, round(image.width * scale)), max(1, round(image.height * scale))

    def _pixels(self, image: Image, size: tuple[int, int]) -> Pixels:
        """Upright RGB, or one channel for a grey file."""
        # A JPEG decodes faster at a fraction of its size. Twice the target loses no detail.
        ratio = max(image.width, image.height) / max(size)
        reduce = max(factor for factor in (1, 2, 4, 8) if factor == 1 or 2 * factor <= ratio)
        pixels = image.decode("RGB", reduce=reduce)
        if not self.oneflow and _has_no_color(pixels) and image.decode("NATIVE").shape[2] < 3:
            pixels = np.ascontiguousarray(pixels[:, :, :1])
        if pixels.shape[1::-1] != size:
            pixels = np.atleast_3d(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))
        return pixels

    def _encode(self, pixels: Pixels, is_lossy: bool) -> bytes:
        height, width, channels = pixels.shape
        if self.raw:
            header = b"P%d\n%d %d\n255\n" % (6 if channels == 3 else 5, width, height)
            return header + pixels.tobytes()
        if channels == 3:
            pixels = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), np.uint8)
        if self.quality is None and not self.oneflow and not is_lossy:
            return cv2.imencode(".png", pixels)[1].tobytes()
        if max(height, width) > _JPEG_MAX_SIDE:
            raise ImageError(f"{width}x{height} is too large for a JPEG; shrink it with --max-side")
        settings = (cv2.IMWRITE_JPEG_QUALITY, self.quality or DEFAULT_QUALITY)
        return cv2.imencode(".jpg", pixels, settings)[1].tobytes()


def _blended(image: Image, background: Color) -> Image:
    """The image over `background` as a PNG, or the image itself where it is opaque."""
    alpha = formats.opacity(image.data)
    if alpha is None or alpha.min() == 255:
        return image
    weight = alpha.astype(np.uint16)
    behind = np.array(background[::-1], np.uint16) * (255 - weight)
    pixels = ((image.decode("BGR") * weight + behind + 127) // 255).astype(np.uint8)
    return Image(cv2.imencode(".png", pixels)[1].tobytes())


def _has_no_color(pixels: Pixels) -> bool:
    # The sparse look settles nearly every photo.
    return all((part[:, :, 1:] == part[:, :, :1]).all() for part in (pixels[::16, ::16], pixels))
