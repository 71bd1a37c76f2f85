"""Which samples make each of a rank's batches, from any point of any epoch."""

from __future__ import annotations

import itertools
import sys
from abc import ABC, abstractmethod
from collections.abc import Generator
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loader._common import Draws, Key, Sample
from loader._order.bookmark import Cursor, EpochWatch
from loader._order.order import Order
from loader._order.share import Taken, World
from recordio._common import Indices, Keys, derive_key, keys_at


class Task(NamedTuple):
    """One batch to make: the dataset's `indices`, or else a stream's `samples`."""

    seed: int
    after: Cursor
    positions: Indices
    valid: NDArray[np.bool_]
    indices: Key = None
    pooled: Indices | None = None  # See `Order.pooled`.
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
        own = {name: getattr(self, name)[row : row + 1] for name in fields}
        return self._replace(pooled=None, **own)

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
    has_epochs: ClassVar[bool] = True  # Otherwise each pass goes on where the last one stopped.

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
class AddressedSchedule(Schedule):
    """For our samplers and streams. It starts anywhere at once, at any world size."""

    is_endless: bool

    @abstractmethod
    def steps_left(self, cursor: Cursor) -> int:
        """The batches from there to the epoch's end."""

    @abstractmethod
    def _taken_in(self, steps: int) -> int:
        """What a cursor counts after an epoch's first steps."""

    @abstractmethod
    def _epoch(self, cursor: Cursor, seed: int, order_seed: int) -> Tasks: ...

    def length(self) -> int:
        return sys.maxsize if self.is_endless else self.steps_left(Cursor())

    def after(self, epoch: int, steps: int) -> Cursor:
        if self.is_endless and (count := self.steps_left(Cursor())):
            epoch, steps = epoch + steps // count, steps % count
        return Cursor(epoch, ((self.world.size, self._taken_in(steps)),))

    def tasks(self, cursor: Cursor, seed: int, order_seed: int) -> Tasks:
        yield from self._epoch(cursor, seed, order_seed)
        if self.is_endless:
            if not self.steps_left(Cursor()):
                raise ValueError("Infinite cannot repeat a sampler that yields nothing")
            for epoch in itertools.count(cursor.epoch + 1):
                yield from self._epoch(Cursor(epoch), seed, order_seed)

    def _history(self, cursor: Cursor) -> tuple[Taken, int]:
        """What other world sizes took, and what this one has, which goes on where it stopped."""
        if cursor.taken and cursor.taken[-1][0] == self.world.size:
            return cursor.taken[:-1], cursor.taken[-1][1]
        return cursor.taken, 0


@dataclass
class OrderSchedule(AddressedSchedule):
    """Cuts a rank's share of an order into batches of one size. Its cursor counts samples."""

    order: Order

    def describe(self) -> str:
        return self.order.describe()

    def steps_left(self, cursor: Cursor) -> int:
        earlier, done = self._history(cursor)
        left = self.order.share(self.world, earlier).places[done:]
        return batch_count(len(left), self.batch_size, self.drop_last)

    def _taken_in(self, steps: int) -> int:
        return min(steps * self.batch_size, self.order.share(self.world).length)

    def _epoch(self, cursor: Cursor, seed: int, order_seed: int) -> Tasks:
        earlier, done = self._history(cursor)
        epoch, size = cursor.epoch, self.batch_size
        share = self.order.share(self.world, earlier)
        share.places = share.places[done:][: self.steps_left(cursor) * size]
        for choice in self.order.batches(self.order.lookup(order_seed, epoch), share, size, epoch):
            done += len(choice.positions)
            yield Task(seed, Cursor(epoch, (*earlier, (self.world.size, done))), *choice)


def batch_count(samples: int, batch_size: int, drop_last: bool) -> int:
    return samples // batch_size if drop_last else -(-samples // batch_size)
