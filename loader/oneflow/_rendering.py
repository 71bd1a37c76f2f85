"""What a chain of operators does to a batch's images, done in one pass on several threads."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from loader._pixels import ImagePlan, render
from recordio._workers import Empty

Size = tuple[int, int]  # Width and height.

_MOST_DEFAULT_WORKERS = 8


def default_workers() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min(cores or 1, _MOST_DEFAULT_WORKERS)


class Source(Protocol):
    """Where the images come from. Equal sources give equal images."""

    def sizes(self, batch: Any) -> list[Size]: ...

    def plans(self, batch: Any, rows: range) -> Sequence[ImagePlan]: ...

    def following(self) -> Source:
        """What the same call will be for the next batch."""


class Step(Protocol):
    """One call of an operator. Equal steps do the same."""

    def act(self, plan: ImagePlan, row: int) -> None: ...

    def following(self) -> Step: ...


@dataclass(frozen=True)
class Recipe:
    source: Source
    count: int
    channels: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...] | None = None  # Of each image; None where they may differ.
    steps: tuple[Step, ...] = ()

    def then(self, step: Step, shape: tuple[int, ...] | None, dtype: np.dtype[Any]) -> Recipe:
        return replace(self, steps=(*self.steps, step), shape=shape, dtype=dtype)

    def following(self) -> Recipe:
        steps = tuple(step.following() for step in self.steps)
        return replace(self, source=self.source.following(), steps=steps)

    def render(self, batch: Any) -> Any:
        """For a batch that no reader's threads serve."""
        workers = default_workers()
        with ThreadPoolExecutor(workers, "recordio-worker") as pool:
            return Rendering(self, batch, pool, workers, np.empty).result()


class Rendering:
    """A recipe at work on one batch."""

    def __init__(
        self, recipe: Recipe, batch: Any, pool: Executor | None, workers: int, empty: Empty
    ) -> None:
        count, shape = recipe.count, recipe.shape
        self._out: Any = [None] * count if shape is None else empty((count, *shape), recipe.dtype)
        self._work = recipe, batch, self._out
        self._futures: list[Future[None]] = []
        if pool is not None:
            size = -(-count // (2 * workers))
            shares = (range(count)[first : first + size] for first in range(0, count, size))
            self._futures = [pool.submit(_draw, *self._work, rows) for rows in shares]

    def result(self) -> Any:
        if not self._futures:
            _draw(*self._work, range(len(self._out)))
        try:
            for future in self._futures:
                future.result()
        finally:
            self.cancel()
        return self._out

    def cancel(self) -> None:
        while self._futures:
            self._futures.pop().cancel()


def _draw(recipe: Recipe, batch: Any, out: Any, rows: range) -> None:
    plans = recipe.source.plans(batch, rows)
    for row, plan in zip(rows, plans, strict=True):
        for step in recipe.steps:
            step.act(plan, row)
    if recipe.shape is None:
        out[rows.start : rows.stop] = [plan.render() for plan in plans]
    else:
        render(plans, out[rows.start : rows.stop])
