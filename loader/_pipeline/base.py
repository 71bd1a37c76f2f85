"""What a transform is, and how built-in ones run together."""

from __future__ import annotations

import copy
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from loader._common import Draws, Sample, Stage, current_draws, is_called_as, is_ours, rebuilt
from loader._pipeline.clips import for_frames, is_clip
from loader._pipeline.roles import ROLES, Place, Roles, find_fields, passes_through, roles_in
from loader._pipeline.torchvision import needs_torch_image, require_torch_image
from loader._pixels import Canvas, ImagePlan, Recipe, Scene, as_plan, rendered

Step = Callable[[Sample], Sample]  # From a sample to a sample, either of which may hold plans.
Points = NDArray[Any]  # A row for each point, box or keypoint.
Kind = TypeVar("Kind")


class Transform(ABC):
    """Changes one sample. Subclasses write `apply`, and keep no per-sample state."""

    @abstractmethod
    def apply(self, input: Sample) -> Sample:
        """Return the changed sample, leaving `input` as it is."""

    def apply_batch(self, inputs: Sequence[Sample]) -> tuple[Sample, ...]:
        """Change a batch's samples. Override it for a transform that mixes them."""
        return tuple(map(self.apply, inputs))

    def __call__(self, input: Sample) -> Sample:
        return self.apply(input)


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


class PlanTransform(VisionTransform):
    """A transform that edits an image's plan, so that a run of them costs one pass over the pixels.

    Subclasses write `edit`. Boxes, masks and keypoints follow by themselves.
    """

    _makes_planar = False
    _needs_byte_scale = False
    _leaves_byte_scale = False
    _moves_pixels = True
    _refuses_targets = False  # It stands for a step that would move a nested dict's boxes.
    _takes_clips = True  # All its randomness comes from the draws.

    @abstractmethod
    def edit(self, canvas: Canvas, draws: Draws) -> None:
        """Call the canvas's `crop`, `flip`, `resize` or `pad`, choosing by the sample's draws."""

    def _add_to(self, recipe: Recipe) -> None:
        """Describe `edit`, so that native code can do it to a whole batch with the same draws."""
        recipe.require(False)

    def apply(self, input: Sample) -> Sample:
        return rendered(Chain([self], self._own_order, False)(input))

    def _is_plainly_planar(self, shape: tuple[int, ...]) -> bool:
        """Whether this stage can tell that an array is (channels, height, width)."""
        return False


class Chain:
    """Built-in transforms that follow each other and share an order."""

    def __init__(self, stages: list[PlanTransform], order: Roles | None, planar: bool) -> None:
        self.stages = stages
        self.order = order
        self._planar = planar  # An earlier stage made the image (channels, height, width).

    def __call__(self, sample: Sample) -> Sample:
        draws = current_draws()
        first = sample[0] if type(sample) is tuple else sample
        if first is not sample and type(sample[-1]) is dict:
            self._check_target(sample[-1])
        if self.order is None and type(first) is ImagePlan:
            for stage in self.stages:  # The usual case, and the one that must cost least.
                stage.edit(first, draws)
            return sample
        fields = find_fields(sample, self.order)
        if gaps := [it for it in fields if it[0] is not None and sample[it[0]] is None]:
            fields = [it for it in fields if it not in gaps]
            if not any(role in ("image", "mask") for _, role in fields):
                return sample
        places, roles = [place for place, _ in fields], [role for _, role in fields]
        values = [value_at(sample, place) for place in places]
        image = values[roles.index("image")] if "image" in roles else None
        if not is_clip(image):
            return with_values(sample, places, self._edited(values, roles, draws))
        for stage in self.stages:
            if not stage._takes_clips:
                raise ValueError(
                    f"{type(stage).__name__} would draw anew for each frame of a clip, of shape "
                    f"{image.shape}; use built-in transforms, or a function of your own"
                )
        return with_values(sample, places, for_frames(self._edited, values, roles, draws))

    def _check_target(self, target: dict[object, object]) -> None:
        names = target.keys() & {"boxes", "masks", "keypoints"}
        if names and any(stage._refuses_targets for stage in self.stages):
            raise ValueError(
                f"the {min(map(str, names))} of an (image, target) would not move with the image; "
                'make the sample one dict, as in {"image": image, **target}'
            )

    def _edited(self, values: list[Sample], roles: list[str], draws: Draws) -> list[Sample]:
        image = values[roles.index("image")] if "image" in roles else None
        planar = self._planar or self.stages[0]._is_plainly_planar(getattr(image, "shape", ()))
        scene = as_plan(image, planar) if roles == ["image"] else Scene(values, roles, planar)
        for stage in self.stages:
            stage.edit(scene, draws)
        return scene.values() if isinstance(scene, Scene) else [scene]


def value_at(sample: Sample, place: Place) -> Sample:
    return sample if place is None else sample[place]


def with_values(sample: Sample, places: Sequence[Place], values: Sequence[Sample]) -> Sample:
    if isinstance(sample, Mapping):
        return {**sample, **dict(zip(places, values, strict=True))}
    if not isinstance(sample, tuple):
        return values[0] if values else sample
    changed = dict(zip(places, values, strict=True))
    return rebuilt(sample, (changed.get(place, value) for place, value in enumerate(sample)))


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


class UserStep:
    """Anyone else's transform, which sees plain arrays."""

    def __init__(self, transform: Stage) -> None:
        self._call = as_callable(transform)
        self._torch_stage = needs_torch_image(transform) if "torchvision" in sys.modules else None

    def __call__(self, sample: Sample) -> Sample:
        sample = rendered(sample)
        if self._torch_stage:
            require_torch_image(self._torch_stage, sample)
        return self._call(sample)


def fuse(transforms: Iterable[Stage], planar: bool) -> list[Step]:
    """The steps that do what the transforms do in turn, with built-in neighbours joined."""
    steps: list[Step] = []
    for transform in transforms:
        if is_ours(transform) and hasattr(transform, "_as_step"):  # It takes plans as they are.
            steps.append(transform._as_step(planar))
        elif not (isinstance(transform, PlanTransform) and is_called_as(transform, PlanTransform)):
            steps.append(UserStep(transform))
        elif steps and isinstance(steps[-1], Chain) and steps[-1].order == transform._own_order:
            steps[-1].stages.append(transform)
        else:
            steps.append(Chain([transform], transform._own_order, planar))
        planar = planar or getattr(transform, "_makes_planar", False)
    return steps
