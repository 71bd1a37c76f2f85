"""Transforms of colour. They work on the 0-255 scale, clip to it, and keep the image's dtype."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from loader._common import Draws
from loader._pipeline import PlanTransform, Roles, Trait
from loader._pixels import Canvas, operations
from loader.transform._arguments import channel_order
from recordio._image import Pixels

Amount = float | Sequence[float]

# The principal components of ImageNet's RGB values, as published with AlexNet's augmentation.
_EIGENVALUES = np.array([0.2175, 0.0188, 0.0045])
_EIGENVECTORS = np.array(
    [[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]
)


def _range(name: str, value: Amount, centre: float, low: float, high: float) -> tuple[float, float]:
    if isinstance(value, Sequence):
        if len(value) == 2 and low <= value[0] <= value[1] <= high:
            return value[0], value[1]
    elif 0 <= value <= high - centre:
        return max(centre - value, low), centre + value
    raise ValueError(
        f"{name} is a number from 0 to {high - centre}, or a (low, high) within "
        f"[{low}, {high}], not {value!r}"
    )


class _ColorTransform(PlanTransform):
    _takes_any_channels = False
    _traits = Trait.COLOR

    def __init__(self, color: str, order: Roles | None) -> None:
        super().__init__(order)
        self.color = channel_order(color)

    @abstractmethod
    def _recolor(self, pixels: Pixels, draws: Draws) -> Pixels: ...

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        for image in canvas.images:
            pixels, name = image.view(), type(self).__name__
            if pixels.shape[2] not in (1, 3) and not self._takes_any_channels:
                raise ValueError(f"{name} takes 1 or 3 channels, not shape {pixels.shape}")
            if pixels.dtype != np.uint8 and pixels.dtype.kind != "f":
                raise ValueError(f"{name} works on the 0-255 scale, so not on {pixels.dtype}")
            changed = self._recolor(pixels, draws)
            is_done = changed.dtype == pixels.dtype == np.uint8
            image.replace(changed if is_done else changed.clip(0, 255).astype(pixels.dtype))


class GaussianNoise(_ColorTransform):
    """Adds 255 times normal noise of that `mean` and `std` to every value."""

    _takes_any_channels = True

    def __init__(self, mean: float = 0.0, std: float = 1.0, *, order: Roles | None = None) -> None:
        super().__init__("RGB", order)
        self.mean = np.array(mean, np.float32)
        self.std = np.array(std, np.float32)

    def _recolor(self, pixels: Pixels, draws: Draws) -> Pixels:
        noise = draws.generator.standard_normal(pixels.shape, np.float32)
        result: Pixels = pixels + 255 * (self.mean + self.std * noise)
        return result


class _Blending(_ColorTransform):
    def __init__(self, value: Amount, *, color: str = "RGB", order: Roles | None = None) -> None:
        super().__init__(color, order)
        self._factors = _range("value", value, 1, 0, math.inf)


def _blended(pixels: Pixels, level: float, factor: float) -> Pixels:
    """Scale each value's distance from `level`."""
    is_bytes = pixels.dtype == np.uint8
    values = (operations.LEVELS if is_bytes else pixels).astype(np.float32)
    values *= factor
    values += level * (1 - factor)
    return operations.looked_up(pixels, values) if is_bytes else values


class BrightnessTransform(_Blending):
    """Multiplies by a factor drawn from [1 - value, 1 + value], or from a given (low, high)."""

    _takes_any_channels = True

    def _recolor(self, pixels: Pixels, draws: Draws) -> Pixels:
        return _blended(pixels, 0.0, draws.between(*self._factors))


class ContrastTransform(_Blending):
    """Scales the distance from the image's mean grey by a factor drawn as for brightness."""

    def _recolor(self, pixels: Pixels, draws: Draws) -> Pixels:
        mean = operations.luma(pixels.astype(np.float32), self.color).mean()
        return _blended(pixels, float(mean), draws.between(*self._factors))


class SaturationTransform(_Blending):
    """Scales each pixel's distance from its own grey by a factor drawn as for brightness."""

    def _recolor(self, pixels: Pixels, draws: Draws) -> Pixels:
        if pixels.shape[2] == 1:
            return pixels
        values, factor = pixels.astype(np.float32), draws.between(*self._factors)
        grey = operations.luma(values, self.color)
        grey *= 1 - factor
        values *= factor
        values += cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)  # Much quicker than NumPy's broadcasting.
        is_in_range = pixels.dtype == np.uint8 and factor <= 1
        return values.astype(np.uint8) if is_in_range else values


class HueTransform(_ColorTransform):
    """Turns the hue by a share of the circle drawn from [-value, value], at most 0.5."""

    def __init__(self, value: Amount, *, color: str = "RGB", order: Roles | None = None) -> None:
        super().__init__(color, order)
        self._turns = _range("value", value, 0, -0.5, 0.5)

    def _recolor(self, pixels: Pixels, draws: Draws) -> Pixels:
        if pixels.shape[2] == 1 or self._turns == (0, 0):
            return pixels
        is_rgb = self.color == "RGB"
        there = cv2.COLOR_RGB2HSV_FULL if is_rgb else cv2.COLOR_BGR2HSV_FULL
        back = cv2.COLOR_HSV2RGB_FULL if is_rgb else cv2.COLOR_HSV2BGR_FULL
        if pixels.dtype != np.uint8:
            pixels = pixels.clip(0, 255).astype(np.uint8)
        hsv: Pixels = cv2.cvtColor(pixels, there)
        hsv[..., 0] += np.uint8(int(draws.between(*self._turns) * 255) % 256)
        return cv2.cvtColor(hsv, back)


class ColorJitter(PlanTransform):
    """Changes those of brightness, contrast, saturation and hue that are not 0, in random order."""

    _traits = Trait.COLOR

    def __init__(
        self,
        brightness: Amount = 0,
        contrast: Amount = 0,
        saturation: Amount = 0,
        hue: Amount = 0,
        *,
        color: str = "RGB",
        order: Roles | None = None,
    ) -> None:
        super().__init__(order)
        kinds: Any = BrightnessTransform, ContrastTransform, SaturationTransform, HueTransform
        amounts = brightness, contrast, saturation, hue
        self._parts: list[PlanTransform] = [
            kind(amount, color=color) for kind, amount in zip(kinds, amounts, strict=True) if amount
        ]

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        for at in draws.shuffled(len(self._parts)):
            self._parts[at].edit(canvas, draws)


class Lighting(_ColorTransform):
    """Adds one colour to the whole image, along ImageNet's principal components.

    Each component's weight is normal, with a deviation of 255 times `scale`.
    """

    def __init__(self, scale: float, *, color: str = "RGB", order: Roles | None = None) -> None:
        super().__init__(color, order)
        if scale < 0:
            raise ValueError(f"scale must not be negative, not {scale!r}")
        self.scale = scale

    def _recolor(self, pixels: Pixels, draws: Draws) -> Pixels:
        weights = draws.generator.normal(0, 255 * self.scale, 3)
        shift = (_EIGENVECTORS @ (weights * _EIGENVALUES)).astype(np.float32)
        if pixels.shape[2] == 1:
            shift = shift.mean(keepdims=True)
        result: Pixels = pixels + (shift if self.color == "RGB" else shift[::-1])
        return result
