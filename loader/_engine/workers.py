"""A loader's workers: which kind they are, and how long they live."""

from __future__ import annotations

import functools
import os
import weakref
from collections.abc import Callable
from typing import Any

from loader._compat import Settings
from loader._engine.batcher import Batcher, Made
from loader._engine.output import TorchOutput
from recordio._workers import BlockCache, InlinePool, Pool, ProcessPool, ThreadPool

_BATCHES_HELD = 3  # By a caller, typically: one in use, one being dropped, one on its way to a GPU.
_ARRAYS_A_BATCH = 2


def _finished(output: TorchOutput | None, validity_mask: bool, made: Made) -> Made:
    batch = (made.batch, made.valid.copy()) if validity_mask else made.batch
    if output is not None:
        batch = output(batch)
    return made if batch is made.batch else made._replace(batch=batch)


class _FinishedHere(Pool):
    """Finishes the batches of processes in this one: on a thread, where that means a copy."""

    def __init__(
        self, processes: Pool, finish: Callable[[Made], Made], timeout: float | None, ahead: bool
    ) -> None:
        def receive(_: None) -> Made:
            return finish(processes.result(timeout))

        self._processes = processes
        self._receiver = ThreadPool(receive, 1) if ahead else InlinePool(receive)

    def submit(self, task: Any) -> None:
        self._processes.submit(task)
        self._receiver.submit(None)

    def result(self, timeout: float | None = None) -> Any:
        return self._receiver.result(timeout)

    def close(self) -> None:
        self._receiver.close()
        self._processes.close()


def _close_all(pools: dict[int, Pool]) -> None:
    while pools:
        pools.popitem()[1].close()


class Workers:
    """Lends a pool to each pass. Processes are kept between epochs; threads are cheap to start."""

    def __init__(self, batcher: Batcher, settings: Settings, output: TorchOutput | None) -> None:
        self.count = settings.num_workers
        self.timeout = settings.timeout
        self.depth = max(self.count * settings.prefetch, 1)  # Batches that may be in the making.
        self._batcher = batcher
        self._settings = settings
        self._output = output
        self._finish = functools.partial(_finished, output, settings.validity_mask)
        self._keeps = settings.keeps_workers and batcher.runs_in == "process"
        self._cache = BlockCache(_ARRAYS_A_BATCH * (self.depth + _BATCHES_HELD))
        self._idle: dict[int, Pool] = {}  # By process id: a forked child cannot use its parent's.
        weakref.finalize(self, _close_all, self._idle)

    def borrow(self) -> Pool:
        if self._output is not None:
            self._output.follow_current_device()
        if os.getpid() in self._idle:
            return self._idle.pop(os.getpid())
        setup = functools.partial(
            self._batcher.start_worker, self.count, self._settings.worker_setup
        )
        if self._batcher.runs_in == "process":
            processes = ProcessPool(
                self._batcher, self.count, setup, self._settings.context, wants_memory=True
            )
            ahead = self._output is not None and self._output.copies
            # A thread waits from when a task is given, so only the caller's own wait is timed.
            return _FinishedHere(processes, self._finish, None if ahead else self.timeout, ahead)
        batcher, finish, empty = self._batcher, self._finish, self._cache.empty

        def work(task: Any) -> Made:
            return finish(batcher(task, empty))

        return ThreadPool(work, self.count, setup) if self.count else InlinePool(work)

    def handed_over(self, made: Made) -> Any:
        if self._output is not None:
            self._output.hand_over(made.batch)
        return made.batch

    def give_back(self, pool: Pool) -> None:
        """Take back a pool that has no task in hand."""
        if not self._keeps or self._idle.setdefault(os.getpid(), pool) is not pool:
            pool.close()

    def close(self) -> None:
        _close_all(self._idle)
        self._cache.clear()
