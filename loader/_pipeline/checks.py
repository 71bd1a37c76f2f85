"""Refuses transforms that cannot work where they stand, before any sample is read."""

from __future__ import annotations

from collections.abc import Sequence

from loader._common import Stage, is_ours
from loader._pipeline.base import Trait, Transform, as_callable, first_with, has_trait, within
from loader._pipeline.chain import PlanTransform
from loader._pipeline.roles import roles_in

_NEEDS_STORED = "{1} needs the image as stored; put it before {0}"

# A stage with the first trait may not come before one with the second.
_ORDER_RULES = [
    (Trait.MOVES_PIXELS, Trait.NEEDS_UNMOVED_PIXELS, _NEEDS_STORED),
    (
        Trait.LEAVES_BYTE_SCALE,
        Trait.NEEDS_BYTE_SCALE,
        "{1} works on the 0-255 scale; put it before {0}",
    ),
    (
        Trait.RESHAPES_SAMPLE,
        Trait.TAKES_SAMPLES,
        "{0} changes the sample's form; put {1} before it, or in it",
    ),
]


def check_order(stages: Sequence[Stage]) -> None:
    for at, stage in enumerate(stages):
        as_callable(stage)
        for before, after, message in _ORDER_RULES:
            if (later := first_with(after, stage)) and (
                earlier := first_with(before, *stages[:at])
            ):
                raise ValueError(message.format(earlier, later))


def check_places(transform: Stage | None, batch_transform: Stage | None = None) -> None:
    if name := first_with(Trait.TAKES_BATCHES, transform):
        raise ValueError(f"{name} takes a whole batch; give it as the DataLoader's batch_transform")
    if name := first_with(Trait.TAKES_SAMPLES, batch_transform):
        raise ValueError(f"{name} takes one sample; give it as transform, not as batch_transform")


def check_geometry(dataset: object, transform: Stage | None) -> None:
    """Refuse what would part the dataset's annotations from its images."""
    _check_unmoved(dataset, transform)
    _check_boxes_follow(dataset, [transform])


def _check_unmoved(dataset: object, transform: Stage | None) -> None:
    """A dataset's own transform runs before the loader's."""
    if later := first_with(Trait.NEEDS_UNMOVED_PIXELS, transform):
        if earlier := first_with(Trait.MOVES_PIXELS, dataset):
            raise ValueError(_NEEDS_STORED.format(earlier, later))
        for inner in getattr(dataset, "_inner_stages", list)():
            _check_unmoved(inner, transform)


def _check_boxes_follow(dataset: object, later: list[Stage | None]) -> None:
    """It stops where the boxes may be gone: at a user's code, or an `order` without them."""
    if not is_ours(dataset) or getattr(dataset, "target_transform", None):
        return
    stages = [getattr(dataset, "transform", None), *later]
    if "boxes" not in (getattr(dataset, "order", None) or getattr(dataset, "fields", None) or ()):
        for inner in getattr(dataset, "_inner_stages", list)():
            if not isinstance(inner, Transform):
                _check_boxes_follow(inner, stages)
        return
    for stage in within(*(it for it in stages if it is not None)):
        if not is_ours(stage) or has_trait(stage, Trait.RESHAPES_SAMPLE):
            return
        if (order := getattr(stage, "_own_order", None)) and "boxes" not in roles_in(order):
            return
        if isinstance(stage, PlanTransform):
            stage._check_beside_boxes()
