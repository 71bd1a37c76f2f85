"""Transforms that turn, shear and shift, with torchvision's arguments."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from loader._common import Draws
from loader._pipeline import PlanTransform, Roles
from loader._pixels import Canvas
from loader.transform._arguments import checked_fill, positive_range, warp_flag
from recordio._common import Array

Pair = Sequence[float]


def affine_matrix(
    centre: Pair, degrees: float = 0, shift: Pair = (0, 0), scale: float = 1, shear: Pair = (0, 0)
) -> Array:
    """Shears by the slopes in `shear`, turns clockwise and scales about `centre`, then shifts."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    sheared = np.array([[1, -shear[0]], [-shear[1], 1 + shear[0] * shear[1]]])
    linear = scale * np.array([[cos, -sin], [sin, cos]]) @ sheared
    return np.column_stack([linear, np.add(centre, shift) - linear @ centre])


def centre_of(canvas: Canvas) -> Pair:
    return canvas.width / 2, canvas.height / 2


def _angles(name: str, value: float | Pair, *lengths: int) -> list[float]:
    if isinstance(value, Sequence) and len(value) in lengths:
        return list(map(float, value))
    if isinstance(value, Sequence) or value < 0:
        raise ValueError(f"{name} is a number from 0, or a (low, high), not {value!r}")
    return [-value, value]


class _Warping(PlanTransform):
    def __init__(
        self,
        degrees: float | Pair,
        interpolation: Any,
        fill: Any,
        center: Pair | None,
        order: Roles | None,
    ) -> None:
        super().__init__(order)
        if center is not None and len(center) != 2:
            raise ValueError(f"center is (x, y), not {center!r}")
        self.degrees, self.center = _angles("degrees", degrees, 2), center
        self._flag, self.fill = warp_flag(interpolation), checked_fill(fill)


class RandomRotation(_Warping):
    """Turns anticlockwise by an angle within `degrees`. `expand` makes room for the corners."""

    def __init__(
        self,
        degrees: float | Pair,
        interpolation: Any = "nearest",
        expand: bool = False,
        center: Pair | None = None,
        fill: Any = 0,
        *,
        order: Roles | None = None,
    ) -> None:
        super().__init__(degrees, interpolation, fill, center, order)
        self.expand = expand

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        size, centre = np.array([canvas.width, canvas.height]), centre_of(canvas)
        pivot = centre if self.expand or self.center is None else self.center
        matrix = affine_matrix(pivot, -draws.between(*self.degrees))
        if self.expand:
            reach = (abs(matrix[:, :2]) @ centre).round(9)
            grown = (np.ceil(centre + reach) - np.floor(centre - reach)).astype(int)
            matrix[:, 2] += (grown - size) / 2
            size = grown
        canvas.warp(matrix, (int(size[0]), int(size[1])), self._flag, self.fill)


class RandomAffine(_Warping):
    """Turns clockwise, shifts by up to those shares of the sides, scales and shears.

    `shear` is in degrees: a number or a (low, high) for x, or four numbers for x and y.
    """

    def __init__(
        self,
        degrees: float | Pair,
        translate: Pair | None = None,
        scale: Pair | None = None,
        shear: float | Pair | None = None,
        interpolation: Any = "nearest",
        fill: Any = 0,
        center: Pair | None = None,
        *,
        order: Roles | None = None,
    ) -> None:
        super().__init__(degrees, interpolation, fill, center, order)
        self.translate = (0, 0) if translate is None else translate
        if np.shape(self.translate) != (2,) or not all(0 <= it <= 1 for it in self.translate):
            raise ValueError(f"translate is two shares from 0 to 1, not {translate!r}")
        self.scale = positive_range("scale", (1, 1) if scale is None else scale)
        self.shear = [*_angles("shear", 0 if shear is None else shear, 2, 4), 0, 0][:4]

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        size, degrees = (canvas.width, canvas.height), draws.between(*self.degrees)
        reach = [share * side for share, side in zip(self.translate, size, strict=True)]
        shift, scale = [round(draws.between(-it, it)) for it in reach], draws.between(*self.scale)
        shear = [math.tan(math.radians(draws.between(*self.shear[at : at + 2]))) for at in (0, 2)]
        centre = centre_of(canvas) if self.center is None else self.center
        matrix = affine_matrix(centre, degrees, shift, scale, shear)
        canvas.warp(matrix, size, self._flag, self.fill)
