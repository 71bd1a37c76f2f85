"""An endless supply of batches, which the engine's threads make ahead of the caller.

Operators are called one batch at a time, so nobody declares what the coming batches are for.
A reader learns it: a recipe that was asked of two batches in a row goes with each later task.
A result is handed over only for an equal recipe, so a wrong guess costs time alone.
"""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Iterator
from typing import TYPE_CHECKING, Generic, TypeVar

from loader._common import whole_number
from loader._engine import Lookahead, memory_for, threads
from loader.oneflow._rendering import Batch, Recipe, default_workers
from recordio._workers import Pool

if TYPE_CHECKING:
    from typing_extensions import Self

Read = TypeVar("Read", bound=Batch)


def _made(task: tuple[Batch, list[Recipe]]) -> Batch:
    batch, guesses = task
    batch.load()
    for recipe in guesses:
        with contextlib.suppress(Exception):  # The caller meets it again, if the guess was right.
            batch.render_ahead(recipe)
    return batch


class Reader(Generic[Read]):
    """Its threads end when it is closed or dropped."""

    def __init__(self, batches: Iterator[Read], num_workers: int | None) -> None:
        count = default_workers() if num_workers is None else num_workers
        self._workers = workers = whole_number("num_workers", count)
        self._depth = 1 + max(workers, 2) if workers else 1  # With the batch that is awaited.
        self._memory = memory = memory_for(self._depth)
        self._asked: list[Recipe] = []  # Of the batch last delivered.
        self._expected: list[Recipe] = []  # Of that batch, by what was asked of the one before.
        guesses: list[Recipe] = []  # Tasks must not hold `self`, or dropping it would stop nothing.
        self._guesses = guesses

        def task(batch: Read) -> tuple[Read, list[Recipe]]:
            batch.workers, batch.empty = workers, memory.empty
            return batch, guesses.copy()

        self._ahead: Lookahead[tuple[Read, list[Recipe]], Read] | None
        self._ahead = Lookahead(map(task, batches), self._new_pool(), self._depth)

    def _new_pool(self) -> Pool:
        pool, self._owner = threads(_made, self._workers), os.getpid()
        self._stop = weakref.finalize(self, pool.close)
        return pool

    def _take(self) -> Read:
        if self._ahead is None:
            raise RuntimeError("this reader is closed; make another")
        if self._owner != os.getpid():  # A fork leaves the threads behind.
            self._stop.detach()
            self._ahead.move_to(self._new_pool())
        self._guess()
        step = self._ahead.take()
        if step is None:  # Ctrl-C inside a generator ends it.
            raise RuntimeError("this reader was interrupted; make another")
        _, batch = step
        self._asked = batch.asked
        return batch

    def _guess(self) -> None:
        """The next task is `_depth` batches after the last one delivered."""
        recipes = [recipe for recipe in self._asked if recipe in self._expected and self._workers]
        self._guesses[:] = [recipe.after(self._depth) for recipe in recipes]
        self._asked, self._expected = [], [recipe.after(1) for recipe in self._asked]

    def close(self) -> None:
        """Stop the threads. Batches already read stay valid."""
        self._stop()
        self._ahead = None
        self._memory.clear()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
