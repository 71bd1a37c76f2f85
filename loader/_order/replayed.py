"""Schedules for a user's sampler or stream. It runs only from its start, so resuming replays it."""

from __future__ import annotations

import copy
import itertools
import warnings
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from loader._common import (
    Draws,
    Key,
    Sample,
    StreamReader,
    WholeStreamDraws,
    as_batch,
    copied,
    digest,
    get_worker_info,
    globals_digest,
    seed_globals,
)
from loader._order.bookmark import Cursor
from loader._order.epochs import set_epoch_within
from loader._order.schedule import Schedule, Task, Tasks, batch_count
from recordio._common import Indices, derive_key

_TRACED_SAMPLES = 16


@dataclass
class _Replayed(Schedule):
    """With `splits`, every rank sees the same items and keeps its share.

    Otherwise the items are this rank's own already. Either way the cursor counts the items seen.
    """

    name: str
    splits: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        self._sharers = self.world.size if self.splits else 1
        self._view = 0 if self.splits else self.world.rank  # Ranks with one view see the same.
        self._was_started = False

    def length(self) -> int:
        return batch_count(len(self.source), self.batch_size * self._sharers, self.drop_last)

    def describe(self) -> str:
        if self._sharers == self.world.size:
            return self.name
        return f"{self.name}, which splits itself among {self.world.size} ranks"

    def stand_in(self, dataset: object) -> Schedule:
        try:
            return copy.deepcopy(self, {} if dataset is self.source else {id(dataset): dataset})
        except Exception as error:
            raise TypeError(
                f"this {self.name} cannot be read twice, since it cannot be copied ({error}); "
                "look at the first batch of a pass instead"
            ) from error

    def _own(
        self, items: list[Sample], seen: int, places: Indices | None = None
    ) -> tuple[Indices, NDArray[np.bool_], list[Sample]]:
        """This rank's positions, validity and items, by default every nth of the step's."""
        ranks, rank = self.world
        if self._sharers == 1:
            positions = (seen + np.arange(len(items))) * ranks + rank
            return positions, np.ones(len(items), bool), items
        if places is None:
            places = np.arange(rank, -(-len(items) // ranks) * ranks, ranks)
        own = [items[at] if at < len(items) else copied(items[at % len(items)]) for at in places]
        return seen + places, places < len(items), own

    def _first(self, take: Callable[[], list[Sample]]) -> list[Sample]:
        """Notices a source that is used up, or that ranks may each see in another order."""
        before = self._sharers > 1 and globals_digest()
        first = take()
        if before and before != globals_digest():
            warnings.warn(
                f"{self.name} draws from a global random generator, so ranks lose and repeat "
                "samples unless they all have it in one state. Use a built-in sampler, or draw "
                "from a seed and the epoch given to a set_epoch method.",
                stacklevel=2,
            )
        outer = self.source, getattr(self.source, "sampler", None)
        if self._was_started and not first and any(isinstance(it, Iterator) for it in outer):
            raise ValueError(
                f"this {self.name} was used up by an earlier pass. For several epochs, give the "
                "loader an object whose __iter__ starts again."
            )
        self._was_started = True
        return first

    def _differs(self, cursor: Cursor, checksum: int) -> bool:
        trace = cursor.trace
        return trace is not None and trace[0] == self._view and trace[1] != checksum

    def _replay_error(self, cursor: Cursor) -> ValueError:
        return ValueError(
            f"cannot resume: {self.name} did not yield the same {_seen_at(cursor)} items as "
            "before. Make its order depend only on a seed and on the epoch given to its set_epoch "
            "method, or use one of the loader's own."
        )


def _seen_at(cursor: Cursor) -> int:
    return sum(taken for _, taken in cursor.taken)


def _traced(checksum: int, indices: Iterable[object]) -> int:
    return zlib.crc32("".join(map("{} ".format, indices)).encode(errors="replace"), checksum)


class SamplerSchedule(_Replayed):
    """For a user's sampler. Its items are whole batches, which are dealt to the ranks in turn."""

    def tasks(self, cursor: Cursor, seed: int, order_seed: int) -> Tasks:
        self.watch.tell(cursor.epoch)
        rest = self._batches()
        batches = itertools.chain(self._first(lambda: list(itertools.islice(rest, 1))), rest)
        seen = checksum = 0
        while seen < _seen_at(cursor) and (batch := next(batches, None)):
            seen, checksum = seen + len(batch), _traced(checksum, batch)
        if seen != _seen_at(cursor) or self._differs(cursor, checksum):
            raise self._replay_error(cursor)
        while dealt := list(itertools.islice(batches, self._sharers)):
            items, places = list(itertools.chain(*dealt)), None
            if len(dealt) == self._sharers > 1:
                before = sum(map(len, dealt[: self.world.rank]))
                places = before + np.arange(len(dealt[self.world.rank]))
            elif len(dealt) < self._sharers and self.drop_last:
                return
            own = self._own(items, seen, places)
            seen, checksum = seen + len(items), _traced(checksum, items)
            yield Task(seed, Cursor(cursor.epoch, ((1, seen),), (self._view, checksum)), *own)

    def _batches(self) -> Iterator[list[Key]]:
        for item in self.source:
            self.watch.settle()
            if batch := as_batch(item):
                yield batch
        self.watch.settle()


class StreamSchedule(_Replayed):
    """For a user's stream, which this process reads once, however many workers transform it."""

    def tasks(self, cursor: Cursor, seed: int, order_seed: int) -> Tasks:
        self.watch.tell(cursor.epoch)
        kind = WholeStreamDraws if self._sharers > 1 else Draws
        draws = kind(derive_key("stream", seed, cursor.epoch, self._view), cursor.epoch)
        reader, seen = StreamReader(self.source, draws), _seen_at(cursor)
        count, checksum = self.batch_size * self._sharers, 0
        items = self._first(lambda: reader.take(min(seen, _TRACED_SAMPLES) or count))
        if seen:
            checksum = _traced(0, map(digest, items))
            if len(items) + sum(len(reader.take(1)) for _ in range(seen - len(items))) < seen:
                raise self._replay_error(cursor)
            # No error: a stream that adds unseeded noise in a fixed order looks the same.
            if self._differs(cursor, checksum):
                warnings.warn(
                    f"{self.name} began this epoch with other samples than before the state was "
                    "saved. If its order has changed, the resumed epoch loses and repeats samples. "
                    "Draw from loader.rng(), and pass set_epoch on to any stream that it wraps.",
                    stacklevel=2,
                )
            items = reader.take(count)
        while len(items) >= (count if self.drop_last else 1):
            self.watch.settle()
            positions, valid, samples = self._own(items, seen)
            if seen < _TRACED_SAMPLES:
                checksum = _traced(checksum, map(digest, items[: _TRACED_SAMPLES - seen]))
            seen += len(items)
            after = Cursor(cursor.epoch, ((1, seen),), (self._view, checksum))
            yield Task(seed, after, positions, valid, samples=samples)
            items = reader.take(count)
        self.watch.settle()


@dataclass
class ParallelStreamSchedule(Schedule):
    """For a stream that splits itself among workers. It runs until they all report their end."""

    workers: int
    _reading: tuple[int, int, StreamReader] | None = None  # A worker's epoch, turn and reader.

    def length(self) -> int:
        return batch_count(len(self.source), self.batch_size, self.drop_last)

    def describe(self) -> str:
        return (
            f"{type(self.source).__name__} in batches of {self.batch_size}, which splits "
            f"itself among {self.workers} workers on {self.world.size} ranks"
        )

    def tasks(self, cursor: Cursor, seed: int, order_seed: int) -> Tasks:
        for step in itertools.count(_seen_at(cursor)):
            after = Cursor(cursor.epoch, ((1, step + 1),))
            yield Task(seed, after, np.arange(0), np.ones(0, bool), worker=step % self.workers)

    def filled(self, task: Task) -> Task:
        """In a worker: the task with the next samples of that worker's own copy of the stream."""
        turn, number = divmod(_seen_at(task.after) - 1, self.workers)
        worker, epoch = self.world.rank * self.workers + number, task.epoch
        key = derive_key("stream", task.seed, epoch, worker)
        if self._reading is None or self._reading[:2] != (epoch, turn):
            set_epoch_within(self.source, epoch)
            self._reading = epoch, 0, StreamReader(self.source, Draws(key, epoch))
        _, done, reader = self._reading
        for each in range(done, turn + 1):
            seed_globals(derive_key(key, each))
            samples = reader.take(self.batch_size)
        self._reading = epoch, turn + 1, reader
        if samples and self.workers > 1 and (info := get_worker_info()) and not info._was_asked:
            raise RuntimeError(
                f"{type(self.source).__name__} never asked get_worker_info() for the worker's id, "
                "so every worker would give all of it. Split it by worker, or drop parallel_stream."
            )
        if self.drop_last and len(samples) < self.batch_size:
            samples = []
        places = turn * self.batch_size + np.arange(len(samples))
        positions = places * self.world.size * self.workers + worker
        return Task(task.seed, task.after, positions, np.ones(len(samples), bool), samples=samples)
