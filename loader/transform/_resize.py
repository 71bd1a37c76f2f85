"""Transforms that change an image's scale. Sizes are (height, width)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import cv2

from loader._common import Draws, one_of, pytorch_keywords, whole_number
from loader._pipeline import PlanTransform, Roles
from loader._pixels import Canvas, Recipe
from loader.transform._arguments import (
    Size,
    as_choices,
    height_and_width,
    opencv_flag,
    positive_range,
)
from loader.transform._crop import Sized


class _Resizing(PlanTransform):
    def __init__(self, interpolation: Any, antialias: bool, order: Roles | None) -> None:
        super().__init__(order)
        self._flags = [opencv_flag(choice, antialias) for choice in as_choices(interpolation)]
        self.antialias = bool(antialias)

    def _resize(self, canvas: Canvas, width: int, height: int, draws: Draws) -> None:
        flags = self._flags
        flag = flags[0] if len(flags) == 1 else flags[draws.below(len(flags))]
        canvas.resize(width or 1, height or 1, flag, self.antialias)

    def _add_resize(self, recipe: Recipe, size: int | tuple[int, int]) -> None:
        recipe.require(len(self._flags) == 1)
        recipe.resize(size, self._flags[0], self.antialias)


class Resize(_Resizing):
    """Resizes to (height, width), or the shorter side to one number, truncating the other.

    `interpolation` is a cv2 flag or its name, or a list to choose from at random. With
    `antialias`, bilinear and bicubic filter as Pillow does. Masks always take the nearest pixel.
    """

    @pytorch_keywords(size="output_size")
    def __init__(
        self,
        output_size: Size,
        interpolation: Any = cv2.INTER_LINEAR,
        *,
        antialias: bool = False,
        order: Roles | None = None,
    ) -> None:
        super().__init__(interpolation, antialias, order)
        sides = height_and_width(output_size)
        is_pair = isinstance(output_size, Sequence) and len(output_size) == 2
        self.output_size: int | tuple[int, int] = sides if is_pair else sides[0]

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        size = self.output_size
        if not isinstance(size, int):
            height, width = size
        elif canvas.width < canvas.height:
            height, width = size * canvas.height // canvas.width, size
        else:
            height, width = size, size * canvas.width // canvas.height
        self._resize(canvas, width, height, draws)

    def _add_to(self, recipe: Recipe) -> None:
        self._add_resize(recipe, self.output_size)


class ShortestEdgeResize(_Resizing):
    """Resizes the shorter side to `min_size`, or less if the longer would pass `max_size`.

    `min_size` may be an inclusive (low, high), or with `sample_style="choice"` a list of sizes.
    """

    def __init__(
        self,
        min_size: Size,
        max_size: int,
        sample_style: str = "range",
        interpolation: Any = cv2.INTER_LINEAR,
        *,
        antialias: bool = False,
        order: Roles | None = None,
    ) -> None:
        super().__init__(interpolation, antialias, order)
        self.sample_style = one_of("sample_style", sample_style, "range", "choice")
        sizes = min_size if isinstance(min_size, Sequence) else (min_size, min_size)
        self.min_size = [whole_number("min_size", size, 1) for size in sizes]
        if sample_style == "range":
            positive_range("min_size", self.min_size)
        self.max_size = whole_number("max_size", max_size, 1)

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        sizes: Sequence[int] = self.min_size
        if self.sample_style == "range":
            sizes = range(sizes[0], sizes[1] + 1)
        shorter, longer = sorted((canvas.width, canvas.height))
        factor = min(sizes[draws.below(len(sizes))] / shorter, self.max_size / longer)
        self._resize(canvas, round(canvas.width * factor), round(canvas.height * factor), draws)


class RandomResize(_Resizing):
    """Scales both sides by one factor, drawn uniformly from `scale_range`."""

    def __init__(
        self,
        scale_range: Sequence[float],
        interpolation: Any = cv2.INTER_LINEAR,
        *,
        antialias: bool = False,
        order: Roles | None = None,
    ) -> None:
        super().__init__(interpolation, antialias, order)
        self.scale_range = positive_range("scale_range", scale_range)

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        factor = draws.between(*self.scale_range)
        self._resize(canvas, round(canvas.width * factor), round(canvas.height * factor), draws)


class ScaleJitter(_Resizing):
    """Large-scale jitter: fits the image into `target_size`, times a factor from `scale_range`."""

    def __init__(
        self,
        target_size: Size,
        scale_range: Sequence[float] = (0.1, 2.0),
        interpolation: Any = cv2.INTER_LINEAR,
        *,
        antialias: bool = False,
        order: Roles | None = None,
    ) -> None:
        super().__init__(interpolation, antialias, order)
        self.target_size = height_and_width(target_size)
        self.scale_range = positive_range("scale_range", scale_range)

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        height, width = height_and_width(self.target_size)
        to_fit = min(height / canvas.height, width / canvas.width)
        factor = to_fit * draws.between(*self.scale_range)
        self._resize(canvas, int(canvas.width * factor), int(canvas.height * factor), draws)


class RandomResizedCrop(_Resizing, Sized):
    """Crops a random share of the area, of a random width-to-height ratio, and resizes it.

    After ten draws that do not fit, it takes the largest central crop of an allowed ratio.
    """

    @pytorch_keywords(size="output_size", scale="scale_range", ratio="ratio_range")
    def __init__(
        self,
        output_size: Size,
        scale_range: Sequence[float] = (0.08, 1.0),
        ratio_range: Sequence[float] = (3 / 4, 4 / 3),
        interpolation: Any = cv2.INTER_LINEAR,
        *,
        antialias: bool = False,
        order: Roles | None = None,
    ) -> None:
        super().__init__(interpolation, antialias, order)
        self.output_size = output_size
        self.scale_range = positive_range("scale_range", scale_range)
        self.ratio_range = positive_range("ratio_range", ratio_range)
        if not self.ratio_range[0]:
            raise ValueError(f"ratio_range must be above 0, not {ratio_range!r}")

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        full_width, full_height = canvas.width, canvas.height
        (least, most), (narrowest, widest) = self.scale_range, self.ratio_range
        uniform = draws.uniform
        for _ in range(10):
            area = full_width * full_height * (least + (most - least) * uniform())
            ratio = narrowest * (widest / narrowest) ** uniform()
            width, height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if 0 < width <= full_width and 0 < height <= full_height:
                x = int(uniform() * (full_width - width + 1))
                y = int(uniform() * (full_height - height + 1))
                break
        else:
            width = min(full_width, round(full_height * widest) or 1)
            height = min(full_height, round(full_width / narrowest) or 1)
            x, y = (full_width - width) // 2, (full_height - height) // 2
        canvas.crop(x, y, width, height)
        height, width = self.output_size
        self._resize(canvas, width, height, draws)

    def _add_to(self, recipe: Recipe) -> None:
        recipe.crop_area(self.scale_range, self.ratio_range)
        self._add_resize(recipe, self.output_size)
