"""What some transforms do to any image, in a form that native code follows for a whole batch."""

from __future__ import annotations

import struct
from array import array

import numpy as np

from loader._pixels.plan import UNIT_RANGE, Clock
from recordio._common import Keys, limits
from recordio._image import Normalisation, Pixels, jpeg_seek, resampling
from recordio._workers import Empty

# As _c/plan.h has them.
_CENTRE_CROP, _RANDOM_CROP, _RANDOM_AREA, _RESIZE, _RESIZE_SHORTER, _FLIP_X, _FLIP_Y = range(7)
_EDIT = struct.Struct("4i4d")

Size = tuple[int, int]  # Height and width.


class Recipe:
    """Crops, then one resize, then crops, flips and one normalisation, which end at one size.

    Other steps would make an ImagePlan render early, so they rule the recipe out.
    """

    def __init__(self, color: str, may_reduce: bool) -> None:
        self.planar = False
        self.normalisation: Normalisation | None = None
        self._color, self._channels = color, 1 if color == "GRAY" else 3
        self._may_reduce, self._may_resize = may_reduce, True
        self._edits = b""
        self._size: Size | None = None
        scales = (1, 2, 4, 8) if may_reduce else (1,)
        self._is_possible = all(jpeg_seek.can_decode(color, reduce) for reduce in scales)

    def require(self, condition: bool) -> None:
        self._is_possible &= condition

    def _add(self, kind: int, size: Size, filter: int = 0, *numbers: float) -> None:
        self._edits += _EDIT.pack(kind, size[1], size[0], filter, *(*numbers, 0, 0, 0, 0)[:4])

    def crop(self, size: Size, at_random: bool) -> None:
        self._add(_RANDOM_CROP if at_random else _CENTRE_CROP, size)
        self._size = size

    def crop_area(self, shares: tuple[float, float], ratios: tuple[float, float]) -> None:
        self._add(_RANDOM_AREA, (0, 0), 0, *shares, *ratios)
        self._size = None

    def flip(self, horizontally: bool, probability: float) -> None:
        self._add(_FLIP_X if horizontally else _FLIP_Y, (0, 0), 0, probability)
        self._may_resize = False

    def resize(self, size: int | Size, interpolation: int, antialias: bool) -> None:
        """One number is the length of the shorter side."""
        filter = resampling.native_filter(interpolation, antialias)
        self.require(filter is not None and self._may_resize and not self.normalisation)
        kind, sides = (_RESIZE_SHORTER, (size, size)) if isinstance(size, int) else (_RESIZE, size)
        self._add(kind, sides, filter or 0)
        self._size, self._may_resize = sides if kind == _RESIZE else None, False

    def normalise(self, normalisation: Normalisation, after_unit_range: Normalisation) -> None:
        self.require(normalisation.channels in (1, self._channels))
        self.require(self.normalisation in (None, UNIT_RANGE))
        self.normalisation = after_unit_range if self.normalisation else normalisation

    def sheet(self, keys: Keys, empty: Empty) -> Sheet | None:
        """For the samples whose draws have these keys, or None if the recipe is ruled out."""
        if not self._is_possible or self._size is None:
            return None
        shape = (self._channels, *self._size) if self.planar else (*self._size, self._channels)
        images = empty((len(keys), *shape), np.dtype("f4" if self.normalisation else "u1"))
        form = self.planar, self.normalisation.packed if self.normalisation else b""
        recipe = self._edits, self._may_reduce, min(limits.image_pixels, 1 << 62)
        return Sheet(images, form, jpeg_seek.COLOR_CODES[self._color], recipe, keys)


class Sheet:
    """A batch of images that the native gather draws, given `arguments`, as it reads records."""

    def __init__(self, images: Pixels, *how: object) -> None:
        self.images = images
        self._is_drawn, self._seconds = bytearray(len(images)), array("d", [0, 0])
        self.arguments = images, *how, self._is_drawn, self._seconds

    def finish(self, clock: Clock) -> list[int]:
        """Charge the drawing to the clock, and give the rows that are still to be drawn."""
        clock.decoding += self._seconds[0]
        clock.drawing += self._seconds[1]
        return [row for row, is_drawn in enumerate(self._is_drawn) if not is_drawn]
