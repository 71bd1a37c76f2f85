"""Transforms that put an image in the form that a model takes."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from loader._common import Draws, one_of
from loader._pipeline import PlanTransform, Roles, Trait
from loader._pixels import UNIT_RANGE, Canvas, Recipe
from recordio._image import Normalisation


class Normalize(PlanTransform):
    """(pixel - mean) / std in float32, with one value a channel or one for all.

    It does not divide by 255: give values on the image's own scale, or put ToTensor first.
    `inplace` is accepted for torchvision's sake and ignored.
    """

    _traits = Trait.TAKES_SAMPLES | Trait.LEAVES_BYTE_SCALE

    def __init__(
        self, mean: Any = 0.0, std: Any = 1.0, inplace: bool = False, *, order: Roles | None = None
    ) -> None:
        super().__init__(order)
        means, deviations = (np.array(value, np.float32).ravel() for value in (mean, std))
        if not deviations.all() or len({len(means), len(deviations)} - {1}) > 1:
            raise ValueError(f"std must be non-zero and as long as mean; got {mean} and {std}")
        self._plain = Normalisation(1, means, 1 / deviations)
        self._after_unit_range = Normalisation(255, means, 1 / deviations)
        self._expects_unit_range = bool(means.any() and (abs(means) < 1).all())

    def _is_plainly_planar(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == 3 and shape[0] == self._plain.channels != shape[2] and shape[0] > 1

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        for image in canvas.images:
            if self._expects_unit_range and image.dtype in (np.uint8, np.uint16):
                warnings.warn(
                    f"Normalize has means below 1, but the image is {image.dtype} and is not "
                    "scaled to 0-1; put ToTensor() before it, or give mean and std on its scale",
                    stacklevel=1,  # One place, so that it is shown once and not for each caller.
                )
            image.normalise(self._plain, self._after_unit_range)

    def _add_to(self, recipe: Recipe) -> None:
        is_unit_range = recipe.normalisation is not None
        recipe.require(is_unit_range or not self._expects_unit_range)  # Or `edit` must warn.
        recipe.normalise(self._plain, self._after_unit_range)


class ToMode(PlanTransform):
    """Makes the image and the mask (channels, height, width)."""

    _traits = Trait.TAKES_SAMPLES | Trait.MAKES_PLANAR

    def __init__(self, mode: str = "CHW", *, order: Roles | None = None) -> None:
        super().__init__(order)
        self.mode = one_of("mode", mode, "CHW")

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        for plan in (*canvas.images, *canvas.masks):
            plan.planar = True

    def _add_to(self, recipe: Recipe) -> None:
        recipe.planar = True


class ToTensor(PlanTransform):
    """Makes the image a float32 (channels, height, width) array, scaling uint8 and uint16 to 0-1.

    The result is still NumPy. `DataLoader(output="torch")` turns batches into tensors.
    """

    _traits = Trait.TAKES_SAMPLES | Trait.LEAVES_BYTE_SCALE | Trait.MAKES_PLANAR

    def __init__(self, *, order: Roles | None = None) -> None:
        super().__init__(order)

    def edit(self, canvas: Canvas, draws: Draws) -> None:
        for image in canvas.images:
            if image.dtype == np.uint8:
                image.normalise(UNIT_RANGE)
            elif image.dtype != np.float32:
                divisor = 65535 if image.dtype == np.uint16 else 1
                image.replace(Normalisation(divisor, 0, 1).apply(image.pixels()))
            image.planar = True

    def _add_to(self, recipe: Recipe) -> None:
        recipe.normalisation, recipe.planar = recipe.normalisation or UNIT_RANGE, True
