"""A dataset's own `transform` and `target_transform`."""

from __future__ import annotations

import copy
import functools

from loader._common import Sample, Stage
from loader._pipeline import (
    ROLES,
    Compose,
    NamedRoles,
    Pipeline,
    Roles,
    Step,
    UserStep,
    VisionTransform,
    annotation_role,
    as_callable,
    batch_stage,
    check_places,
    find_fields,
    flattened,
    with_order,
    with_values,
)
from loader._sources.base import BuiltinDataset
from recordio._writing import holders


def spatial_order(dataset: object) -> tuple[str, ...] | None:
    """The dataset's `order`, where a transform that lacks one must follow it."""
    order = _order_of(dataset)
    if not isinstance(order, tuple | list) or not all(isinstance(role, str) for role in order):
        return None
    roles = tuple(role if role in ROLES else "info" for role in order)
    is_default = roles[:1] == ("image",) and set(roles[1:]) <= {"info"}
    if is_default or set(roles) <= {"info"}:
        return None
    return order if isinstance(order, NamedRoles) else roles


def _order_of(dataset: object) -> object:
    """Its own, or else that of the first dataset within it that has one."""
    if (order := getattr(dataset, "order", None)) is not None:
        return order
    is_builtin = isinstance(dataset, BuiltinDataset)
    members = getattr(dataset, "datasets", ()) if is_builtin else holders(dataset)
    return next(filter(None, (_order_of(inner) for inner in members if inner is not dataset)), None)


class TransformedDataset(BuiltinDataset):
    """As in torchvision, `transform` gets the image and `target_transform` the second field.

    One of our transforms gets the whole sample instead where it or the dataset has an `order`
    that names annotations, so that they move with the image. Where that order follows from the
    names of a tuple's fields, the user's callables in a Compose still get the image alone.
    """

    def __init__(self, transform: Stage | None, target_transform: Stage | None) -> None:
        self.transform = transform
        self.target_transform = target_transform
        for stage in (transform, target_transform):
            if stage is not None:
                as_callable(stage)
            check_places(stage)
            if (mixer := batch_stage(stage)) is not None:
                raise ValueError(
                    f"{type(mixer).__name__}.apply_batch needs the whole batch, but a dataset "
                    "transforms one sample at a time; give it as the DataLoader's transform"
                )

    def _inner_stages(self) -> list[Stage | None]:
        return [self.transform, self.target_transform]

    def _own_transform(self) -> Step | None:
        """Made for each batch, so that a transform that is replaced or changed takes effect."""
        on_image = None if self.transform is None else self._image_step(self.transform)
        if self.target_transform is None:
            return on_image
        on_target = UserStep(self.target_transform)

        def on_both(sample: Sample) -> Sample:
            sample = on_image(sample) if on_image else sample
            place = 1 if isinstance(sample, tuple) else _label_key(sample)
            return with_values(sample, [place], [on_target(sample[place])])

        return on_both

    def _image_step(self, given: Stage) -> Step:
        order = spatial_order(self)
        transform = with_order(given, order)
        is_vision = isinstance(transform, VisionTransform)
        if is_vision and isinstance(order, NamedRoles) and transform is not given:
            # Names alone do not change what the user's callables are given.
            return Pipeline(_for_whole_samples(stage, order) for stage in flattened([transform]))
        pipeline = Pipeline([transform])
        if isinstance(transform, VisionTransform) and transform._own_order:
            return pipeline

        def step(sample: Sample) -> Sample:
            if is_vision and isinstance(sample, dict) and any(map(annotation_role, sample)):
                return pipeline(sample)
            return _on_images(pipeline, order, sample)

        return step


def _on_images(step: Step, order: Roles | None, sample: Sample) -> Sample:
    places = [place for place, role in find_fields(sample, order) if role == "image"]
    return with_values(sample, places, [step(sample[place]) for place in places])


def _for_whole_samples(stage: Stage, order: NamedRoles) -> Stage:
    """A stage that was written for an image, as one that takes the sample around it."""
    if type(stage) is Compose:  # One that shuffles its stages.
        stage = copy.copy(stage)
        stage.transforms = [_for_whole_samples(child, order) for child in stage.transforms]
    if isinstance(stage, VisionTransform):
        return stage
    return functools.partial(_on_images, UserStep(stage), order)


def _label_key(sample: dict[str, Sample]) -> str:
    if "class/label" in sample:
        return "class/label"
    raise ValueError("target_transform needs fields=(image, target), or a `class/label` field")
