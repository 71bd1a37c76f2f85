"""Which samples make each of a rank's batches, from any point of any epoch."""

from __future__ import annotations

import contextlib
import itertools
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loader._common import Draws, Key, Sample
from loader._order.bookmark import Cursor, EpochWatch
from loader._order.share import Share, Taken, World
from recordio._common import Indices, Keys, derive_key, keys_at, permute

Lookup = Callable[[Indices], Indices]  # From an epoch's positions to the dataset's indices.
ReadAhead = Generator[None, None, None]  # Advanced once before each batch is read.

BLOCK = 8192  # Positions looked up together, so that NumPy's cost per call disappears.


class Order(NamedTuple):
    """One in which any position of any epoch can be looked up at once."""

    size: int
    lookup: Callable[[int, int], Lookup]  # Given a seed and an epoch.
    describe: Callable[[], str]  # Tells this order from others, in a saved state.
    window: int = 0  # Set for a stream, whose ranks take contiguous shares.
    read_ahead: Callable[[Lookup, Share, int], ReadAhead] = lambda *_: (None for _ in ())

    def share(self, world: World, earlier: Taken = ()) -> Share:
        return Share(self.size, earlier, world, contiguous=bool(self.window))

    def batches(
        self, lookup: Lookup, share: Share, size: int
    ) -> Iterator[tuple[Indices, NDArray[np.bool_], Indices]]:
        """Each batch's positions, which of them are no padding, and its indices."""
        block = max(BLOCK // size, 1) * size
        with contextlib.closing(self.read_ahead(lookup, share, size)) as ahead:
            for first in share.places[::block]:
                positions, valid = share.positions(first, block)
                indices = lookup(positions)
                for at in range(0, len(positions), size):
                    next(ahead, None)
                    yield positions[at : at + size], valid[at : at + size], indices[at : at + size]


class Task(NamedTuple):
    """One batch to make: the dataset's `indices`, or else a stream's `samples`."""

    seed: int
    after: Cursor
    positions: Indices
    valid: NDArray[np.bool_]
    indices: Key = None
    samples: list[Sample] | None = None
    is_stand_in: bool = False  # It has no position of its own to draw by.
    worker: int | None = None  # The one that must take it, from its own copy of a stream.

    @property
    def epoch(self) -> int:
        return self.after.epoch

    def sample_keys(self) -> Keys:
        key = derive_key("sample", self.seed, self.epoch)
        return np.array([key], np.uint64) if self.is_stand_in else keys_at(key, self.positions)

    def sample_draws(self) -> list[Draws]:
        return [Draws(key, self.epoch) for key in self.sample_keys().tolist()]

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


Tasks = Generator[Task, None, None]


@dataclass
class Schedule(ABC):
    """Cuts what a sampler or stream gives into one rank's tasks."""

    source: Any
    world: World
    batch_size: int
    drop_last: bool

    def __post_init__(self) -> None:
        self.watch = EpochWatch(self.source)

    @abstractmethod
    def tasks(self, cursor: Cursor, seed: int, order_seed: int) -> Tasks: ...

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
        """One with the same tasks, which can be taken without changing this one's."""
        return self


@dataclass
class OrderSchedule(Schedule):
    """For our samplers and streams. It starts anywhere at once, at any world size."""

    order: Order
    is_endless: bool = False

    def _count(self) -> int:
        return batch_count(self.order.share(self.world).length, self.batch_size, self.drop_last)

    def length(self) -> int:
        return sys.maxsize if self.is_endless else self._count()

    def describe(self) -> str:
        return self.order.describe()

    def after(self, epoch: int, steps: int) -> Cursor:
        if self.is_endless and (count := self._count()):
            epoch, steps = epoch + steps // count, steps % count
        done = min(steps * self.batch_size, self.order.share(self.world).length)
        return Cursor(epoch, ((self.world.size, done),))

    def tasks(self, cursor: Cursor, seed: int, order_seed: int) -> Tasks:
        yield from self._epoch(cursor, seed, order_seed)
        if self.is_endless:
            if not self._count():
                raise ValueError("Infinite cannot repeat a sampler that yields nothing")
            for epoch in itertools.count(cursor.epoch + 1):
                yield from self._epoch(Cursor(epoch), seed, order_seed)

    def _epoch(self, cursor: Cursor, seed: int, order_seed: int) -> Tasks:
        (epoch, earlier, _), ranks, size, done = cursor, self.world.size, self.batch_size, 0
        if earlier and earlier[-1][0] == ranks:  # This world size goes on where it stopped.
            earlier, done = earlier[:-1], earlier[-1][1]
        share = self.order.share(self.world, earlier)
        left = share.places[done:]
        share.places = left[: batch_count(len(left), size, self.drop_last) * size]
        for batch in self.order.batches(self.order.lookup(order_seed, epoch), share, size):
            done += len(batch[0])
            yield Task(seed, Cursor(epoch, (*earlier, (ranks, done))), *batch)


def batch_count(samples: int, batch_size: int, drop_last: bool) -> int:
    return samples // batch_size if drop_last else -(-samples // batch_size)


def permute_windows(positions: Indices, window: int, span: range, *key: object) -> Indices:
    """A permutation of `span` that leaves each position within its window."""
    numbers, permuted = positions // window, positions.copy()
    for number in np.unique(numbers).tolist():
        first, end = max(number * window, span.start), min((number + 1) * window, span.stop)
        own, own_key = numbers == number, derive_key(*key, number)
        permuted[own] = first + permute(positions[own] - first, end - first, own_key)
    return permuted
