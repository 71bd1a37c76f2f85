"""What a worker does with a task: seeds the generators, and runs the stages."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loader._common import (
    Draws,
    StreamReader,
    WorkerInfo,
    become_worker,
    copied,
    get_worker_info,
    globals_restored,
    scope,
    seed_globals,
)
from loader._engine.skipping import is_skippable, stand_in, survivors
from loader._engine.stages import Job, Stages
from loader._order import OldEpoch, Task, WorkerTurn, World, set_epoch_within
from recordio._common import derive_key
from recordio._workers import Empty


class Made(NamedTuple):
    batch: Any
    valid: NDArray[np.bool_]  # Empty where there is no batch.
    skipped: list[str]
    seconds: dict[str, float]
    stream_ended: bool = False


class Batcher:
    """`runs_in` is "caller", "thread" or "process"."""

    def __init__(self, stages: Stages, world: World, skips: bool, runs_in: str) -> None:
        self.runs_in = runs_in
        self._stages = stages
        self._world = world
        self._skips = skips
        # Threads share the global generators, so those cannot be seeded for them.
        self._seeds_globals = not stages.is_all_ours and runs_in != "thread"
        self._stream: tuple[int, int, StreamReader] | None = None  # Its epoch, turn and reader.

    def __call__(self, task: Task | WorkerTurn, empty: Empty) -> Made:
        if self.runs_in != "caller":
            self._seed_worker(task.seed, task.epoch)
        if isinstance(task, WorkerTurn):
            task = self._read_turn(task)
            if not task.samples:
                return Made(None, task.valid, [], {}, stream_ended=True)
        previous, restores = scope.draws, self._seeds_globals and self.runs_in == "caller"
        try:
            with globals_restored() if restores else contextlib.nullcontext():
                return self._make(task, empty)
        finally:
            scope.draws = previous

    def _make(self, task: Task, empty: Empty) -> Made:
        # A transform may change a stream's samples in place, and a second try needs them whole.
        copies = self._skips and task.samples is not None and not self._stages.is_all_ours
        job = Job(task._replace(samples=copied(task.samples)) if copies else task, empty)
        if self._seeds_globals:
            seed_globals(job.draws.key)
        try:
            return Made(self._stages.make(job), task.valid, [], job.seconds)
        except Exception as error:
            if not (self._skips and is_skippable(error)):
                raise
        job.task, job.draws = task, task.batch_draws()
        samples, valid, skipped = survivors(self._stages, job)
        if not samples and self._world.size > 1:
            samples, valid = [stand_in(self._stages, job)], [False]
        batch = self._stages.finish(job, samples) if samples else None
        return Made(batch, np.array(valid, bool), skipped, job.seconds)

    def _read_turn(self, turn: WorkerTurn) -> Task:
        source = self._stages.source
        info = get_worker_info() or WorkerInfo(0, 1, turn.seed, source)
        worker = self._world.rank * info.num_workers + turn.worker
        key = derive_key("stream", turn.seed, turn.epoch, worker)
        if self._stream is None or self._stream[:2] != (turn.epoch, turn.turn):
            set_epoch_within(source, turn.epoch)
            self._stream = turn.epoch, 0, StreamReader(source, Draws(key, turn.epoch))
        _, done, reader = self._stream
        for number in range(done, turn.turn + 1):
            seed_globals(derive_key(key, number))
            samples = reader.take(turn.batching.size)
        self._stream = turn.epoch, turn.turn + 1, reader
        if samples and info.num_workers > 1 and not info._was_asked:
            raise RuntimeError(
                f"{type(source).__name__} never asked get_worker_info() for the worker's id, "
                "so every worker would give all of it. Split it by worker, or drop parallel_stream."
            )
        if turn.batching.drop_last and len(samples) < turn.batching.size:
            samples = []
        places = turn.turn * turn.batching.size + np.arange(len(samples))
        positions = places * self._world.size * info.num_workers + worker
        return Task(turn.seed, turn.epoch, positions, np.ones(len(samples), bool), samples=samples)

    def start_worker(self, count: int, setup: Callable[[int], None] | None, number: int) -> None:
        info = WorkerInfo(number, count, 0, self._stages.source)
        info._setup = setup
        become_worker(info, self.runs_in == "process")

    def _seed_worker(self, seed: int, epoch: int) -> None:
        """A worker learns its epoch from its tasks, so the user's setup waits for the first."""
        info: Any = get_worker_info()
        rank, number = self._world.rank, info._number

        def worker_seed(*epoch: int) -> int:
            # As in torch, workers share seed - id: streams shuffle by it before they split.
            shared = derive_key("worker", seed, rank, 0, *epoch) >> 32
            return int(min(shared, 2**32 - info.num_workers) + number)

        later = (epoch,) if epoch and not isinstance(epoch, OldEpoch) else ()
        info._first_seed, info._seed = worker_seed(), worker_seed(*later)
        setup, info._setup = info._setup, None
        if setup is not None:
            if self.runs_in == "process":
                seed_globals(derive_key("worker", seed, rank, number, *later))
            setup(number)
