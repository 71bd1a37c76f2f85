"""An image whose decoding and simple transforms are put off, to be done in one pass."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from time import perf_counter
from typing import Any

import numpy as np

from loader._pixels.warping import padded, warped
from recordio import Image, ImageError
from recordio._common import Array, kernels
from recordio._image import (
    Box,
    Form,
    Normalisation,
    Pixels,
    Scaling,
    decode_region,
    jpeg_job,
    resampling,
)

UNIT_RANGE = Normalisation(255, 0, 1)

_UINT8, _FLOAT32 = np.dtype(np.uint8), np.dtype(np.float32)


class Clock:
    """The seconds that some plans have spent on decoding and on drawing."""

    decoding = drawing = 0.0

    def take(self) -> tuple[float, float]:
        seconds, self.decoding, self.drawing = (self.decoding, self.drawing), 0.0, 0.0
        return seconds


UNREAD_CLOCK = Clock()


class ImagePlan:
    """A box of a source, resized, cut to a window, mirrored, normalised and perhaps transposed.

    A step that does not fit that order first renders the steps so far. So the pixels are always
    those of doing each step in turn. `name` describes an encoded source, for errors.
    `may_be_mask` says that `color` is only a default, which gives way to a mask's own values.
    """

    __slots__ = (
        "_box",
        "_color",
        "_flip_x",
        "_flip_y",
        "_may_be_mask",
        "_may_reduce",
        "_name",
        "_normalisation",
        "_paint",
        "_resize",
        "_source",
        "_x",
        "_y",
        "channels",
        "clock",
        "height",
        "is_flat",
        "planar",
        "width",
    )

    def __init__(
        self,
        source: Image | Pixels,
        color: str = "RGB",
        name: tuple[Callable[[Any], str], Any] | None = None,
        may_reduce: bool = False,
        may_be_mask: bool = False,
    ) -> None:
        self.clock = UNREAD_CLOCK
        self._color = color
        self._name = name
        self._may_reduce = may_reduce
        self._may_be_mask = may_be_mask
        self.planar = False  # The result is (channels, height, width).
        self.is_flat = False  # The result is (height, width), unless it is planar.
        self.replace(source)
        if color == "NATIVE":
            self.decoded()  # Only this tells its dtype.

    def replace(self, source: Image | Pixels) -> None:
        """Start again from these (height, width, channels) pixels."""
        self._source = source
        if isinstance(source, Image):
            self.height, self.width = source.height, source.width
            self.channels = 1 if self._color == "GRAY" else 3
        else:
            self.height, self.width, self.channels = source.shape
        self._x = self._y = 0  # Of the window: in the resized box if any, else in the source.
        self._box: Box | None = None
        self._resize = (0, 0, 0)  # Width, height and filter.
        self._flip_x = self._flip_y = False
        self._normalisation: Normalisation | None = None
        self._paint: tuple[int, int, Pixels] | None = None  # Laid over the result, at x and y.

    def become_mask(self) -> None:
        """Hold the file's own values, such as a palette's indices, if nothing has been done yet."""
        source, size = self._source, (self.width, self.height)
        is_whole = isinstance(source, Image) and size == (source.width, source.height)
        if self._may_be_mask and is_whole and self._is_only_cropped:
            self._color = "NATIVE"
            self.decoded()

    @property
    def images(self) -> tuple[ImagePlan]:
        return (self,)

    @property
    def masks(self) -> tuple[()]:
        return ()

    @property
    def dtype(self) -> np.dtype[Any]:
        if self._normalisation is not None:
            return _FLOAT32
        return _UINT8 if isinstance(self._source, Image) else self._source.dtype

    @property
    def shape(self) -> tuple[int, ...]:
        if self.planar:
            return self.channels, self.height, self.width
        if self.is_flat and self.channels == 1:
            return self.height, self.width
        return self.height, self.width, self.channels

    @property
    def _window(self) -> Box:
        return self._x, self._y, self.width, self.height

    @property
    def _is_only_cropped(self) -> bool:
        is_moved = self._box or self._flip_x or self._flip_y
        return not (is_moved or self._normalisation or self._paint)

    @property
    def _suits_kernel(self) -> bool:
        source = self._source
        return kernels is not None and (
            isinstance(source, Image) or (source.dtype == _UINT8 and self.channels in (1, 3))
        )

    def crop(self, x: int, y: int, width: int, height: int) -> None:
        self._apply_paint()
        if not (0 <= x <= self.width - width and 0 <= y <= self.height - height):
            raise ValueError(
                f"a crop of {width}x{height} at ({x}, {y}) reaches outside the image, "
                f"which is {self.width}x{self.height}; pad it first"
            )
        self._x += self.width - x - width if self._flip_x else x
        self._y += self.height - y - height if self._flip_y else y
        self.width, self.height = width, height

    def flip(self, horizontally: bool) -> None:
        self._apply_paint()
        if horizontally:
            self._flip_x = not self._flip_x
        else:
            self._flip_y = not self._flip_y

    def resize(self, width: int, height: int, interpolation: int, antialias: bool) -> None:
        if width == self.width and height == self.height:
            return
        self._apply_paint()
        if self._may_reduce and self._box is None:
            self._decode_reduced(min(self.width // width, self.height // height))
        if not self._is_only_cropped:
            self.decoded()
        kind = resampling.native_filter(interpolation, antialias) if self._suits_kernel else None
        if kind is None:
            pixels = self._region(self._window)
            self.replace(resampling.resize(pixels, width, height, interpolation, antialias))
            return
        self._box = self._window
        self._resize = width, height, kind
        self._x = self._y = 0
        self.width, self.height = width, height

    def _decode_reduced(self, shrink: int) -> None:
        if shrink >= 2 and isinstance(self._source, Image):
            reduce = 8 if shrink >= 8 else 4 if shrink >= 4 else 2
            self._source = self._region(self._window, reduce)
            self._x = self._y = 0
            self.height, self.width = self._source.shape[:2]

    def pad(self, sides: tuple[int, int, int, int], value: Any, mask_value: Any) -> None:
        self.replace(padded(self.view(), sides, value))

    def warp(self, matrix: Array, size: tuple[int, int], interpolation: int, fill: Any) -> None:
        self.replace(warped(self.view(), matrix, size, interpolation, fill))

    def paint(self, x: int, y: int, pixels: Pixels) -> None:
        self._apply_paint()
        self._paint = x, y, pixels

    def _apply_paint(self) -> None:
        if self._paint:
            self.decoded()

    def normalise(
        self, normalisation: Normalisation, after_unit_range: Normalisation | None = None
    ) -> None:
        """`after_unit_range` is the same with a divisor of 255, and stands for ToTensor too."""
        self._apply_paint()
        if normalisation.channels not in (1, self.channels):
            raise ValueError(
                f"Normalize has {normalisation.channels} values but the image has "
                f"{self.channels} channels; give one value a channel, or one for all"
            )
        if self._normalisation is UNIT_RANGE and after_unit_range:
            normalisation = after_unit_range
        elif self._normalisation is not None:
            self.decoded()
        self._normalisation = normalisation

    def pixels(self) -> Pixels:
        """The result as a new (height, width, channels) array."""
        out = np.empty((self.height, self.width, self.channels), self.dtype)
        _draw_all([(self, out, False)])
        return out

    def view(self) -> Pixels:
        """As `pixels`, but not to be changed, since it may be the source itself."""
        if self._is_only_cropped:
            return np.ascontiguousarray(self._region(self._window))
        return self.pixels()

    def decoded(self) -> ImagePlan:
        """Do the steps so far, and start again from their result."""
        self.replace(self.view())
        return self

    def copy(self) -> ImagePlan:
        """Another plan on the same pixels. This one must have been `decoded`."""
        plan = ImagePlan(self._source)
        plan.planar, plan.is_flat, plan.clock = self.planar, self.is_flat, self.clock
        return plan

    def render(self) -> Pixels:
        """The result as a new array of `shape`."""
        out = np.empty(self.shape, self.dtype)
        render([self], [out])
        return out

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Pixels:
        return np.asarray(self.render(), dtype)

    def _kernel_steps(self, planar: bool) -> tuple[Box, Scaling, Form] | None:
        """None where the kernel cannot draw it, or where a plain copy will do."""
        is_copy = not (self._box or planar or self._flip_x or self._normalisation)
        if is_copy or not (self._suits_kernel and self.width and self.height):
            return None
        if self._box is None:
            box, x, y = self._window, 0, 0
            width, height, kind = self.width, self.height, resampling.BILINEAR
        else:
            box, x, y = self._box, self._x, self._y
            width, height, kind = self._resize
        scaling = (width, x, self._flip_x), (height, y, self._flip_y), kind
        return box, scaling, (planar, self._normalisation.packed if self._normalisation else b"")

    def _jpeg_job(self, out: Pixels, planar: bool) -> object | None:
        if isinstance(self._source, Image) and (steps := self._kernel_steps(planar)):
            return jpeg_job(self._source, self._color, *steps, out)
        return None

    def _draw(self, out: Pixels, planar: bool) -> None:
        """In two passes: it decodes a region, and then draws that."""
        steps = self._kernel_steps(planar)
        pixels = self._region(steps[0] if steps else self._window)
        start = perf_counter()
        if steps:
            row_step, pixel_step, channel_step = pixels.strides
            if pixel_step != self.channels or channel_step != 1 or row_step < 0:
                pixels = pixels.copy()
            kernels.resample(pixels, *steps[1], out, steps[2])
        else:
            pixels = pixels[:: -1 if self._flip_y else 1, :: -1 if self._flip_x else 1]
            if self._normalisation is not None:
                pixels = self._normalisation.apply(pixels)
            out[...] = pixels.transpose(2, 0, 1) if planar else pixels
        self.clock.drawing += perf_counter() - start

    def _region(self, box: Box, reduce: int = 1) -> Pixels:
        source = self._source
        if not isinstance(source, Image):
            x, y, width, height = box
            return source[y : y + height, x : x + width]
        start = perf_counter()
        try:
            pixels = decode_region(source, self._color, box, reduce)
        except ImageError as error:
            if self._name is None:
                raise
            describe, subject = self._name
            raise ImageError(f"{describe(subject)}: {error}") from None
        self.clock.decoding += perf_counter() - start
        return pixels


def render(plans: Sequence[ImagePlan], out: Iterable[Pixels]) -> None:
    """Draw each plan into its row of `out`."""
    rows = (row if row.ndim == 3 else row[..., None] for row in out)
    _draw_all([(plan, row, plan.planar) for plan, row in zip(plans, rows, strict=True)])


def _draw_all(targets: list[tuple[ImagePlan, Pixels, bool]]) -> None:
    """One native call draws the JPEGs. Any that it fails on are drawn again, to learn why."""
    jobs = [plan._jpeg_job(out, planar) for plan, out, planar in targets]
    outcomes = iter(kernels.draw_jpegs(*filter(None, jobs)) if any(jobs) else ())
    for (plan, out, planar), job in zip(targets, jobs, strict=True):
        if seconds := job and next(outcomes):
            plan.clock.decoding += seconds[0]
            plan.clock.drawing += seconds[1]
        else:
            plan._draw(out, planar)
        if plan._paint:
            x, y, pixels = plan._paint
            canvas = out.transpose(1, 2, 0) if planar else out
            canvas[y : y + len(pixels), x : x + pixels.shape[1]] = pixels
