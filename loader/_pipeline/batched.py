"""Running built-in transforms on a whole batch at once, as a native recipe."""

from __future__ import annotations

from typing import NamedTuple, TypeGuard

from loader._common import Draws, Stage, is_ours
from loader._pipeline.chain import PlanTransform
from loader._pipeline.compose import acts_on_batches, flattened
from loader._pipeline.roles import passes_through
from loader._pixels import ImagePlan, Recipe, Sheet, render
from recordio._common import Keys
from recordio._image import Normalisation
from recordio._workers import Empty

_LARGEST = 1 << 15  # Times any side of a JPEG, it fits the 32 bits of a native plan.


class BatchChain(NamedTuple):
    """Transforms of a sample's one image, and the key of each sample's draws."""

    stages: list[PlanTransform]
    keys: Keys

    def sheet(self, color: str, may_reduce: bool, empty: Empty) -> Sheet | None:
        recipe = Recipe(color, may_reduce)
        for stage in self.stages:
            stage._add_to(recipe)
        return recipe.sheet(self.keys, empty)

    def draw_row(self, plan: ImagePlan, row: int, sheet: Sheet) -> None:
        """Draw a row that the native code left out, such as a PNG among JPEGs."""
        draws = Draws(int(self.keys[row]))
        for stage in self.stages:
            stage.edit(plan, draws)
        render([plan], [sheet.images[row]])


def batch_edits(transform: Stage | None) -> list[PlanTransform] | None:
    """The stages of the transform, if every one of them may be part of a recipe."""
    stages = [] if transform is None else list(flattened([transform]))
    edits = list(filter(_edits_batches, stages))
    return edits if len(edits) == len(stages) and not acts_on_batches(transform) else None


def _edits_batches(stage: object) -> TypeGuard[PlanTransform]:
    # A user's subclass may compute any attribute anew for each sample.
    return (
        isinstance(stage, PlanTransform)
        and is_ours(stage)
        and _is_plain(list(vars(stage).values()))
        and _is_image_alone(*stage.order)
    )


def _is_plain(setting: object) -> bool:
    """Whether arithmetic with it is the same in C, as it is not with a float32 or 10**30."""
    if isinstance(setting, tuple | list):
        return all(map(_is_plain, setting))
    if isinstance(setting, int | float):
        return setting == 0 or 1 / _LARGEST < abs(setting) < _LARGEST
    return setting is None or isinstance(setting, str | Normalisation)


def _is_image_alone(first: str, *others: str) -> bool:
    return first == "image" and all(map(passes_through, others))
