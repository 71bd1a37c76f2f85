"""What a transform is."""

from __future__ import annotations

import copy
import enum
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from loader._common import Sample, Stage
from loader._pipeline.roles import (
    ROLES,
    Roles,
    find_fields,
    passes_through,
    roles_in,
    value_at,
    with_values,
)

Step = Callable[[Sample], Sample]  # From a sample to a sample, either of which may hold plans.
Points = NDArray[Any]  # A row for each point, box or keypoint.
Kind = TypeVar("Kind")


class Trait(enum.Flag):
    """What a transform declares of itself, which decides where in a pipeline it may stand."""

    NONE = 0
    TAKES_SAMPLES = enum.auto()
    TAKES_BATCHES = enum.auto()
    MOVES_PIXELS = enum.auto()
    NEEDS_UNMOVED_PIXELS = enum.auto()
    NEEDS_BYTE_SCALE = enum.auto()
    LEAVES_BYTE_SCALE = enum.auto()
    MAKES_PLANAR = enum.auto()
    RESHAPES_SAMPLE = enum.auto()

    GEOMETRY = TAKES_SAMPLES | MOVES_PIXELS
    COLOR = TAKES_SAMPLES | NEEDS_BYTE_SCALE


class Transform(ABC):
    """Changes one sample. Subclasses write `apply`, and keep no per-sample state."""

    _traits = Trait.NONE

    @abstractmethod
    def apply(self, input: Sample) -> Sample:
        """Return the changed sample, leaving `input` as it is."""

    def apply_batch(self, inputs: Sequence[Sample]) -> tuple[Sample, ...]:
        """Change a batch's samples. Override it for a transform that mixes them."""
        return tuple(map(self.apply, inputs))

    def __call__(self, input: Sample) -> Sample:
        return self.apply(input)

    def _composed_of(self) -> Sequence[Stage]:
        return ()


class PseudoTransform(Transform):
    """Returns its input."""

    def apply(self, input: Sample) -> Sample:
        return input


class VisionTransform(Transform):
    """A transform of an image together with what is drawn on it.

    `order` gives the role of each field of a tuple: "image", "boxes", "keypoints", "mask",
    "coords" or "polygons". Roles ending in "category" or "info", and further fields, pass through.
    For dict samples it lists keys named after their roles, or maps keys to roles.
    A subclass writes `_apply_image`, `_apply_coords` and so on.
    """

    _own_order: Roles | None = None

    def __init__(self, order: Roles | None = None) -> None:
        if isinstance(order, str):
            raise ValueError(f"order is a sequence of roles: write order=({order!r},)")
        for role in roles_in(order or ()):
            if not (role in (*ROLES, "masks") or passes_through(role) or self._handles(role)):
                raise ValueError(
                    f"unknown role {role!r} in order; use one of {ROLES}, or a name that ends in "
                    '"category" or "info" for a field to leave alone'
                )
        self._own_order = order

    def _handles(self, role: str) -> bool:
        return role != "batch" and hasattr(self, f"_apply_{role}")

    @property
    def order(self) -> Roles:
        return self._own_order or ("image",)

    @order.setter
    def order(self, order: Roles) -> None:
        self._own_order = order

    def apply(self, input: Sample) -> Sample:
        fields = find_fields(input, self._own_order)
        for _, role in fields:
            if not self._handles(role):
                raise NotImplementedError(f"{type(self).__name__} needs an _apply_{role} method")
        values = [getattr(self, f"_apply_{role}")(value_at(input, place)) for place, role in fields]
        return with_values(input, [place for place, _ in fields], values)

    def _get_image(self, input: Sample) -> Sample:
        """The sample's image, for an `apply` that first chooses its parameters."""
        places = [place for place, role in find_fields(input, self._own_order) if role == "image"]
        return value_at(input, places[0])

    def _apply_coords(self, coords: Points) -> Points:
        raise NotImplementedError(f"{type(self).__name__} needs an _apply_coords method")

    def _apply_boxes(self, boxes: Points) -> Points:
        corners = np.asarray(boxes).reshape(-1, 4)[:, [0, 1, 2, 1, 0, 3, 2, 3]].reshape(-1, 2)
        moved = self._apply_coords(corners).reshape(-1, 4, 2)
        return np.hstack([moved.min(axis=1), moved.max(axis=1)])

    def _apply_keypoints(self, keypoints: Points) -> Points:
        points = np.asarray(keypoints).reshape(-1, 3)
        moved = self._apply_coords(points[:, :2].copy())
        return np.hstack([moved, points[:, 2:]]).reshape(np.shape(keypoints))

    def _apply_polygons(self, polygons: Sequence[Sequence[Points]]) -> list[list[Points]]:
        return [[self._apply_coords(np.array(ring)) for ring in shape] for shape in polygons]


def within(*stages: object) -> Iterator[object]:
    """Each stage, followed by every one that it is composed of."""
    for stage in stages:
        yield stage
        if isinstance(stage, Transform) and (inner := stage._composed_of()):
            yield from within(*inner)


def has_trait(stage: object, trait: Trait) -> bool:
    return isinstance(stage, Transform) and trait in stage._traits


def first_with(trait: Trait, *stages: object) -> str | None:
    """The name of the first stage within these that has the trait."""
    return next((type(it).__name__ for it in within(*stages) if has_trait(it, trait)), None)


def as_callable(transform: object) -> Step:
    if isinstance(transform, type) and hasattr(transform, "apply"):
        raise TypeError(f"{transform.__name__} is a class; pass an instance of it")
    step = transform if callable(transform) else getattr(transform, "apply", None)
    if not callable(step):
        raise TypeError(f"expected a callable or an object with `apply`, not {transform!r}")
    return step


def with_order(transform: Kind, order: Roles | None) -> Kind:
    """The transform, or a copy of it with `order` if it has none of its own."""
    if order is None or not isinstance(transform, VisionTransform) or transform._own_order:
        return transform
    duplicate = copy.copy(transform)
    duplicate.order = order
    return duplicate
