"""What a chain of operators does to a batch's images, done in one pass."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Protocol

import numpy as np

from loader._engine import threads
from loader._pixels import ImagePlan, render
from recordio import Image
from recordio._image import Box
from recordio._workers import Empty

Size = tuple[int, int]  # Width and height.
Images = Any  # One array, or a list of them where they may differ in size.

_MOST_DEFAULT_WORKERS = 8


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_DEFAULT_WORKERS)


class Source(Protocol):
    """Where the images come from. Equal sources give equal images."""

    def sizes(self, batch: Any) -> list[Size]: ...

    def plans(self, batch: Any, rows: range) -> Sequence[ImagePlan]: ...

    def after(self, batches: int) -> Source:
        """What the same call will be that many batches later."""


class Step(Protocol):
    """One call of an operator. Equal steps do the same."""

    def act(self, plan: ImagePlan, row: int) -> None: ...

    def after(self, batches: int) -> Step: ...


@dataclass(frozen=True)
class Recipe:
    source: Source
    count: int
    channels: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...] | None = None  # Of each image; None where they may differ.
    steps: tuple[Step, ...] = ()

    def after(self, batches: int) -> Recipe:
        steps = tuple(step.after(batches) for step in self.steps)
        return replace(self, source=self.source.after(batches), steps=steps)


class Batch:
    """Some samples, with what has been worked out from them."""

    def __init__(self) -> None:
        self.workers = default_workers()
        self.empty: Empty = np.empty
        self.asked: list[Recipe] = []
        self.planned: dict[Source, tuple[list[Image], list[Box]]] = {}  # What each is to decode.
        self._ready: dict[Recipe, Images] = {}

    def load(self) -> None:
        """Read the samples from storage."""

    def render_ahead(self, recipe: Recipe) -> None:
        self._ready[recipe] = self._rendered(recipe, 0)

    def render(self, recipe: Recipe) -> Images:
        """What was not made ahead is shared among threads, since the caller waits for it."""
        self.asked.append(recipe)
        if recipe in self._ready:
            return self._ready.pop(recipe)
        return self._rendered(recipe, min(self.workers, recipe.count))

    def _rendered(self, recipe: Recipe, workers: int) -> Images:
        count, shape = recipe.count, recipe.shape
        recipe.source.sizes(self)  # Plans the batch once, and not on each thread.
        out: Images = [None] * count if shape is None else self.empty((count, *shape), recipe.dtype)
        size = -(-count // (2 * workers or 1))
        shares = [range(count)[first : first + size] for first in range(0, count, size)]
        with contextlib.closing(threads(partial(self._draw, recipe, out), workers)) as pool:
            for rows in shares:
                pool.submit(rows)
            for _ in shares:
                pool.result()
        return out

    def _draw(self, recipe: Recipe, out: Images, rows: range) -> None:
        plans = recipe.source.plans(self, rows)
        for row, plan in zip(rows, plans, strict=True):
            for step in recipe.steps:
                step.act(plan, row)
        if recipe.shape is None:
            out[rows.start : rows.stop] = [plan.render() for plan in plans]
        else:
            render(plans, out[rows.start : rows.stop])
