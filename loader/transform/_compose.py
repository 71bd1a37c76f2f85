"""Running transforms one after another."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from loader._arguments import is_ours
from loader._random import current_draws
from loader._view import rendered
from loader.transform._base import (
    Step,
    Transform,
    VisionTransform,
    as_callable,
    fuse,
    with_order,
)
from loader.transform._scene import Order


class Compose(VisionTransform):
    """Applies `transforms` in turn. Any callable is a transform, and gets the whole sample.

    Transforms with no `order` of their own take this one. Each group of `shuffle_indices` lists
    positions, from 1, whose transforms trade places at random for each sample. With
    `batch_compose`, each transform's `apply_batch` gets the whole batch.
    """

    def __init__(
        self,
        transforms: Iterable[Any] = (),
        batch_compose: bool = False,
        shuffle_indices: Sequence[Sequence[int]] | None = None,
        *,
        order: Order | None = None,
    ) -> None:
        self.transforms = list(transforms)
        super().__init__(order)
        self.batch_compose = batch_compose
        self.shuffle_indices = [list(group) for group in shuffle_indices or ()]
        _check_stages(self.transforms)
        if batch_compose and self.shuffle_indices:
            raise ValueError("shuffle_indices applies to each sample, so not with batch_compose")
        for group in self.shuffle_indices:
            if not all(1 <= position <= len(self.transforms) for position in group):
                raise ValueError(
                    f"shuffle_indices counts from 1 to {len(self.transforms)}, but has {group}"
                )

    def _handles(self, role: str) -> bool:
        return any(isinstance(t, VisionTransform) and t._handles(role) for t in self.transforms)

    def _inner_stages(self) -> list[Any]:
        return self.transforms

    def _children(self) -> list[Any]:
        return [with_order(transform, self._own_order) for transform in self.transforms]

    def apply(self, input: Any) -> Any:
        children = self._children()
        for group in self.shuffle_indices:
            moved = [children[group[at] - 1] for at in current_draws().shuffled(len(group))]
            for position, child in zip(group, moved, strict=True):
                children[position - 1] = child
        return rendered(Pipeline(children)(input))

    def apply_batch(self, inputs: Sequence[Any]) -> tuple[Any, ...]:
        if not self.batch_compose:
            return super().apply_batch(inputs)
        for child in self._children():
            if hasattr(child, "apply_batch"):
                inputs = child.apply_batch(inputs)
            else:
                inputs = tuple(map(child, inputs))
        return tuple(inputs)


def _check_stages(transforms: list[Any]) -> None:
    rescaler = None
    for transform in _flattened(transforms):
        as_callable(transform)
        if rescaler and getattr(transform, "_needs_byte_scale", False):
            raise ValueError(
                f"{type(transform).__name__} works on the 0-255 scale; put it before {rescaler}"
            )
        if getattr(transform, "_leaves_byte_scale", False):
            rescaler = rescaler or type(transform).__name__


class Pipeline:
    """Transforms made ready to run on samples that hold views, which it may leave unrendered."""

    def __init__(self, transforms: Iterable[Any]) -> None:
        self._steps: list[Step] = fuse(_flattened(transforms))

    def __call__(self, sample: Any) -> Any:
        for step in self._steps:
            sample = step(sample)
        return sample


def _flattened(transforms: Iterable[Any]) -> Iterator[Any]:
    for transform in transforms:
        if isinstance(transform, Compose) and is_ours(transform) and not transform.shuffle_indices:
            yield from _flattened(transform._children())
        else:
            yield transform


def acts_on_batches(transform: Any) -> bool:
    """Whether the transform must see a batch's samples together."""
    method = getattr(type(transform), "apply_batch", Transform.apply_batch)
    if method is Compose.apply_batch:
        return bool(transform.batch_compose)
    return method is not Transform.apply_batch
