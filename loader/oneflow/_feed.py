"""An endless supply of batches, and the threads that work ahead of the caller.

Operators are called one batch at a time, so nobody declares what the coming batches are for.
The feed learns it: once a recipe has been asked of two batches in a row, it is started on the
next ones. A result is handed over only for an equal recipe, so a wrong guess costs time alone.
"""

from __future__ import annotations

import os
import threading
import weakref
from collections import deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from loader._common import whole_number
from loader.oneflow._rendering import Recipe, Rendering, default_workers
from recordio._common import Indices
from recordio._workers import BlockCache

if TYPE_CHECKING:
    from typing_extensions import Self

Value = TypeVar("Value")

_DEPTH = 2  # Batches in the making, beyond the one that the caller has.
_BLOCKS_KEPT = 2 * (_DEPTH + 3)


def full_batches(runs: Iterable[Indices], size: int) -> Iterator[Indices]:
    """Cut runs of any length into batches, which go on from one run into the next."""
    rest = np.empty(0, np.int64)
    for run in runs:
        rest = np.concatenate([rest, run])
        while len(rest) >= size:
            yield rest[:size]
            rest = rest[size:]


class Batch:
    """Some samples, with what has been worked out from them by whichever thread came first."""

    feed: Feed | None = None
    step = 0

    def __init__(self) -> None:
        self._known: dict[Hashable, Any] = {}
        self._lock = threading.RLock()

    def once(self, key: Hashable, make: Callable[[], Value]) -> Value:
        # A failure is not kept: the caller meets it again, when it gets to this batch.
        with self._lock:
            if key not in self._known:
                self._known[key] = make()
            return cast(Value, self._known[key])

    def load(self) -> Any:
        """What is read from storage."""


class Feed:
    def __init__(self, batches: Iterator[Batch], workers: int) -> None:
        self._batches = batches
        self._workers = workers
        self._step = 0  # Of the batch last delivered.
        self._upcoming: deque[Batch] = deque()
        self._failure: BaseException | None = None  # The order's, kept until its turn.
        self._is_closed = False
        self._start()

    def _start(self) -> None:
        self._process = os.getpid()
        self._pool = ThreadPoolExecutor(self._workers, "recordio-worker") if self._workers else None
        self._memory = BlockCache(_BLOCKS_KEPT)
        # By step. None stands for a guess that has not yet earned any work.
        self._foreseen: dict[tuple[int, Recipe], Rendering | None] = {}

    def _follow_fork(self) -> None:
        if self._process != os.getpid() and not self._is_closed:
            self._start()  # The threads stayed behind, perhaps holding locks.
            for batch in self._upcoming:
                batch._lock = threading.RLock()

    def take(self) -> Batch:
        if self._is_closed:
            raise RuntimeError("this reader is closed; make another")
        self._follow_fork()
        self._fill()
        if self._failure is not None and not self._upcoming:
            raise self._failure
        batch = self._upcoming.popleft()
        self._step = batch.step
        for key in [key for key in self._foreseen if key[0] < batch.step]:
            if unwanted := self._foreseen.pop(key):
                unwanted.cancel()
        return batch

    def _fill(self) -> None:
        while self._failure is None and len(self._upcoming) <= (_DEPTH if self._pool else 0):
            try:
                batch = next(self._batches)
            except StopIteration:  # Ctrl-C inside a generator ends it.
                self._failure = RuntimeError("this reader was interrupted; make another")
            except Exception as error:
                self._failure = error
            else:
                batch.feed, batch.step = self, self._step + len(self._upcoming) + 1
                self._upcoming.append(batch)
                if self._pool:
                    self._pool.submit(batch.load)

    def render(self, batch: Batch, recipe: Recipe) -> Any:
        self._follow_fork()
        was_foreseen = (batch.step, recipe) in self._foreseen
        rendering = self._foreseen.pop((batch.step, recipe), None) or self._begin(batch, recipe)
        if self._pool and batch.step == self._step:
            for later in self._upcoming:
                recipe = recipe.following()
                if not self._foreseen.setdefault((later.step, recipe), None) and was_foreseen:
                    self._foreseen[later.step, recipe] = self._begin(later, recipe)
        return rendering.result()

    def _begin(self, batch: Batch, recipe: Recipe) -> Rendering:
        return Rendering(recipe, batch, self._pool, self._workers, self._memory.empty)

    def close(self, wait: bool) -> None:
        """Batches already delivered stay usable, on the caller's thread."""
        pool, self._pool, self._is_closed = self._pool, None, True
        if pool and self._process == os.getpid():
            pool.shutdown(wait, cancel_futures=True)
        self._batches = iter(())
        self._upcoming.clear()
        self._foreseen.clear()
        self._memory.clear()


class Reader:
    """Owns a feed, whose threads end when it is closed or dropped."""

    def __init__(self, batches: Iterator[Batch], num_workers: int | None) -> None:
        count = default_workers() if num_workers is None else num_workers
        self._feed = Feed(batches, whole_number("num_workers", count))
        # The garbage collector may run on one of the threads, which cannot wait for itself.
        weakref.finalize(self, self._feed.close, False)

    def close(self) -> None:
        """Stop the threads. Batches already read stay valid."""
        self._feed.close(True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
