"""A loader's workers: which kind they are, and how long they live."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from loader._compat import Settings
from loader._engine.batcher import Batcher, Made
from loader._engine.output import TorchOutput
from loader._order import Task
from loader._pipeline import settings_of
from recordio._workers import BlockCache, InlinePool, Pool, ProcessPool, ThreadPool

Given = TypeVar("Given")

_BATCHES_HELD = 3  # By a caller, typically: one in use, one being dropped, one on its way to a GPU.
_ARRAYS_A_BATCH = 2


def threads(
    work: Callable[[Given], object], count: int, setup: Callable[[int], None] | None = None
) -> Pool:
    """With a count of 0, the caller does the work."""
    return ThreadPool(work, count, setup) if count else InlinePool(work)


def memory_for(depth: int) -> BlockCache:
    """For the batches of a caller who keeps `depth` of them in the making."""
    return BlockCache(_ARRAYS_A_BATCH * (depth + _BATCHES_HELD))


def _converted(output: TorchOutput, made: Made) -> Made:
    return made._replace(batch=output(made.batch))


class _ConvertedHere(Pool):
    """Makes tensors of the batches of processes in this one: on a thread, where that is a copy."""

    def __init__(self, processes: Pool, output: TorchOutput, timeout: float | None) -> None:
        # A thread waits from when a task is given, so only the caller's own wait is timed.
        count, timeout = (1, None) if output.copies else (0, timeout)
        self._processes = processes
        self._receiver = threads(lambda _: _converted(output, processes.result(timeout)), count)

    def submit(self, task: Task) -> None:
        self._processes.submit(task)
        self._receiver.submit(None)

    def result(self, timeout: float | None = None) -> object:
        return self._receiver.result(timeout)

    def close(self) -> None:
        self._receiver.close()
        self._processes.close()


def _close_all(pools: dict[int, Pool]) -> None:
    while pools:
        pools.popitem()[1].close()


class Workers:
    """Lends a pool to each pass. Processes are kept between epochs; threads are cheap to start."""

    def __init__(self, settings: Settings, batcher: Batcher) -> None:
        self.settings, self.batcher = settings, batcher
        self.depth = max(settings.num_workers * settings.prefetch, 1)  # Batches in the making.
        self.output = TorchOutput(settings) if settings.is_torch else None
        self._memory = memory_for(self.depth)
        self._idle: dict[int, Pool] = {}  # By process id: a forked child cannot use its parent's.
        self._started_with: object = None  # Kept processes have copies of the transforms.
        weakref.finalize(self, _close_all, self._idle)

    def borrow(self) -> Pool:
        settings, batcher, output = self.settings, self.batcher, self.output
        if output:
            output.follow_current_device()
        if batcher.runs_in == "process":
            self._close_outdated()
        if os.getpid() in self._idle:
            return self._idle.pop(os.getpid())
        count = settings.num_workers
        setup = partial(batcher.start_worker, count, settings.worker_setup)
        if batcher.runs_in == "process":
            processes = ProcessPool(batcher, count, setup, settings.context, wants_memory=True)
            return _ConvertedHere(processes, output, settings.timeout) if output else processes
        work = partial(batcher, empty=self._memory.empty)
        return threads(
            (lambda task: _converted(output, work(task))) if output else work, count, setup
        )

    def _close_outdated(self) -> None:
        stages = self.settings.dataset, self.settings.transform, self.settings.batch_transform
        if (now := list(map(settings_of, stages))) != self._started_with:
            self._started_with = now
            _close_all(self._idle)

    def give_back(self, pool: Pool) -> None:
        """Take back a pool that has no task in hand."""
        keeps = self.settings.keeps_workers and self.batcher.runs_in == "process"
        if not keeps or self._idle.setdefault(os.getpid(), pool) is not pool:
            pool.close()

    def close(self) -> None:
        _close_all(self._idle)
        self._memory.clear()
