"""OneFlow's Resize. Sizes are (width, height)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from loader._common import one_of, whole_number
from loader._pixels import ImagePlan
from loader.oneflow._arguments import color_space_of, dtype_of
from loader.oneflow._images import ImageBatch, operand
from loader.oneflow._rendering import Size
from recordio._image import Normalisation

_INTERPOLATIONS = {
    "auto": None,
    "bilinear": cv2.INTER_LINEAR,
    "nearest_neighbor": cv2.INTER_NEAREST,
    "nn": cv2.INTER_NEAREST,
    "bicubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
    "Linear": cv2.INTER_LINEAR,
    "NN": cv2.INTER_NEAREST,
    "Cubic": cv2.INTER_CUBIC,
}
_TO_FLOAT = Normalisation(1, 0, 1)


@dataclass(frozen=True)
class _OneSide:
    """Sets the shorter or the longer side, unless the other would then pass `bound`."""

    target: int
    is_shorter: bool
    bound: int

    def size_for(self, width: int, height: int) -> Size:
        ratio = min(width, height) / max(width, height)
        if self.is_shorter:
            shorter, longer = self.target, round(self.target / ratio)
            if 0 < self.bound < longer:
                shorter, longer = round(self.bound * ratio), self.bound
        else:
            shorter, longer = round(self.target * ratio), self.target
            if shorter < self.bound:
                shorter, longer = self.bound, round(self.bound / ratio)
        return (shorter or 1, longer) if width < height else (longer, shorter or 1)


@dataclass(frozen=True)
class _Resizing:
    target: Size | _OneSide
    interpolation: int | None
    to_float: bool

    def act(self, plan: ImagePlan, row: int) -> None:
        size, flag = self.target, self.interpolation
        width, height = size if isinstance(size, tuple) else size.size_for(plan.width, plan.height)
        if flag is None:
            flag = cv2.INTER_AREA if width * height < plan.width * plan.height else cv2.INTER_LINEAR
        plan.resize(width, height, flag, False)
        if self.to_float and plan.dtype != np.float32:
            plan.normalise(_TO_FLOAT)

    def after(self, batches: int) -> _Resizing:
        return self


class Resize:
    """Resizes a batch of images, and gives (images, scale, new_size).

    `target_size=(width, height)`, or `resize_x` and `resize_y`, makes one (N, H, W, C) batch, and
    new_size is None. With `keep_aspect_ratio`, or as `resize_shorter`, it is the length of
    `resize_side`: "shorter", with the other at most `max_size`, or "longer", with the other at
    least `min_size`. scale and new_size have a (width, height) row for each image.

    `interpolation_type` is "bilinear", which is the fastest, "nearest_neighbor", "bicubic",
    "area", or "auto": area for an image that shrinks, else bilinear. `dtype=np.float32` casts the
    result. The images keep their channels, whatever `channels` and `color_space` say.
    """

    def __init__(
        self,
        target_size: int | Sequence[int] | None = None,
        min_size: int | None = None,
        max_size: int | None = None,
        keep_aspect_ratio: bool = False,
        resize_side: str = "shorter",
        channels: int = 3,
        dtype: object = None,
        interpolation_type: str = "auto",
        name: str | None = None,
        color_space: str | None = None,
        interp_type: str | None = None,
        resize_shorter: int = 0,
        resize_x: int = 0,
        resize_y: int = 0,
    ) -> None:
        if color_space is not None:
            color_space_of(color_space)
        if sum(map(bool, (target_size is not None, resize_shorter, resize_x or resize_y))) != 1:
            raise ValueError("give one of target_size, resize_shorter, or resize_x with resize_y")
        target: Size | _OneSide
        if resize_x or resize_y:
            target = whole_number("resize_x", resize_x, 1), whole_number("resize_y", resize_y, 1)
        elif resize_shorter:
            target = _one_side(resize_shorter, "shorter", min_size, max_size)
        elif keep_aspect_ratio:
            target = _one_side(target_size, resize_side, min_size, max_size)
        elif isinstance(target_size, Sequence) and len(target_size) == 2:
            width, height = (whole_number("target_size", side, 1) for side in target_size)
            target = width, height
        else:
            raise ValueError(
                f"target_size is (width, height), not {target_size!r}; one number goes with "
                "keep_aspect_ratio=True"
            )
        method = one_of("interpolation_type", interp_type or interpolation_type, *_INTERPOLATIONS)
        kind = "uint8" if dtype is None else dtype_of(dtype).name
        to_float = one_of("dtype", kind, "uint8", "float32") == "float32"
        self._step = _Resizing(target, _INTERPOLATIONS[method], to_float)

    def __call__(
        self, input: object
    ) -> tuple[ImageBatch, NDArray[np.float32], NDArray[np.int32] | None]:
        images, target = operand(input), self._step.target
        old = images._image_sizes()
        if isinstance(target, tuple):
            new, shape = [target] * len(old), (target[1], target[0], images._recipe.channels)
            new_size = None
        else:
            new, shape = [target.size_for(*size) for size in old], None
            new_size = np.array(new, np.int32)
        dtype = np.dtype(np.float32) if self._step.to_float else images._recipe.dtype
        scale = np.divide(new, old, dtype=np.float32)
        return images._then(self._step, shape, dtype, new), scale, new_size


def _one_side(size: object, side: str, min_size: int | None, max_size: int | None) -> _OneSide:
    target = whole_number("with keep_aspect_ratio, target_size", size, 1)
    if one_of("resize_side", side, "shorter", "longer") == "shorter":
        return _OneSide(target, True, whole_number("max_size", max_size or 0))
    return _OneSide(target, False, whole_number("min_size", min_size or 0))
