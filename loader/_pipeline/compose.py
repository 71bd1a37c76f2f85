"""Running transforms one after another."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeGuard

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
    Trait,
    Transform,
    VisionTransform,
    as_callable,
    first_with,
    has_trait,
    with_order,
    within,
)
from loader._pipeline.chain import Chain, PlanTransform
from loader._pipeline.checks import check_order
from loader._pipeline.roles import Roles, mark_masks, roles_in
from loader._pipeline.user_step import UserStep
from loader._pixels import rendered


class Compose(VisionTransform):
    """Applies `transforms` in turn. Any callable is a transform, and gets the whole sample.

    Transforms with no `order` of their own take this one. Each group of `shuffle_indices` lists
    positions, from 1, whose transforms trade places at random for each sample. With
    `batch_compose`, or where one of them has an `apply_batch` of its own, each transform in turn
    gets the whole batch.
    """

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
        for run in self._runs():
            check_order(list(flattened(run)))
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

    _composed_of = _inner_stages

    def _runs(self) -> list[list[Stage]]:
        """Each sequence of stages that a sample may go through."""
        return [self._children()]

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
            planar = planar or bool(first_with(Trait.MAKES_PLANAR, stage))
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


class Pipeline:
    """Transforms made ready to run on samples that hold plans, which it may leave unrendered."""

    def __init__(self, transforms: Iterable[Stage], planar: bool = False) -> None:
        stages = list(flattened(transforms))
        self._steps = _fused(stages, planar)
        self._mask_orders = _mask_orders(stages)

    def __call__(self, sample: Sample) -> Sample:
        for order in self._mask_orders:
            mark_masks(sample, order)
        for step in self._steps:
            sample = step(sample)
        return sample


def _fused(stages: Iterable[Stage], planar: bool) -> list[Step]:
    """The steps that do what the stages do in turn, with built-in neighbours joined."""
    steps: list[Step] = []
    for stage in stages:
        if is_ours(stage) and hasattr(stage, "_as_step"):  # It takes plans as they are.
            steps.append(stage._as_step(planar))
            planar = planar or bool(first_with(Trait.MAKES_PLANAR, stage))
        elif not (isinstance(stage, PlanTransform) and is_called_as(stage, PlanTransform)):
            steps.append(UserStep(stage))
        elif steps and isinstance(steps[-1], Chain) and steps[-1].order == stage._own_order:
            steps[-1].stages.append(stage)
        else:
            steps.append(Chain([stage], stage._own_order, planar))
        planar = planar or has_trait(stage, Trait.MAKES_PLANAR)
    return steps


def flattened(transforms: Iterable[Stage]) -> Iterator[Stage]:
    for transform in transforms:
        if is_called_as(transform, Compose) and not transform.shuffle_indices:
            yield from flattened(transform._children())
        else:
            yield transform


def _mask_orders(transforms: Iterable[object]) -> list[Roles]:
    orders = (getattr(stage, "_own_order", None) for stage in within(*transforms))
    return [order for order in orders if order and "mask" in roles_in(order)]


def batch_stage(transform: object) -> object:
    """The first stage within the transform that has an `apply_batch` of its own, if any."""
    inherited = Transform.apply_batch, Compose.apply_batch
    for stage in within(transform):
        if getattr(type(stage), "apply_batch", Transform.apply_batch) not in inherited:
            return stage
    return None


def acts_on_batches(transform: object) -> TypeGuard[Transform]:
    """Whether the transform must see a batch's samples together."""
    asks = isinstance(transform, Compose) and transform.batch_compose
    return asks or batch_stage(transform) is not None


def with_masks_marked(transform: object, samples: list[Sample]) -> list[Sample]:
    """Mark masks as a Pipeline would, for samples that go to an `apply_batch` instead."""
    for order in _mask_orders([transform]):
        for sample in samples:
            mark_masks(sample, order)
    return samples
