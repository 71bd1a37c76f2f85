"""A loader's workers: which kind they are, and how long they live."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable
from typing import Any

from loader._batcher import Batcher, Made
from loader._output import TorchOutput
from recordio._workers import BlockCache, InlinePool, Pool, ProcessPool, ThreadPool

_BATCHES_HELD = 3  # By a caller, typically: one in use, one being dropped, one on its way to a GPU.
_ARRAYS_A_BATCH = 2


def _make_here(
    batcher: Batcher, cache: BlockCache, finish: Callable[[Made], Made], task: Any
) -> Made:
    with cache.in_use():
        return finish(batcher(task))


def _finished(output: TorchOutput | None, made: Made) -> Made:
    return made if output is None else made._replace(batch=output(made.batch))


def _close_all(pools: list[Pool]) -> None:
    while pools:
        pools.pop().close()


class Workers:
    """Lends a pool to each pass. Processes are kept between epochs; threads are cheap to start."""

    def __init__(
        self,
        batcher: Batcher,
        count: int,
        prefetch: int,
        output: TorchOutput | None,
        *,
        context: Any,
        user_setup: Any,
        persistent: bool,
    ) -> None:
        self.count = count
        self.depth = max(count * prefetch, 1)  # How many batches may be in the making.
        self._batcher = batcher
        self._output = output
        self._context = context
        self._user_setup = user_setup
        self._keeps = persistent and batcher.runs_in == "process"
        self._cache = BlockCache(_ARRAYS_A_BATCH * (self.depth + _BATCHES_HELD))
        self._idle: list[Pool] = []
        weakref.finalize(self, _close_all, self._idle)

    def borrow(self, seed: int) -> Pool:
        if self._output is not None:
            self._output.follow_current_device()
        if self._idle:
            return self._idle.pop()
        setup = functools.partial(self._batcher.start_worker, self.count, seed, self._user_setup)
        if self._batcher.runs_in == "process":
            return ProcessPool(self._batcher, self.count, setup, self._context)
        finish = functools.partial(_finished, self._output)
        work = functools.partial(_make_here, self._batcher, self._cache, finish)
        return ThreadPool(work, self.count, setup) if self.count else InlinePool(work)

    def receive(self, pool: Pool, timeout: float | None) -> Made:
        made: Made = pool.result(timeout)
        return _finished(self._output, made) if isinstance(pool, ProcessPool) else made

    def converted(self, value: Any) -> Any:
        return value if self._output is None else self._output(value)

    def give_back(self, pool: Pool) -> None:
        """Take back a pool that has no task in hand."""
        if self._keeps and not self._idle:
            self._idle.append(pool)
        else:
            pool.close()

    def close(self) -> None:
        _close_all(self._idle)
        self._cache.clear()
