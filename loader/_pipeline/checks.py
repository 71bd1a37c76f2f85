"""Refuses transforms that cannot work where they stand, before any sample is read."""

from __future__ import annotations

from collections.abc import Sequence

from loader._common import Stage
from loader._pipeline.base import Trait, as_callable, first_with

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
    """A dataset's own transform runs before the loader's."""
    if later := first_with(Trait.NEEDS_UNMOVED_PIXELS, transform):
        if earlier := first_with(Trait.MOVES_PIXELS, dataset):
            raise ValueError(_NEEDS_STORED.format(earlier, later))
        for inner in getattr(dataset, "_inner_stages", list)():
            check_geometry(inner, transform)
