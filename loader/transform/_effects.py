"""Blur, grey, solarising and erasing, with torchvision's arguments."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from loader._common import Draws, one_of, probability, whole_number
from loader._pipeline import PlanTransform, Roles, Trait
from loader._pixels import Canvas, operations
from loader.transform._arguments import channel_order, positive_range
from recordio._image import Pixels


def recolor(canvas: Canvas, stage: object, change: Callable[[Pixels], Pixels]) -> None:
    for image in canvas.images:
        pixels = image.view()
        if pixels.dtype != np.uint8 or pixels.shape[2] not in (1, 3):
            raise ValueError(
                f"{type(stage).__name__} takes uint8 pixels of 1 or 3 channels, not {pixels.dtype} "
                f"of shape {pixels.shape}; put it before any step that makes floats"
            )
        image.replace(change(pixels))


class GaussianBlur(PlanTransform):
    """Blurs with an odd `kernel_size`, or (width, height), and a deviation drawn from `sigma`."""

    _traits = Trait.TAKES_SAMPLES

    def __init__(
        self,
        kernel_size: int | Sequence[int],
        sigma: float | Sequence[float] = (0.1, 2.0),
        *,
        order: Roles | None = None,
    ) -> None:
        super().__init__(order)
        sides = [whole_number("kernel_size", side, 1) for side in np.ravel(kernel_size)]
        if len(sides) not in (1, 2) or not all(side % 2 for side in sides):
            raise ValueError(f"kernel_size is one or two odd numbers, not {kernel_size!r}")
        self.kernel_size = sides[0], sides[-1]
        self.sigma = positive_range("sigma", sigma if isinstance(sigma, Sequence) else [sigma] * 2)

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        sigma = draws.between(*self.sigma)
        for image in canvas.images:
            image.replace(operations.blurred(image.view(), self.kernel_size, sigma))


class RandomGrayscale(PlanTransform):
    """With probability `p`, makes the image grey, and keeps its channels."""

    _traits = Trait.COLOR

    def __init__(self, p: float = 0.1, *, color: str = "RGB", order: Roles | None = None) -> None:
        super().__init__(order)
        self.p, self.color = probability("p", p), channel_order(color)

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        if draws.uniform() < self.p:
            recolor(canvas, self, lambda pixels: operations.grey(pixels, self.color))


class RandomSolarize(PlanTransform):
    """With probability `p`, inverts the values at or above `threshold`, on the 0-255 scale."""

    _traits = Trait.COLOR

    def __init__(self, threshold: float, p: float = 0.5, *, order: Roles | None = None) -> None:
        super().__init__(order)
        if 0 < threshold < 1 or not 0 <= threshold <= 256:
            raise ValueError(f"threshold is on the 0-255 scale, such as 128, and not {threshold!r}")
        self.threshold, self.p = threshold, probability("p", p)

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        if draws.uniform() < self.p:
            recolor(canvas, self, lambda pixels: operations.solarize(pixels, self.threshold))


class RandomErasing(PlanTransform):
    """With probability `p`, paints over a rectangle of a random share and height-to-width ratio.

    `value` is one number, one for each channel, or "random" for normal noise, which belongs after
    `Normalize`. `inplace` is accepted for torchvision's sake and ignored.
    """

    _traits = Trait.TAKES_SAMPLES

    def __init__(
        self,
        p: float = 0.5,
        scale: Sequence[float] = (0.02, 0.33),
        ratio: Sequence[float] = (0.3, 3.3),
        value: Any = 0,
        inplace: bool = False,
        *,
        order: Roles | None = None,
    ) -> None:
        super().__init__(order)
        self.p, self.scale = probability("p", p), positive_range("scale", scale)
        self.ratio = positive_range("ratio", ratio)
        if self.scale[1] > 1 or not self.ratio[0]:
            raise ValueError(f"scale lies within (0, 1) and ratio above 0, not {scale} and {ratio}")
        is_noise = isinstance(value, str) and one_of("value", value, "random")
        self.value = None if is_noise else np.ravel(value).astype(float).tolist()

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        if draws.uniform() >= self.p:
            return
        for _ in range(10):
            area = canvas.width * canvas.height * draws.between(*self.scale)
            ratio = math.exp(draws.between(*map(math.log, self.ratio)))
            height, width = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if height < canvas.height and width < canvas.width:
                x = draws.below(canvas.width - width + 1)
                y = draws.below(canvas.height - height + 1)
                for image in canvas.images:
                    shape = height, width, image.channels
                    image.paint(x, y, self._paint(shape, image.dtype, draws))
                return

    def _paint(self, shape: tuple[int, int, int], dtype: np.dtype[Any], draws: Draws) -> Pixels:
        if self.value is None and dtype.kind != "f":
            raise ValueError(
                f'value="random" is normal noise, which {dtype} cannot hold; put Normalize first'
            )
        if self.value is None:
            return draws.generator.standard_normal(shape, np.float32)
        if len(self.value) not in (1, shape[2]):
            raise ValueError(
                f"value has {len(self.value)} numbers, but the image {shape[2]} channels"
            )
        return np.broadcast_to(np.array(self.value).astype(dtype), shape)
