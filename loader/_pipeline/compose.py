"""Running transforms one after another."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeGuard

import numpy as np

from loader._common import (
    Batch,
    Sample,
    Stage,
    current_draws,
    is_called_as,
    is_ours,
    runs_only_our_code,
)
from loader._pipeline.base import (
    Step,
    Transform,
    VisionTransform,
    as_callable,
    fuse,
    with_order,
)
from loader._pipeline.roles import Roles, mark_masks, roles_in
from loader._pixels import rendered


class Compose(VisionTransform):
    """Applies `transforms` in turn. Any callable is a transform, and gets the whole sample.

    Transforms with no `order` of their own take this one. Each group of `shuffle_indices` lists
    positions, from 1, whose transforms trade places at random for each sample. With
    `batch_compose`, or where one of them has an `apply_batch` of its own, each transform in turn
    gets the whole batch.
    """

    _are_alternatives = False

    def __init__(
        self,
        transforms: Iterable[Stage] = (),
        batch_compose: bool = False,
        shuffle_indices: Sequence[Sequence[int]] | None = None,
        *,
        order: Roles | None = None,
    ) -> None:
        self.transforms = list(transforms)
        super().__init__(order)
        self.batch_compose = batch_compose
        self.shuffle_indices = [list(group) for group in shuffle_indices or ()]
        _check_stages(
            [[it] for it in self.transforms] if self._are_alternatives else [self.transforms]
        )
        if batch_compose and self.shuffle_indices:
            raise ValueError("shuffle_indices applies to each sample, so not with batch_compose")
        for group in self.shuffle_indices:
            if not all(1 <= position <= len(self.transforms) for position in group):
                raise ValueError(
                    f"shuffle_indices counts from 1 to {len(self.transforms)}, but has {group}"
                )

    def _handles(self, role: str) -> bool:
        return any(isinstance(t, VisionTransform) and t._handles(role) for t in self.transforms)

    def _inner_stages(self) -> list[Stage]:
        return self.transforms

    def _children(self) -> list[Stage]:
        return [with_order(transform, self._own_order) for transform in self.transforms]

    def apply(self, input: Sample) -> Sample:
        children = self._children()
        for group in self.shuffle_indices:
            moved = [children[group[at] - 1] for at in current_draws().shuffled(len(group))]
            for position, child in zip(group, moved, strict=True):
                children[position - 1] = child
        return rendered(Pipeline(children)(input))

    def apply_batch(self, inputs: Sequence[Sample]) -> tuple[Sample, ...]:
        if not acts_on_batches(self):
            return super().apply_batch(inputs)
        planar = False
        for stage in self._batch_stages():
            if acts_on_batches(stage):
                inputs = stage.apply_batch(inputs)
            else:
                pipeline = Pipeline([stage], planar)
                inputs = [rendered(pipeline(sample)) for sample in inputs]
            planar = planar or any(getattr(s, "_makes_planar", False) for s in _within(stage))
        return tuple(inputs)

    def _apply_to_own(self, batch: Batch) -> Batch:
        if not is_called_as(self, Compose) or self.shuffle_indices:
            return self(batch)
        for stage in self.transforms:
            batch = on_own_batch(stage, batch)
        return batch

    def _batch_stages(self) -> Iterator[Stage]:
        if self.shuffle_indices or (
            type(self).apply is not Compose.apply and not self.batch_compose
        ):
            raise ValueError(
                f"{type(batch_stage(self)).__name__}.apply_batch needs the whole batch, but its "
                "Compose has shuffle_indices or its own `apply`, which take one sample; move it "
                "out, as in Compose([that_compose, the_stage])"
            )
        for child in self._children():
            if acts_on_batches(child) and type(child) is Compose:
                yield from child._batch_stages()
            else:
                yield child


def on_own_batch(stage: Stage, batch: Batch) -> Batch:
    """Our own stages may change a batch that nobody else holds in place, which spares a copy."""
    if runs_only_our_code(stage) and hasattr(stage, "_apply_to_own"):
        return stage._apply_to_own(batch)
    return as_callable(stage)(batch)


def _first(stages: Iterable[object], quality: str) -> str | None:
    """The name of the first stage within these that has it."""
    within = (inner for stage in stages for inner in _within(stage))
    return next((type(it).__name__ for it in within if getattr(it, quality, False)), None)


_NEEDS_STORED = "{1} needs the image as stored; put it before {0}"
_ORDER_RULES = [
    ("_leaves_byte_scale", "_needs_byte_scale", "{1} works on the 0-255 scale; put it before {0}"),
    ("_moves_pixels", "_needs_stored_geometry", _NEEDS_STORED),
    ("_must_be_last", "_takes_clips", "{0} changes the sample's form; put {1} before it, or in it"),
]


def _check_stages(runs: list[list[Stage]]) -> None:
    for stages in (list(flattened(run)) for run in runs):
        for at, stage in enumerate(stages):
            as_callable(stage)
            for before, after, message in _ORDER_RULES:
                if (later := _first([stage], after)) and (earlier := _first(stages[:at], before)):
                    raise ValueError(message.format(earlier, later))


def check_places(transform: Stage | None, batch_transform: Stage | None = None) -> None:
    if name := _first([transform], "_takes_batches"):
        raise ValueError(f"{name} takes a whole batch; give it as the DataLoader's batch_transform")
    if name := _first([batch_transform], "_takes_clips"):
        raise ValueError(f"{name} takes one sample; give it as transform, not as batch_transform")


def check_geometry(dataset: object, transform: Stage | None) -> None:
    """A dataset's own transform runs before the loader's."""
    if later := _first([transform], "_needs_stored_geometry"):
        if earlier := _first([dataset], "_moves_pixels"):
            raise ValueError(_NEEDS_STORED.format(earlier, later))
        for inner in getattr(dataset, "_inner_stages", list)():
            check_geometry(inner, transform)


def settings_of(stage: object) -> list[object]:
    """Those of every Transform within a stage or dataset. They compare equal until one changes."""
    own = vars(stage).items() if isinstance(stage, Transform) else ()
    simple = [(name, repr(value)) for name, value in own if _is_simple(value)]
    inner: Iterable[object] = (
        getattr(stage, "_inner_stages", tuple)() if is_ours(stage) or own else ()
    )
    return [type(stage), simple, *map(settings_of, inner)]


def _is_simple(value: object) -> bool:
    if isinstance(value, tuple | list):
        return all(map(_is_simple, value))
    return isinstance(value, int | float | str | np.generic | None)


class Pipeline:
    """Transforms made ready to run on samples that hold plans, which it may leave unrendered."""

    def __init__(self, transforms: Iterable[Stage], planar: bool = False) -> None:
        stages = list(flattened(transforms))
        self._steps: list[Step] = fuse(stages, planar)
        self._mask_orders = _mask_orders(stages)

    def __call__(self, sample: Sample) -> Sample:
        for order in self._mask_orders:
            mark_masks(sample, order)
        for step in self._steps:
            sample = step(sample)
        return sample


def flattened(transforms: Iterable[Stage]) -> Iterator[Stage]:
    for transform in transforms:
        if is_called_as(transform, Compose) and not transform.shuffle_indices:
            yield from flattened(transform._children())
        else:
            yield transform


def _within(transform: object) -> Iterator[object]:
    """The transform, then every one that it is composed of."""
    yield transform
    if isinstance(transform, Compose):
        for child in transform.transforms:
            yield from _within(child)


def _mask_orders(transforms: Iterable[object]) -> list[Roles]:
    orders = (getattr(stage, "_own_order", None) for it in transforms for stage in _within(it))
    return [order for order in orders if order and "mask" in roles_in(order)]


def batch_stage(transform: object) -> object:
    """The first stage within the transform that has an `apply_batch` of its own, if any."""
    inherited = Transform.apply_batch, Compose.apply_batch
    for stage in _within(transform):
        if getattr(type(stage), "apply_batch", Transform.apply_batch) not in inherited:
            return stage
    return None


def acts_on_batches(transform: object) -> TypeGuard[Transform]:
    """Whether the transform must see a batch's samples together."""
    asks = isinstance(transform, Compose) and transform.batch_compose
    return asks or batch_stage(transform) is not None


def with_masks_marked(transform: object, samples: list[Sample]) -> list[Sample]:
    """Ready samples to be rendered for a transform of batches, which no Pipeline runs."""
    for order in _mask_orders([transform]):
        for sample in samples:
            mark_masks(sample, order)
    return samples
