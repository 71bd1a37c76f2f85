"""Running built-in transforms on the plans of a whole batch at once."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeGuard

from loader._common import BatchDraws, Draws, Stage, is_called_as
from loader._pipeline.base import PlanTransform
from loader._pipeline.compose import acts_on_batches, flattened
from loader._pipeline.roles import passes_through
from loader._pixels import BatchPlan, ImagePlan
from recordio._common import Keys
from recordio._image import Pixels


class BatchChain(NamedTuple):
    """Transforms of a sample's one image, and the key of each sample's draws."""

    stages: list[PlanTransform]
    keys: Keys

    def edit_batch(self, plan: BatchPlan) -> None:
        draws = BatchDraws(self.keys)
        for stage in self.stages:
            stage._edit_batch(plan, draws)

    def draw_row(self, plan: ImagePlan, row: int, batch: Pixels) -> bool:
        """Draw one that the batch's plan left out. False if it does not fit the batch."""
        draws = Draws(int(self.keys[row]))
        try:
            for stage in self.stages:
                stage.edit(plan, draws)
        except ValueError:  # Going sample by sample raises it again, and says for which.
            return False
        if fits := (plan.shape, plan.dtype) == (batch.shape[1:], batch.dtype):
            plan.render_into(batch[row])
        return fits


def batch_edits(transform: Stage | None) -> list[PlanTransform] | None:
    """The stages of the transform, if every one of them can edit a batch's plans at once."""
    stages = [] if transform is None else list(flattened([transform]))
    edits = list(filter(_edits_batches, stages))
    return edits if len(edits) == len(stages) and not acts_on_batches(transform) else None


def _edits_batches(stage: object) -> TypeGuard[PlanTransform]:
    if not (isinstance(stage, PlanTransform) and is_called_as(stage, PlanTransform)):
        return False
    # A subclass with an `edit` of its own must not inherit its parent's way with batches.
    owner = next(kind for kind in type(stage).__mro__ if "edit" in vars(kind))
    return "_edit_batch" in vars(owner) and _is_image_alone(stage.order)


def _is_image_alone(order: Iterable[str]) -> bool:
    first, *rest = order
    return not isinstance(order, Mapping) and first == "image" and all(map(passes_through, rest))
