"""RandAugment and TrivialAugment, which draw operations from a table."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import Any

from loader._common import Draws, probability, whole_number
from loader._pipeline import PlanTransform, Roles, Trait
from loader._pixels import Canvas, operations
from loader.transform._affine import affine_matrix, centre_of
from loader.transform._arguments import as_choices, channel_order, checked_fill, warp_flag
from loader.transform._effects import recolor
from recordio._image import Pixels

# Each takes the pixels, an amount and the channels' order.
_COLOR_OPERATIONS: dict[str, Callable[[Pixels, float, str], Pixels]] = {
    "AutoContrast": lambda pixels, *_: operations.autocontrast(pixels),
    "Equalize": lambda pixels, *_: operations.equalize(pixels),
    "Invert": lambda pixels, *_: operations.invert(pixels),
    "Posterize": lambda pixels, bits, _: operations.posterize(pixels, int(bits)),
    "Solarize": lambda pixels, threshold, _: operations.solarize(pixels, threshold),
    "SolarizeAdd": lambda pixels, added, _: operations.solarize_add(pixels, int(added)),
    "Color": operations.saturation,
    "Contrast": operations.contrast,
    "Brightness": lambda pixels, factor, _: operations.brightness(pixels, factor),
    "Sharpness": lambda pixels, factor, _: operations.sharpness(pixels, factor),
}
_ENHANCING = "Brightness", "Color", "Contrast", "Sharpness"
_MOVING = "ShearX", "ShearY", "TranslateX", "TranslateY", "Rotate"
_LEVELLING = "Posterize", "Solarize", "AutoContrast", "Equalize"
_OF_TORCHVISION = "Identity", *_MOVING, *_ENHANCING, *_LEVELLING
_OF_TIMM = *_COLOR_OPERATIONS, *_MOVING
_TIMM_SETTING = re.compile(r"(mstd|mmax|inc|m|n|p)([0-9]+(?:\.[0-9]*)?)")


class _Policy(PlanTransform):
    _traits = Trait.GEOMETRY | Trait.COLOR

    def __init__(self, interpolation: Any, fill: Any, color: str, order: Roles | None) -> None:
        super().__init__(order)
        self._flags = list(map(warp_flag, as_choices(interpolation)))
        self.fill, self.color = checked_fill(fill), channel_order(color)

    def _operate(self, canvas: Canvas, name: str, amount: float, draws: Draws) -> None:
        """An amount is a factor, a level, a number of bits or pixels, a slope or an angle."""
        if change := _COLOR_OPERATIONS.get(name):
            recolor(canvas, self, lambda pixels: change(pixels, amount, self.color))
        elif name in _MOVING and amount:
            along = (amount, 0) if name.endswith("X") else (0, amount)
            if name == "Rotate":
                matrix = affine_matrix(centre_of(canvas), -amount)
            elif name.startswith("Shear"):
                matrix = affine_matrix((0, 0), shear=along)
            else:
                matrix = affine_matrix((0, 0), shift=along)
            flag = self._flags[draws.below(len(self._flags))]
            canvas.warp(matrix, (canvas.width, canvas.height), flag, self.fill)

    def _operate_at(self, canvas: Canvas, level: float, is_wide: bool, draws: Draws) -> None:
        """One of torchvision's operations, at a `level` from 0 to 1."""
        name, sign = _OF_TORCHVISION[draws.below(len(_OF_TORCHVISION))], draws.sign()
        side = canvas.width if name.endswith("X") else canvas.height
        amount = 1 + sign * level * (0.99 if is_wide else 0.9)
        if name.startswith("Shear"):
            amount = sign * level * (0.99 if is_wide else 0.3)
        elif name.startswith("Translate"):
            amount = sign * int(level * (32 if is_wide else 150 / 331 * side) + 1e-9)
        elif name == "Rotate":
            amount = sign * level * (135 if is_wide else 30)
        elif name == "Posterize":
            amount = round(8 - level * (6 if is_wide else 4))
        elif name == "Solarize":
            amount = 255 * (1 - level)
        self._operate(canvas, name, amount, draws)


class TrivialAugmentWide(_Policy):
    """One of torchvision's 14 operations, at a magnitude that is drawn evenly."""

    def __init__(
        self,
        num_magnitude_bins: int = 31,
        interpolation: Any = "nearest",
        fill: Any = None,
        *,
        color: str = "RGB",
        order: Roles | None = None,
    ) -> None:
        super().__init__(interpolation, fill, color, order)
        self.num_magnitude_bins = whole_number("num_magnitude_bins", num_magnitude_bins, 2)

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        level = draws.below(self.num_magnitude_bins) / (self.num_magnitude_bins - 1)
        self._operate_at(canvas, level, True, draws)


class RandAugment(_Policy):
    """`num_ops` of torchvision's 14 operations, at one magnitude. `from_timm` gives timm's kind."""

    def __init__(
        self,
        num_ops: int = 2,
        magnitude: int = 9,
        num_magnitude_bins: int = 31,
        interpolation: Any = "nearest",
        fill: Any = None,
        *,
        color: str = "RGB",
        order: Roles | None = None,
    ) -> None:
        super().__init__(interpolation, fill, color, order)
        self.num_ops = whole_number("num_ops", num_ops)
        self.magnitude = whole_number("magnitude", magnitude)
        least = max(magnitude + 1, 2)
        self.num_magnitude_bins = whole_number("num_magnitude_bins", num_magnitude_bins, least)

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        level = self.magnitude / (self.num_magnitude_bins - 1)
        for _ in range(self.num_ops):
            self._operate_at(canvas, level, False, draws)

    @staticmethod
    def from_timm(
        config: str,
        *,
        interpolation: Any = ("bilinear", "bicubic"),
        fill: int | Sequence[int] = (124, 116, 104),
        color: str = "RGB",
        order: Roles | None = None,
    ) -> PlanTransform:
        """timm's 15 operations, set by a text such as "rand-m9-mstd0.5-inc1".

        The default `fill` is ImageNet's mean colour.
        """
        first, *parts = config.split("-")
        matches = list(map(_TIMM_SETTING.fullmatch, parts))
        if first != "rand" or not all(matches):
            raise ValueError(
                f'{config!r} is not "rand" with any of -m, -n, -p, -mstd, -mmax and -inc, each '
                'followed by a number, as in "rand-m9-mstd0.5-inc1"'
            )
        settings = {match[1]: float(match[2]) for match in matches if match}
        return TimmRandAugment(settings, interpolation, fill, color, order)


class TimmRandAugment(_Policy):
    def __init__(
        self,
        settings: dict[str, float],
        interpolation: Any,
        fill: Any,
        color: str = "RGB",
        order: Roles | None = None,
    ) -> None:
        super().__init__(interpolation, fill, color, order)
        self.magnitude, self.magnitude_std = settings.get("m", 10), settings.get("mstd", 0)
        self.magnitude_max = settings.get("mmax") or 10
        self.is_increasing = bool(settings.get("inc"))
        self.num_ops, self.p = int(settings.get("n", 2)), probability("p", settings.get("p", 0.5))

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        for _ in range(self.num_ops):
            name = _OF_TIMM[draws.below(len(_OF_TIMM))]
            if draws.uniform() < self.p:
                self._operate(canvas, name, self._amount(canvas, name, draws), draws)

    def _amount(self, canvas: Canvas, name: str, draws: Draws) -> float:
        if self.magnitude_std > 100:  # As timm has it.
            magnitude = draws.between(0, self.magnitude)
        else:
            magnitude = self.magnitude + self.magnitude_std * draws.normal()
        level, sign = min(max(magnitude, 0), self.magnitude_max) / 10, draws.sign()
        if name in _ENHANCING:
            return max(0.1, 1 + sign * 0.9 * level) if self.is_increasing else 0.1 + 1.8 * level
        if name in ("Posterize", "Solarize"):
            most = 4 if name == "Posterize" else 256
            steps = min(int(level * most), 256)
            return most - steps if self.is_increasing else steps
        if name == "SolarizeAdd":
            return min(128, int(level * 110))
        side = canvas.width if name.endswith("X") else canvas.height
        if name.startswith("Translate"):
            return sign * level * 0.45 * side
        return sign * level * (30 if name == "Rotate" else 0.3)
