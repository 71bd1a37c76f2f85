"""Transforms that choose among others, or run several side by side."""

from __future__ import annotations

import bisect
import itertools
from abc import abstractmethod
from collections.abc import Iterable, Sequence

from loader._common import Batch, Draws, Sample, Stage, checked_weights, current_draws, probability
from loader._pipeline.base import Step, Trait
from loader._pipeline.compose import Compose, Pipeline, on_own_batch
from loader._pipeline.roles import Roles, find_fields, value_at, with_values
from loader._pixels import as_plan, rendered


class _Branching(Compose):
    """A sample goes through any of its `_runs`, which are by default its transforms, each alone."""

    def _runs(self) -> list[list[Stage]]:
        return [[child] for child in self._children()]

    @abstractmethod
    def _as_step(self, planar: bool) -> Step: ...

    def apply(self, input: Sample) -> Sample:
        return rendered(self._as_step(False)(input))


class _Choosing(_Branching):
    @abstractmethod
    def _choose(self, draws: Draws) -> int:
        """The number of a run."""

    def _as_step(self, planar: bool) -> Step:
        runs = [Pipeline(run, planar) for run in self._runs()]
        return lambda sample: runs[self._choose(current_draws())](sample)

    def _apply_to_own(self, batch: Batch) -> Batch:
        for stage in self._runs()[self._choose(current_draws())]:
            batch = on_own_batch(stage, batch)
        return batch


class RandomApply(_Choosing):
    """Applies all the `transforms` in turn with probability `p`, and otherwise none."""

    def __init__(
        self, transforms: Iterable[Stage], p: float = 0.5, *, order: Roles | None = None
    ) -> None:
        super().__init__(transforms, order=order)
        self.p = probability("p", p)

    def _runs(self) -> list[list[Stage]]:
        return [[], self._children()]

    def _choose(self, draws: Draws) -> int:
        return draws.uniform() < self.p


class RandomChoice(_Choosing):
    """Applies one of the `transforms`, chosen evenly or in proportion to `p`."""

    def __init__(
        self,
        transforms: Iterable[Stage],
        p: Sequence[float] | None = None,
        *,
        order: Roles | None = None,
    ) -> None:
        super().__init__(transforms, order=order)
        if not (count := len(self.transforms)):
            raise ValueError("RandomChoice needs at least one transform")
        self.p = checked_weights([1] * count if p is None else p, count).tolist()

    def _choose(self, draws: Draws) -> int:
        totals = list(itertools.accumulate(self.p))
        return bisect.bisect_right(totals, draws.uniform() * totals[-1])


class MultiCrop(_Branching):
    """Replaces the image with a list of views, one from each of the `transforms`.

    The image is decoded once. Each transform gets the image alone, so annotations do not move.
    """

    _traits = Trait.TAKES_SAMPLES | Trait.RESHAPES_SAMPLE

    def __init__(self, transforms: Iterable[Stage], *, order: Roles | None = None) -> None:
        super().__init__(transforms, order=order)
        if not self.transforms:
            raise ValueError("MultiCrop needs a transform for each view")

    def _as_step(self, planar: bool) -> Step:
        views = [Pipeline([transform], planar) for transform in self.transforms]

        def step(sample: Sample) -> Sample:
            fields = find_fields(sample, self._own_order)
            place = next(place for place, role in fields if role == "image")
            image = as_plan(value_at(sample, place), planar).decoded()
            return with_values(sample, [place], [[rendered(view(image.copy())) for view in views]])

        return step
