"""Makes one batch: read, transform, collate. This is all that a worker does."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from time import perf_counter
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
    runs_only_our_code,
    scope,
    seed_globals,
)
from loader._order import OldEpoch, Task, WorkerTurn, World, set_epoch_within
from loader._pipeline import Pipeline, acts_on_batches, as_callable, with_masks_marked, with_order
from loader._pixels import clock, rendered
from loader._sources import fetch, fetch_columns, spatial_order
from loader.collator import Collator
from recordio import RecordError, StorageError
from recordio._common import derive_key, keys_at

STAGES = ("read", "decode", "transform", "collate")

_STAND_IN_TRIES = 100


class Made(NamedTuple):
    batch: Any
    valid: NDArray[np.bool_]  # Empty where there is no batch.
    skipped: list[str]
    seconds: list[float]  # For each of STAGES.
    stream_ended: bool = False


class _Stopwatch:
    """Gives each stage its time, less that of the plans which it happened to render."""

    def __init__(self) -> None:
        self.seconds = [0.0] * len(STAGES)
        self._last = perf_counter(), clock.decode, clock.render

    def lap(self, stage: str) -> None:
        now = perf_counter(), clock.decode, clock.render
        total, decode, render = (new - old for new, old in zip(now, self._last, strict=True))
        self._last = now
        self.seconds[STAGES.index(stage)] += total - decode - render
        self.seconds[STAGES.index("decode")] += decode
        self.seconds[STAGES.index("transform")] += render


class Batcher:
    """Without `reads_source`, each task brings its samples."""

    def __init__(
        self,
        source: Any,
        transform: Any,
        collator: Any,
        world: World,
        skips: bool,
        reads_source: bool,
    ) -> None:
        self._source: Any = source if reads_source else None
        self._transform = with_order(transform, spatial_order(source))
        self._collator = collator
        self._collate = as_callable(collator)
        self._world = world
        self._skips = skips
        self._stream: tuple[int, int, StreamReader] | None = None  # Its epoch, turn and reader.
        self.is_all_ours = all(map(runs_only_our_code, (self._source, transform, collator)))
        self.runs_in = "caller"  # Or "thread" or "process".

    def __call__(self, task: Task | WorkerTurn) -> Made:
        # Threads share the global generators, so those cannot be seeded for them.
        seeds = not self.is_all_ours and self.runs_in != "thread"
        restores = seeds and self.runs_in == "caller"
        if self.runs_in != "caller":
            self._seed_worker(task.seed, task.epoch)
        previous, watch = scope.draws, _Stopwatch()
        try:
            with globals_restored() if restores else contextlib.nullcontext():
                if isinstance(task, WorkerTurn):
                    task = self._read_turn(task)
                    if not task.samples:
                        return Made(None, task.valid, [], watch.seconds, stream_ended=True)
                epoch_key = derive_key("sample", task.seed, task.epoch)
                batch_key = derive_key("batch", epoch_key, task.positions[0])
                if seeds:
                    seed_globals(batch_key)
                return self._make(task, epoch_key, Draws(batch_key, task.epoch), watch)
        finally:
            scope.draws = previous

    def _make(self, task: Task, epoch_key: int, batch_draws: Draws, watch: _Stopwatch) -> Made:
        attempt = task
        if self._skips and task.samples is not None and not self.is_all_ours:
            # A transform may change them in place, and a second try must start from the same.
            attempt = task._replace(samples=copied(task.samples))
        try:
            batch = self._whole(attempt, epoch_key, batch_draws, watch)
        except Exception as error:
            if not self._is_skippable(error):
                raise
        else:
            return Made(batch, task.valid, [], watch.seconds)
        samples, valid, skipped = self._survivors(task, epoch_key)
        watch.lap("read")
        batch = (
            self._finish(samples, Draws(batch_draws.key, task.epoch), watch) if samples else None
        )
        return Made(batch, np.array(valid, bool), skipped, watch.seconds)

    def _is_skippable(self, error: Exception) -> bool:
        # These say nothing about the sample, so skipping them would not repeat.
        return self._skips and not isinstance(error, StorageError | MemoryError)

    def _whole(self, task: Task, epoch_key: int, batch_draws: Draws, watch: _Stopwatch) -> Any:
        scope.draws = batch_draws
        is_plain = type(self._collator) is Collator and self._collator._only_stacks
        if is_plain and self._transform is None and task.samples is None:
            columns = fetch_columns(self._source, task.indices)
            if columns is not None:
                watch.lap("read")
                return columns
        draws = [Draws(key, task.epoch) for key in keys_at(epoch_key, task.positions).tolist()]
        try:
            samples = task.samples or fetch(self._source, task.indices, draws)
            watch.lap("read")
            samples = self._transformed(samples, draws)
        except Exception as error:
            if scope.draws in draws and not isinstance(error, RecordError):
                note = f"while loading {_name(task, draws.index(scope.draws))}"
                vars(error).setdefault("__notes__", []).append(note)
            raise
        return self._finish(samples, batch_draws, watch)

    def _transformed(self, samples: list[Any], draws: Sequence[Draws]) -> list[Any]:
        if self._transform is None or acts_on_batches(self._transform):
            return with_masks_marked(self._transform, samples)
        # Made for each batch, so that changes to a Compose between epochs take effect.
        pipeline, results = Pipeline([self._transform]), []
        for sample, scope.draws in zip(samples, draws, strict=True):
            results.append(pipeline(sample))
        return results

    def _finish(self, samples: list[Any], batch_draws: Draws, watch: _Stopwatch) -> Any:
        scope.draws = batch_draws
        if acts_on_batches(self._transform):
            samples = list(self._transform.apply_batch([rendered(sample) for sample in samples]))
        if type(self._collator) is not Collator:
            samples = [rendered(sample) for sample in samples]
        watch.lap("transform")
        batch = self._collate(samples)
        watch.lap("collate")
        return batch

    def _survivors(self, task: Task, epoch_key: int) -> tuple[list[Any], list[bool], list[str]]:
        """Load each sample alone, to find the ones that fail."""
        samples, valid, skipped = [], [], []
        for row, key in enumerate(keys_at(epoch_key, task.positions).tolist()):
            try:
                samples.append(self._alone(task, row, Draws(key, task.epoch)))
                valid.append(bool(task.valid[row]))
            except Exception as error:
                if not self._is_skippable(error):
                    raise
                if task.valid[row]:
                    skipped.append(f"{_name(task, row)}: {type(error).__name__}: {error}")
        if not samples and self._world.size > 1:
            samples, valid = [self._stand_in(task, epoch_key)], [False]
        return samples, valid, skipped

    def _alone(self, task: Task, row: int, draws: Draws) -> Any:
        if task.samples is not None:
            samples = task.samples[row : row + 1]
        else:
            samples = fetch(self._source, task.indices[row : row + 1], [draws])
        return rendered(self._transformed(samples, [draws])[0])

    def _stand_in(self, task: Task, key: int) -> Any:
        """A sound sample for a batch that has none, since other ranks will take this step."""
        if task.samples is None and isinstance(task.indices[0], int | np.integer):
            others = (task.indices[0] + np.arange(1, _STAND_IN_TRIES + 1)) % len(self._source)
            for row in range(len(others)):
                try:
                    return self._alone(task._replace(indices=others), row, Draws(key, task.epoch))
                except Exception as error:
                    if not self._is_skippable(error):
                        raise
        raise RecordError(
            f"every sample failed in the batch of {_name(task, 0)}, and none can stand in for "
            'them to keep the ranks in step. Run with on_error="raise" to see why.'
        )

    def _read_turn(self, turn: WorkerTurn) -> Task:
        info = get_worker_info() or WorkerInfo(0, 1, turn.seed, self._source)
        worker = self._world.rank * info.num_workers + turn.worker
        key = derive_key("stream", turn.seed, turn.epoch, worker)
        if self._stream is None or self._stream[:2] != (turn.epoch, turn.turn):
            set_epoch_within(self._source, turn.epoch)
            self._stream = turn.epoch, 0, StreamReader(self._source, Draws(key, turn.epoch))
        _, done, reader = self._stream
        for number in range(done, turn.turn + 1):
            seed_globals(derive_key(key, number))
            samples = reader.take(turn.batching.size)
        self._stream = turn.epoch, turn.turn + 1, reader
        if samples and info.num_workers > 1 and not info._was_asked:
            raise RuntimeError(
                f"{type(self._source).__name__} never asked get_worker_info() for the worker's id, "
                "so every worker would give all of it. Split it by worker, or drop parallel_stream."
            )
        if turn.batching.drop_last and len(samples) < turn.batching.size:
            samples = []
        places = turn.turn * turn.batching.size + np.arange(len(samples))
        positions = places * self._world.size * info.num_workers + worker
        return Task(turn.seed, turn.epoch, positions, np.ones(len(samples), bool), samples=samples)

    def start_worker(self, count: int, user_setup: Any, number: int) -> None:
        info = WorkerInfo(number, count, 0, self._source)
        info._setup = user_setup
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


def _name(task: Task, row: int) -> str:
    if task.samples is not None:
        return f"sample {task.positions[row]} of the stream"
    return f"sample {task.indices[row]}"
