"""Running built-in transforms on the plans of a whole batch at once."""

from __future__ import annotations

from typing import NamedTuple, TypeGuard

from loader._common import BatchDraws, Draws, Stage, is_ours
from loader._pipeline.base import PlanTransform
from loader._pipeline.compose import acts_on_batches, flattened
from loader._pipeline.roles import passes_through
from loader._pixels import BatchPlan, ImagePlan
from recordio._common import Keys
from recordio._image import Normalisation, Pixels

_LARGEST = 1 << 15  # Times any side of a JPEG, it fits the 32 bits of a native plan.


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
    # A user's subclass may compute any attribute anew for each sample.
    return (
        isinstance(stage, PlanTransform)
        and is_ours(stage)
        and type(stage)._edit_batch is not PlanTransform._edit_batch
        and _is_plain(list(vars(stage).values()))
        and _is_image_alone(*stage.order)
    )


def _is_plain(setting: object) -> bool:
    """Whether arithmetic with it is the same in arrays, as it is not with a float32 or 10**30."""
    if isinstance(setting, tuple | list):
        return all(map(_is_plain, setting))
    if isinstance(setting, int | float):
        return setting == 0 or 1 / _LARGEST < abs(setting) < _LARGEST
    return setting is None or isinstance(setting, str | Normalisation)


def _is_image_alone(first: str, *others: str) -> bool:
    return first == "image" and all(map(passes_through, others))
