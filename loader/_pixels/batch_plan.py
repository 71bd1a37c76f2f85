"""The plans of a batch's JPEGs as arrays, so that no Python runs for each of them."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from loader._pixels.plan import UNIT_RANGE, Clock
from recordio._common import limits
from recordio._image import Normalisation, Pixels, jpeg_seek, resampling
from recordio._workers import Empty

Whole = int | NDArray[np.int64]  # One number for all rows, or one for each.
Rows = bool | NDArray[np.bool_]

# The struct Plan of _c/draw.h. `drawing_into` lists its numbers in their order.
_PLAN = np.dtype([("numbers", "i4", 14), ("is_drawn", "i4"), ("seconds", "f4", 2)])


class BatchPlan:
    """An ImagePlan for each row, in the common case that one pass draws it.

    Wherever an ImagePlan would render early or raise, the row is left out, for one to take over.
    `sizes` has each image's width and height, or zeros where our decoder cannot take it.
    """

    def __init__(self, sizes: NDArray[np.int32], color: str, may_reduce: bool) -> None:
        self._sizes = sizes.T.astype(np.int64)
        self.width, self.height = np.maximum(self._sizes, 1)
        self.is_planned = (sizes[:, 0] > 0) & (self.width * self.height <= limits.image_pixels)
        self.planar = False
        self.normalisation: Normalisation | None = None
        self._color, self._channels = color, 1 if color == "GRAY" else 3
        self._may_reduce = may_reduce
        self._x = self._y = np.zeros_like(self.width)
        self._flip_x = self._flip_y = np.zeros_like(self.is_planned)
        self._box: tuple[Whole, ...] | None = None
        self._scaled: tuple[Whole, Whole] = 0, 0
        self._filter = resampling.BILINEAR
        self._reduce: Whole = 1
        self._plans = np.zeros(len(sizes), _PLAN)
        self.leave_out(not jpeg_seek.can_decode(color, 1))

    def leave_out(self, rows: Rows) -> None:
        if rows is not False:
            self.is_planned &= np.logical_not(rows)

    def crop(self, x: Whole, y: Whole, width: Whole, height: Whole) -> None:
        right, below = self.width - x - width, self.height - y - height
        self.leave_out((x | y | right | below) < 0)
        self._x = self._x + np.where(self._flip_x, right, x)
        self._y = self._y + np.where(self._flip_y, below, y)
        self._set_size(width, height)

    def _set_size(self, width: Whole, height: Whole) -> None:
        self.width, self.height = np.full_like(self._x, width), np.full_like(self._y, height)

    def flip(self, horizontally: bool, rows: Rows) -> None:
        if horizontally:
            self._flip_x = self._flip_x ^ rows
        else:
            self._flip_y = self._flip_y ^ rows

    def resize(self, width: Whole, height: Whole, interpolation: int, antialias: bool) -> None:
        kind = resampling.native_filter(interpolation, antialias)
        self.leave_out(kind is None or bool(self._box or self.normalisation))
        self.leave_out(self._flip_x | self._flip_y)
        if self._may_reduce:
            shrink = np.minimum(self.width // width, self.height // height)
            self._reduce = np.array([1, 1, 2, 2, 4, 4, 4, 4, 8]).take(shrink, mode="clip")
            self.leave_out(not all(jpeg_seek.can_decode(self._color, by) for by in (2, 4, 8)))
        self._box = self._x, self._y, self.width, self.height
        self._scaled, self._filter = (width, height), kind or 0
        self._x = self._y = np.zeros_like(self._x)
        self._set_size(width, height)

    def normalise(self, normalisation: Normalisation, after_unit_range: Normalisation) -> None:
        self.leave_out(normalisation.channels not in (1, self._channels))
        self.leave_out(self.normalisation not in (None, UNIT_RANGE))
        self.normalisation = after_unit_range if self.normalisation else normalisation

    def allocate(self, empty: Empty) -> Pixels | None:
        """The batch, or None unless most rows are planned and those have one size."""
        widths, heights = self.width[self.is_planned], self.height[self.is_planned]
        if 2 * len(widths) <= len(self.width):
            return None
        width, height = int(widths[0]), int(heights[0])
        if ((widths != width) | (heights != height)).any():
            return None
        shape = (self._channels, height, width) if self.planar else (height, width, self._channels)
        return empty((len(self.width), *shape), np.dtype("f4" if self.normalisation else "u1"))

    def drawing_into(self, batch: Pixels) -> tuple[object, ...]:
        """What the native gather needs to draw the planned rows as it reads their records."""
        box, (x, y), (width, height) = self._box, (self._x, self._y), self._scaled
        if box is None:
            box, width, height = (x, y, self.width, self.height), self.width, self.height
            x = y = np.zeros_like(x)
        across, down = (width, x, self._flip_x), (height, y, self._flip_y)
        numbers = *self._sizes * self.is_planned, *box, *across, *down, self._filter, self._reduce
        for column, number in zip(self._plans["numbers"].T, numbers, strict=True):
            column[...] = number
        form = self.planar, self.normalisation.packed if self.normalisation else b""
        return self._plans, batch, jpeg_seek.COLOR_CODES[self._color], form

    def finish(self, clock: Clock) -> list[int]:
        """Charge the drawing to the clock, and give the rows that are still to be drawn."""
        decoding, drawing = self._plans["seconds"].sum(axis=0).tolist()
        clock.decoding += decoding
        clock.drawing += drawing
        rows: list[int] = np.flatnonzero(self._plans["is_drawn"] == 0).tolist()
        return rows
