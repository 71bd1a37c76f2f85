"""Which samples make each of a rank's batches, from any point of any epoch."""

from __future__ import annotations

import contextlib
import copy
import itertools
import sys
import warnings
import zlib
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loader._common import (
    Draws,
    StreamReader,
    WholeStreamDraws,
    as_batch,
    copied,
    digest,
    globals_digest,
)
from loader._order.epochs import EpochWatch
from loader._order.order import Order, Run, batch_count
from loader._order.share import Share, Taken, World
from recordio._common import Indices, derive_key, keys_at
from recordio._workers import ThreadPool

_TRACED_SAMPLES = 16


@dataclass(frozen=True)
class Cursor:
    """A point between two batches."""

    epoch: int = 0
    taken: Taken = ()
    # The rank, and a checksum of a user's sampler's indices, or stream's first samples, there.
    trace: tuple[int, int] | None = None

    def split(self, ranks: int) -> tuple[Taken, int]:
        """What other world sizes took, and how far each of `ranks` ranks has come since."""
        if self.taken and self.taken[-1][0] == ranks:
            return self.taken[:-1], self.taken[-1][1]
        return self.taken, 0


class Task(NamedTuple):
    """One batch to make: the dataset's `indices`, or else a stream's `samples`."""

    seed: int
    epoch: int
    positions: Indices
    valid: NDArray[np.bool_]
    indices: Any = None
    samples: list[Any] | None = None
    is_stand_in: bool = False  # It has no position of its own to draw by.

    def sample_draws(self) -> list[Draws]:
        key = derive_key("sample", self.seed, self.epoch)
        keys = [key] if self.is_stand_in else keys_at(key, self.positions).tolist()
        return [Draws(own, self.epoch) for own in keys]

    def batch_draws(self) -> Draws:
        key = derive_key("sample", self.seed, self.epoch)
        return Draws(derive_key("batch", key, self.positions[0]), self.epoch)

    def only(self, row: int) -> Task:
        fields = "positions", "valid", "indices" if self.samples is None else "samples"
        return self._replace(**{name: getattr(self, name)[row : row + 1] for name in fields})

    def name(self, row: int) -> str:
        if self.samples is not None:
            return f"sample {self.positions[row]} of the stream"
        return f"sample {self.indices[row]}"


Steps = Generator[tuple[Any, Cursor], None, None]  # Each task, and the point after it.


class Schedule(ABC):
    def __init__(self, source: Any, world: World) -> None:
        self.world = world
        self.watch = EpochWatch(source)

    @abstractmethod
    def steps(self, cursor: Cursor, seed: int, order_seed: int) -> Steps: ...

    @abstractmethod
    def length(self) -> int:
        """The batches in a whole epoch. Raises TypeError where that is unknown."""

    @abstractmethod
    def describe(self) -> str:
        """Differs between schedules whose cursors mean different things."""

    def after(self, epoch: int, steps: int) -> Cursor | None:
        """The point after an epoch's first steps, if it is known without taking them."""
        return None

    def stand_in(self, dataset: object) -> Schedule:
        """One with the same steps, which can be taken without changing this one's."""
        return self


@dataclass(frozen=True)
class Batching:
    size: int
    drop_last: bool

    def count(self, samples: int) -> int:
        return batch_count(samples, self.size, self.drop_last)


class OrderSchedule(Schedule):
    """For our samplers and streams. It starts anywhere at once, at any world size."""

    def __init__(
        self, source: Any, world: World, order: Order, batching: Batching, endless: bool = False
    ) -> None:
        super().__init__(source, world)
        self._order = order
        self._batching = batching
        self._endless = endless

    def _share(self, earlier: Taken) -> Share:
        return Share(self._order.size, earlier, self.world, bool(self._order.window))

    def length(self) -> int:
        return sys.maxsize if self._endless else self._batching.count(self._share(()).length)

    def describe(self) -> str:
        return self._order.describe()

    def after(self, epoch: int, steps: int) -> Cursor:
        length = self._share(()).length
        if self._endless and (count := self._batching.count(length)):
            epoch, steps = epoch + steps // count, steps % count
        return Cursor(epoch, ((self.world.size, min(steps * self._batching.size, length)),))

    def steps(self, cursor: Cursor, seed: int, order_seed: int) -> Steps:
        yield from self._epoch(cursor, seed, order_seed)
        if self._endless:
            if not self._batching.count(self._share(()).length):
                raise ValueError("Infinite cannot repeat a sampler that yields nothing")
            for epoch in itertools.count(cursor.epoch + 1):
                yield from self._epoch(Cursor(epoch), seed, order_seed)

    def _epoch(self, cursor: Cursor, seed: int, order_seed: int) -> Steps:
        earlier, done = cursor.split(self.world.size)
        share, size, epoch = self._share(earlier), self._batching.size, cursor.epoch
        stop = min(done + self._batching.count(max(share.length - done, 0)) * size, share.length)
        lookup = self._order.lookup(order_seed, epoch)
        for indices, positions, valid in self._order.batches(
            Run(lookup, share, range(done, stop), size)
        ):
            done += len(indices)
            after = Cursor(epoch, (*earlier, (self.world.size, done)))
            yield Task(seed, epoch, positions, valid, indices), after


class _IteratedSchedule(Schedule):
    """For a user's code, which can only be run from its start. Resuming replays it.

    With `splits`, every rank sees the same items and keeps its share. Otherwise the items are
    taken to be this rank's own already. Either way the cursor counts the items seen.
    """

    def __init__(self, source: Any, name: str, world: World, splits: bool) -> None:
        super().__init__(source, world)
        self._source = source
        self._name = name
        self._sharers = world.size if splits else 1
        self._view = 0 if splits else world.rank  # Ranks with the same view see the same items.
        self._was_started = False
        inner = source if isinstance(source, Iterator) else getattr(source, "sampler", None)
        self._is_iterator = isinstance(inner, Iterator)

    def describe(self) -> str:
        if self._sharers == self.world.size:
            return self._name
        return f"{self._name}, which splits itself among {self.world.size} ranks"

    def stand_in(self, dataset: object) -> Schedule:
        try:
            return copy.deepcopy(self, {} if dataset is self._source else {id(dataset): dataset})
        except Exception as error:
            raise TypeError(
                f"this {self._name} cannot be read twice, since it cannot be copied ({error}); "
                "look at the first batch of a pass instead"
            ) from error

    def _own(self, items: list[Any], seen: int, places: Indices | None = None) -> tuple[Any, ...]:
        """This rank's positions, validity and items, by default every nth of the step's."""
        ranks, rank = self.world
        if self._sharers == 1:
            positions = (seen + np.arange(len(items))) * ranks + rank
            return positions, np.ones(len(items), bool), items
        if places is None:
            places = np.arange(rank, -(-len(items) // ranks) * ranks, ranks)
        own = [items[at] if at < len(items) else copied(items[at % len(items)]) for at in places]
        return seen + places, places < len(items), own

    @contextlib.contextmanager
    def _first_read(self) -> Iterator[None]:
        """Notices a source that ranks may each see in another order."""
        before = self._sharers > 1 and globals_digest()
        yield
        if before and before != globals_digest():
            warnings.warn(
                f"{self._name} draws from a global random generator, so ranks lose and repeat "
                "samples unless they all have it in one state. Use a built-in sampler, or draw "
                "from a seed and the epoch given to a set_epoch method.",
                stacklevel=2,
            )

    def _start(self, has_items: bool) -> None:
        if self._was_started and not has_items and self._is_iterator:
            raise ValueError(
                f"this {self._name} was used up by an earlier pass. For several epochs, give the "
                "loader an object whose __iter__ starts again."
            )
        self._was_started = True

    def _replay_error(self, cursor: Cursor) -> ValueError:
        return ValueError(
            f"cannot resume: {self._name} did not yield the same {_seen_at(cursor)} items as "
            "before. Make its order depend only on a seed and on the epoch given to its set_epoch "
            "method, or use one of the loader's own."
        )


def _seen_at(cursor: Cursor) -> int:
    return sum(taken for _, taken in cursor.taken)


def _traced(checksum: int, indices: list[Any]) -> int:
    return zlib.crc32("".join(map("{} ".format, indices)).encode(errors="replace"), checksum)


class SamplerSchedule(_IteratedSchedule):
    """For a user's sampler. Split among ranks, its batches are dealt out in turn."""

    def __init__(self, source: Any, name: str, world: World, splits: bool, drop_last: bool) -> None:
        super().__init__(source, name, world, splits)
        self._drop_last = drop_last

    def length(self) -> int:
        return batch_count(len(self._source), self._sharers, self._drop_last)

    def steps(self, cursor: Cursor, seed: int, order_seed: int) -> Steps:
        self.watch.tell(cursor.epoch)
        batches = self._batches()
        with self._first_read():
            first = list(itertools.islice(batches, 1))
        self._start(bool(first))
        batches = itertools.chain(first, batches)
        seen = checksum = 0
        while seen < _seen_at(cursor) and (batch := next(batches, None)):
            seen, checksum = seen + len(batch), _traced(checksum, batch)
        is_comparable = cursor.trace is not None and cursor.trace[0] == self._view
        if seen != _seen_at(cursor) or (is_comparable and cursor.trace != (self._view, checksum)):
            raise self._replay_error(cursor)
        while dealt := list(itertools.islice(batches, self._sharers)):
            items, places = list(itertools.chain(*dealt)), None
            if len(dealt) == self._sharers > 1:
                before = sum(map(len, dealt[: self.world.rank]))
                places = before + np.arange(len(dealt[self.world.rank]))
            elif len(dealt) < self._sharers and self._drop_last:
                return
            task = Task(seed, cursor.epoch, *self._own(items, seen, places))
            seen, checksum = seen + len(items), _traced(checksum, items)
            yield task, Cursor(cursor.epoch, ((1, seen),), (self._view, checksum))

    def _batches(self) -> Iterator[list[Any]]:
        for item in self._source:
            self.watch.settle()
            if batch := as_batch(item):
                yield batch
        self.watch.settle()


class StreamSchedule(_IteratedSchedule):
    """For a user's stream, which this process reads once, however many workers transform it."""

    def __init__(self, source: Any, world: World, splits: bool, batching: Batching) -> None:
        super().__init__(source, type(source).__name__, world, splits)
        self._batching = batching

    def length(self) -> int:
        size = self._batching.size * self._sharers
        return batch_count(len(self._source), size, self._batching.drop_last)

    def steps(self, cursor: Cursor, seed: int, order_seed: int) -> Steps:
        self.watch.tell(cursor.epoch)
        kind = WholeStreamDraws if self._sharers > 1 else Draws
        draws = kind(derive_key("stream", seed, cursor.epoch, self._view), cursor.epoch)
        reader, seen = StreamReader(self._source, draws), _seen_at(cursor)
        count, checksum = self._batching.size * self._sharers, 0
        with self._first_read():
            items = reader.take(min(seen, _TRACED_SAMPLES) or count)
        self._start(bool(items))
        if seen:
            checksum = _traced(0, list(map(digest, items)))
            if len(items) + sum(len(reader.take(1)) for _ in range(seen - len(items))) < seen:
                raise self._replay_error(cursor)
            self._compare(cursor, checksum)
            items = reader.take(count)
        while items:
            self.watch.settle()
            if len(items) < count and self._batching.drop_last:
                break
            positions, valid, samples = self._own(items, seen)
            if seen < _TRACED_SAMPLES:
                checksum = _traced(checksum, list(map(digest, items[: _TRACED_SAMPLES - seen])))
            seen += len(items)
            task = Task(seed, cursor.epoch, positions, valid, samples=samples)
            yield task, Cursor(cursor.epoch, ((1, seen),), (self._view, checksum))
            items = reader.take(count)
        self.watch.settle()

    def _compare(self, cursor: Cursor, checksum: int) -> None:
        # No error: a stream that adds unseeded noise in a fixed order looks the same, and is sound.
        if cursor.trace and cursor.trace[0] == self._view and cursor.trace[1] != checksum:
            warnings.warn(
                f"{self._name} began this epoch with other samples than before the state was "
                "saved. If its order has changed, the resumed epoch loses and repeats samples. "
                "Draw from loader.rng(), and pass set_epoch on to any stream that it wraps.",
                stacklevel=2,
            )


def within_timeout(steps: Steps, timeout: float) -> Steps:
    """Takes each step on a thread, since a stalled read can be left behind but not stopped."""
    with contextlib.closing(ThreadPool(lambda _: next(steps, None), 1)) as reader:
        reader.submit(None)
        while step := reader.result(timeout):
            yield step
            reader.submit(None)


class WorkerTurn(NamedTuple):
    """Asks a worker for the next batch of its own copy of a stream."""

    seed: int
    epoch: int
    turn: int  # How many times this worker has been asked in the epoch.
    worker: int
    batching: Batching


class ParallelStreamSchedule(Schedule):
    """For a stream that splits itself among workers. It runs until they all report their end."""

    def __init__(self, source: Any, world: World, batching: Batching, workers: int) -> None:
        super().__init__(source, world)
        self._source = source
        self._batching = batching
        self._workers = workers

    def length(self) -> int:
        return self._batching.count(len(self._source))

    def describe(self) -> str:
        return (
            f"{type(self._source).__name__} in batches of {self._batching.size}, which splits "
            f"itself among {self._workers} workers on {self.world.size} ranks"
        )

    def steps(self, cursor: Cursor, seed: int, order_seed: int) -> Steps:
        for step in itertools.count(_seen_at(cursor)):
            turn = WorkerTurn(seed, cursor.epoch, *divmod(step, self._workers), self._batching)
            yield turn, Cursor(cursor.epoch, ((1, step + 1),))
