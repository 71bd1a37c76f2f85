"""What a worker does with a task: seeds the generators, and runs the stages."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loader._common import (
    Batch,
    Source,
    WorkerInfo,
    become_worker,
    copied,
    get_worker_info,
    globals_restored,
    scope,
    seed_globals,
)
from loader._compat import Settings
from loader._engine.skipping import UNSKIPPABLE, stand_in, survivors
from loader._engine.stages import Job, Stages
from loader._order import OldEpoch, ParallelStreamSchedule, Schedule, StreamSchedule, Task
from recordio._common import derive_key
from recordio._workers import Empty


class Made(NamedTuple):
    batch: Batch
    valid: NDArray[np.bool_]  # Empty where there is no batch.
    skipped: list[str]
    seconds: dict[str, float]
    stream_ended: bool = False


class Batcher:
    def __init__(self, settings: Settings, source: Source, schedule: Schedule) -> None:
        self._stages = Stages(source, settings, isinstance(schedule, StreamSchedule))
        self._stream = schedule if isinstance(schedule, ParallelStreamSchedule) else None
        self._world, self._skips = schedule.world, settings.skips
        self._gives_mask = settings.validity_mask
        self.worker_type = settings.worker_type_for(self._stages.is_all_ours, bool(self._stream))
        self.runs_in = self.worker_type if settings.num_workers else "caller"
        # Threads share the global generators, so those cannot be seeded for them.
        self._seeds_globals = not self._stages.is_all_ours and self.runs_in != "thread"

    def __call__(self, task: Task, empty: Empty) -> Made:
        if self.runs_in != "caller":
            self._seed_worker(task.seed, task.epoch)
        if self._stream and not (task := self._stream.filled(task)).samples:
            return Made(None, task.valid, [], {}, stream_ended=True)
        previous, restores = scope.draws, self._seeds_globals and self.runs_in == "caller"
        try:
            with globals_restored() if restores else contextlib.nullcontext():
                made = self._make(task, empty)
        finally:
            scope.draws = previous
        return made._replace(batch=(made.batch, made.valid.copy())) if self._gives_mask else made

    def _make(self, task: Task, empty: Empty) -> Made:
        # A transform may change a stream's samples in place, and a second try needs them whole.
        copies = self._skips and task.samples is not None and not self._stages.is_all_ours
        job = Job(task._replace(samples=copied(task.samples)) if copies else task, empty)
        if self._seeds_globals:
            seed_globals(job.draws.key)
        try:
            return Made(self._stages.make(job), task.valid, [], job.seconds)
        except Exception as error:
            if not self._skips or isinstance(error, UNSKIPPABLE):
                raise
        job.task, job.draws = task, task.batch_draws()
        samples, valid, skipped = survivors(self._stages, job, task)
        if not samples and self._world.size > 1:
            samples, valid = [stand_in(self._stages, job)], [False]
        batch = self._stages.finish(job, samples) if samples else None
        return Made(batch, np.array(valid, bool), skipped, job.seconds)

    def start_worker(self, count: int, setup: Callable[[int], None] | None, number: int) -> None:
        info = WorkerInfo(number, count, 0, self._stages.source)
        info._setup = setup
        become_worker(info, self.runs_in == "process")

    def _seed_worker(self, seed: int, epoch: int) -> None:
        """A worker learns its epoch from its tasks, so the user's setup waits for the first."""
        info = get_worker_info()
        assert info is not None
        later = (epoch,) if epoch and not isinstance(epoch, OldEpoch) else ()
        if info._seeded_by == (seed, later):
            return
        rank, number, info._seeded_by = self._world.rank, info._number, (seed, later)

        def worker_seed(*epoch: int) -> int:
            # As in torch, workers share seed - id: streams shuffle by it before they split.
            shared = derive_key("worker", seed, rank, 0, *epoch) >> 32
            return min(shared, 2**32 - info.num_workers) + number

        info._first_seed, info._seed = worker_seed(), worker_seed(*later)
        setup, info._setup = info._setup, None
        if setup is not None:
            if self.runs_in == "process":
                seed_globals(derive_key("worker", seed, rank, number, *later))
            setup(number)
