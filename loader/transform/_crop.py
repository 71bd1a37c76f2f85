"""Transforms that move pixels without scaling them: crops, padding and flips."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from loader._common import Draws, probability, pytorch_keywords, whole_number
from loader._pipeline import PlanTransform, Roles
from loader._pixels import Canvas, Recipe
from loader.transform._arguments import Size, height_and_width


def _sides(size: Size) -> tuple[int, int, int, int]:
    """(top, bottom, left, right)."""
    given = list(size) if isinstance(size, Sequence) else [size] * 4
    if len(given) == 2:
        given = [0, given[0], 0, given[1]]
    if len(given) != 4:
        raise ValueError(
            f"padding is one number, (bottom, right) or (top, bottom, left, right), not {size!r}"
        )
    top, bottom, left, right = (whole_number("padding", side) for side in given)
    return top, bottom, left, right


def _from_torchvision(padding: Size | None) -> Size:
    """Its sequences mean (left and right, top and bottom), or (left, top, right, bottom)."""
    if not isinstance(padding, Sequence) or len(padding) not in (1, 2, 4):
        return padding or 0
    left, top, right, bottom = list(padding) * (4 // len(padding))
    return top, bottom, left, right


class Pad(PlanTransform):
    """Adds a border of `size`: one number, (bottom, right) or (top, bottom, left, right).

    `value` is one number or one a channel. A float makes an integer image float32.
    """

    @pytorch_keywords(padding=("size", _from_torchvision), fill="value")
    def __init__(
        self, size: Size = 0, value: Any = 0, mask_value: Any = 0, *, order: Roles | None = None
    ) -> None:
        super().__init__(order)
        self.size = _sides(size)
        self.value = value
        self.mask_value = mask_value

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        canvas.pad(self.size, self.value, self.mask_value)


class Sized(PlanTransform):
    """Its `output_size` may be set between epochs, in any form that the constructor takes."""

    @property
    def output_size(self) -> tuple[int, int]:
        return self._output_size

    @output_size.setter
    def output_size(self, size: Size) -> None:
        self._output_size = height_and_width(size)


class CenterCrop(Sized):
    """Cuts out the middle. An offset halfway between two pixels goes to the even one."""

    @pytorch_keywords(size="output_size")
    def __init__(self, output_size: Size, *, order: Roles | None = None) -> None:
        super().__init__(order)
        self.output_size = output_size

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        height, width = self.output_size
        if height > canvas.height or width > canvas.width:
            raise ValueError(
                f"CenterCrop{self.output_size} is larger than the image, "
                f"{(canvas.height, canvas.width)}; put a Resize or a Pad before it"
            )
        x, y = round((canvas.width - width) / 2), round((canvas.height - height) / 2)
        canvas.crop(x, y, width, height)

    def _add_to(self, recipe: Recipe) -> None:
        recipe.crop(self.output_size, at_random=False)


class RandomCrop(Sized):
    """Pads as `Pad` does, and on the bottom and right if still too small, then crops anywhere."""

    @pytorch_keywords(
        size="output_size", padding=("padding_size", _from_torchvision), fill="padding_value"
    )
    def __init__(
        self,
        output_size: Size,
        padding_size: Size = 0,
        padding_value: Any = 0,
        padding_maskvalue: Any = 0,
        *,
        order: Roles | None = None,
    ) -> None:
        super().__init__(order)
        self.output_size = output_size
        self.padding_size = _sides(padding_size)
        self.padding_value = padding_value
        self.padding_maskvalue = padding_maskvalue

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        height, width = self.output_size
        top, bottom, left, right = self.padding_size
        bottom = max(bottom, height - canvas.height - top)
        right = max(right, width - canvas.width - left)
        # A float value changes the dtype, which must not depend on the image's size.
        if top or bottom or left or right or _has_float(self.padding_value):
            canvas.pad((top, bottom, left, right), self.padding_value, self.padding_maskvalue)
        x, y = draws.below(canvas.width - width + 1), draws.below(canvas.height - height + 1)
        canvas.crop(x, y, width, height)

    def _add_to(self, recipe: Recipe) -> None:
        recipe.require(not any(self.padding_size) and not _has_float(self.padding_value))
        recipe.crop(self.output_size, at_random=True)


def _has_float(value: Any) -> bool:
    return any(map(_has_float, value)) if isinstance(value, Sequence) else isinstance(value, float)


class _RandomFlip(PlanTransform):
    _horizontally: bool

    @pytorch_keywords(p="prob")
    def __init__(self, prob: float = 0.5, *, order: Roles | None = None) -> None:
        super().__init__(order)
        self.prob = probability("prob", prob)

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        if draws.uniform() < self.prob:
            canvas.flip(self._horizontally)

    def _add_to(self, recipe: Recipe) -> None:
        recipe.flip(self._horizontally, self.prob)


class RandomHorizontalFlip(_RandomFlip):
    """Mirrors left to right with probability `prob`. Keypoints keep their order."""

    _horizontally = True


class RandomVerticalFlip(_RandomFlip):
    """Mirrors top to bottom with probability `prob`."""

    _horizontally = False
