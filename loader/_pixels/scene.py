"""What a transform edits: an image's plan, or an image and annotations that move together."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import cv2
import numpy as np

from loader._pixels.plan import ImagePlan, render
from recordio import Image
from recordio._common import Array
from recordio._image import CENTRED_NEAREST


class Canvas(Protocol):
    """What a PlanTransform edits: one image, or an image with its masks, boxes and points."""

    @property
    def width(self) -> int: ...

    @property
    def height(self) -> int: ...

    @property
    def images(self) -> Sequence[ImagePlan]: ...

    @property
    def masks(self) -> Sequence[ImagePlan]: ...

    def crop(self, x: int, y: int, width: int, height: int) -> None: ...

    def flip(self, horizontally: bool) -> None: ...

    def resize(self, width: int, height: int, interpolation: int, antialias: bool) -> None: ...

    def pad(self, sides: tuple[int, int, int, int], value: Any, mask_value: Any) -> None: ...

    def warp(self, matrix: Array, size: tuple[int, int], interpolation: int, fill: Any) -> None:
        """The 2 x 3 `matrix` moves each point. `size` is the new width and height."""


def as_plan(value: Any, planar: bool) -> ImagePlan:
    """`planar` says that an array with few leading channels is (channels, height, width)."""
    if type(value) is ImagePlan:
        return value
    if isinstance(value, Image):
        return ImagePlan(value)
    if hasattr(value, "getbands"):  # Pillow.
        value = np.asarray(value.convert("RGB") if value.mode in ("P", "CMYK", "YCbCr") else value)
    if not isinstance(value, np.ndarray):
        raise TypeError(
            f"expected an image as a NumPy array, not {type(value).__name__}; check `order`, and "
            "wrap torchvision's transforms in TorchTransformCompose"
        )
    if value.ndim not in (2, 3):
        raise ValueError(
            "an image has shape (height, width[, channels]), and a clip (frames, height, width, "
            f"channels), not {value.shape}"
        )
    planar = planar and value.ndim == 3 and value.shape[0] <= max(4, min(value.shape[1:]))
    plan = ImagePlan(value.transpose(1, 2, 0) if planar else np.atleast_3d(value))
    plan.planar, plan.is_flat = planar, value.ndim == 2
    return plan


class Scene:
    """An image with its masks and points. It takes the same steps as an ImagePlan."""

    def __init__(self, values: Sequence[Any], roles: Sequence[str], planar: bool) -> None:
        self._roles = roles
        self._values = [_planned(*field, planar) for field in zip(values, roles, strict=True)]
        self.images = self._with_role("image")
        self.masks = self._with_role("mask")
        self._instances = [plan for plans in self._with_role("masks") for plan in plans]
        self._plans: list[ImagePlan] = self.images + self.masks + self._instances
        if not self._plans:
            raise ValueError(f"a transform needs an image or a mask, but order has {list(roles)}")
        if len({(plan.height, plan.width) for plan in self._plans}) > 1:
            sizes = [(plan.height, plan.width) for plan in self._plans]
            raise ValueError(
                f"the sample's images and masks differ in size: {sizes}. To leave a field alone, "
                "give the transform an `order` without it"
            )
        # Points move by x * scale + shift, on each axis.
        self._scale, self._shift = np.ones(2), np.zeros(2)

    def _with_role(self, wanted: str) -> list[Any]:
        pairs = zip(self._values, self._roles, strict=True)
        return [value for value, role in pairs if role == wanted]

    @property
    def has_annotations(self) -> bool:
        return any(role != "image" for role in self._roles)

    @property
    def width(self) -> int:
        return self._plans[0].width

    @property
    def height(self) -> int:
        return self._plans[0].height

    def crop(self, x: int, y: int, width: int, height: int) -> None:
        self._shift -= x, y
        for plan in self._plans:
            plan.crop(x, y, width, height)

    def flip(self, horizontally: bool) -> None:
        axis, length = (0, self.width) if horizontally else (1, self.height)
        self._scale[axis] *= -1
        self._shift[axis] = length - self._shift[axis]
        for plan in self._plans:
            plan.flip(horizontally)

    def resize(self, width: int, height: int, interpolation: int, antialias: bool) -> None:
        factors = width / self.width, height / self.height
        self._scale *= factors
        self._shift *= factors
        for plan in self.images:
            plan.resize(width, height, interpolation, antialias)
        # A mask takes the very pixels that its image does, or else those under the same centres.
        is_nearest = interpolation in (cv2.INTER_NEAREST, cv2.INTER_NEAREST_EXACT)
        for plan in self.masks + self._instances:
            plan.resize(width, height, interpolation if is_nearest else CENTRED_NEAREST, False)

    def pad(self, sides: tuple[int, int, int, int], value: Any, mask_value: Any) -> None:
        self._shift += sides[2], sides[0]
        for plan in self.images:
            plan.pad(sides, value, mask_value)
        for plan in self.masks:
            plan.pad(sides, mask_value, mask_value)
        for plan in self._instances:
            plan.pad(sides, 0, 0)

    def warp(self, matrix: Array, size: tuple[int, int], interpolation: int, fill: Any) -> None:
        self._move_points(self._scaled)
        self._scale, self._shift = np.ones(2), np.zeros(2)
        self._move_points(lambda points: points @ matrix[:, :2].T + matrix[:, 2])
        for plan in self.images:
            plan.warp(matrix, size, interpolation, fill)
        for plan in self.masks + self._instances:
            plan.warp(matrix, size, cv2.INTER_NEAREST, [0])

    def values(self) -> list[Any]:
        """The fields after all the steps. Call it once, at the end."""
        if (self._scale != 1).any() or self._shift.any():
            self._move_points(self._scaled)
        pairs = zip(self._values, self._roles, strict=True)
        return [self._stacked(value) if role == "masks" else value for value, role in pairs]

    def _stacked(self, plans: list[ImagePlan]) -> Array:
        masks = np.empty((len(plans), self.height, self.width), plans[0].dtype if plans else "u1")
        render(plans, masks)
        return masks

    def _scaled(self, points: Array) -> Array:
        moved: Array = points * self._scale + self._shift
        return moved

    def _move_points(self, move: Callable[[Array], Array]) -> None:
        self._values = [
            value if role in ("image", "mask", "masks") else self._moved(value, role, move)
            for value, role in zip(self._values, self._roles, strict=True)
        ]

    def _moved(self, value: Any, role: str, move: Callable[[Array], Array]) -> Any:
        if role == "polygons" and not isinstance(value, np.ndarray):
            is_nested = not len(value) or not np.isscalar(value[0])
            if is_nested:
                return [self._moved(part, role, move) for part in value]
        points = np.array(value)
        if points.dtype.kind != "f":
            points = points.astype(np.float32)
        if not points.size:
            return points
        width = {"boxes": 4, "keypoints": 3}.get(role, 2)
        if points.shape[-1] != width and (role != "polygons" or points.ndim > 1):
            raise ValueError(f"{role} must have {width} numbers a row, not shape {points.shape}")
        rows = points.reshape(-1, width)
        moved = np.array(rows)
        moved[:, :2] = move(rows[:, :2])
        if role == "boxes":
            corners = [moved[:, :2], *(move(rows[:, at]) for at in ([2, 3], [0, 3], [2, 1]))]
            moved[:] = np.hstack([np.min(corners, 0), np.max(corners, 0)])
        return moved.reshape(points.shape)


def _planned(value: Any, role: str, planar: bool) -> Any:
    if role == "masks":
        return [as_plan(mask, False) for mask in np.asarray(value)]
    if role == "mask":
        return as_plan(_mask_pixels(value), planar)
    return as_plan(value, planar) if role == "image" else value


def _mask_pixels(mask: Any) -> Any:
    """A palette image's indices, where as_plan would give its colours."""
    if isinstance(mask, Image):
        return mask.decode("NATIVE")
    return np.asarray(mask) if hasattr(mask, "getbands") else mask
