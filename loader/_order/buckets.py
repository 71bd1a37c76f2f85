"""Batches of samples of like length, of which any can be looked up at once.

The samples are sorted once, longest first, and cut into buckets whose lengths differ little. Each
epoch shuffles every bucket and cuts it into batches. So all epochs have one number of batches, and
the batches do not depend on the world size.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from loader._common import joined_ranges
from loader._order.bookmark import Cursor
from loader._order.order import Choice
from loader._order.schedule import AddressedSchedule, Task, Tasks, batch_count
from loader._order.share import Taken
from recordio._common import Indices, derive_key, permute

_SPREAD = 1.05  # The longest of a bucket over its shortest, unless one batch needs more.
_BLOCK = 1024  # Batches looked up together.
_MOST = 2**32 - 1


class Buckets:
    """A batch has at most `most_samples`, and at most `budget` in all once it is padded."""

    def __init__(self, lengths: NDArray[np.uint32], most_samples: int, budget: int) -> None:
        # One sort of plain integers is several times quicker than an argsort, and takes no memory.
        pairs = np.empty((len(lengths), 2), "<u4")
        pairs[:, 0], pairs[:, 1] = np.arange(len(lengths), dtype=np.uint32), ~lengths
        keys = pairs.view("<u8").ravel()
        keys.sort()
        starts, sizes = [0], []
        while (start := starts[-1]) < len(keys):
            longest = _MOST - int(pairs[start, 1])
            size = min(most_samples, budget // max(longest, 1))
            last_alike = np.uint64((_MOST - int(longest / _SPREAD)) << 32 | _MOST)
            alike = int(keys.searchsorted(last_alike, "right")) - start
            end = start + max(alike // size, 1) * size
            # The samples of a short last batch join this bucket, so that they differ by epoch.
            starts.append(end if len(keys) - end >= size else len(keys))
            sizes.append(size)
        self._samples = pairs[:, 0].copy()
        self._starts, self._sizes = np.array(starts), np.array(sizes, np.int64)
        counts, rests = np.divmod(np.diff(self._starts), self._sizes)
        self._first_batches = np.append(0, np.cumsum(counts + (rests > 0)))
        self._full_batches = int(counts.sum())

    def count(self, drop_last: bool) -> int:
        return self._full_batches if drop_last else int(self._first_batches[-1])

    def batches(self, numbers: Indices, key: int | None) -> Iterator[tuple[Indices, Indices]]:
        """Each batch's positions and samples. With no `key`, the buckets are not shuffled."""
        buckets = self._first_batches.searchsorted(numbers, "right") - 1
        sizes = self._sizes[buckets]
        firsts = self._starts[buckets] + (numbers - self._first_batches[buckets]) * sizes
        counts = np.minimum(sizes, len(self._samples) - firsts)
        positions, batches = joined_ranges(firsts, counts)
        places = positions if key is None else self._shuffled(positions, buckets[batches], key)
        samples, cuts = self._samples[places].astype(np.int64), counts.cumsum()[:-1]
        return zip(np.split(positions, cuts), np.split(samples, cuts), strict=True)

    def _shuffled(self, positions: Indices, buckets: Indices, key: int) -> Indices:
        places = np.empty_like(positions)
        for bucket in np.unique(buckets).tolist():
            start, end = self._starts[bucket : bucket + 2].tolist()
            own, own_key = buckets == bucket, derive_key(key, bucket)
            places[own] = start + permute(positions[own] - start, end - start, own_key)
        return places


@dataclass
class BucketSchedule(AddressedSchedule):
    """A step gives neighbouring batches to the ranks, so none waits. Its cursor counts steps."""

    buckets: Buckets
    shuffles: bool
    name: str

    def describe(self) -> str:
        return self.name

    def steps_left(self, cursor: Cursor) -> int:
        earlier, done = self._history(cursor)
        left = self.buckets.count(self.drop_last) - sum(ranks * steps for ranks, steps in earlier)
        return max(batch_count(left, self.world.size, self.drop_last) - done, 0)

    def _taken_in(self, steps: int) -> int:
        return min(steps, self.steps_left(Cursor()))

    def _epoch(self, cursor: Cursor, seed: int, order_seed: int) -> Tasks:
        earlier, done = self._history(cursor)
        key = derive_key("buckets", order_seed, cursor.epoch) if self.shuffles else None
        steps = self._steps(earlier, key)[done:][: self.steps_left(cursor)]
        for step, choice in enumerate(self._choices(steps, key), done + 1):
            yield Task(seed, Cursor(cursor.epoch, (*earlier, (self.world.size, step))), *choice)

    def _steps(self, earlier: Taken, key: int | None) -> Indices:
        """For each step, each rank's batch, out of those that earlier world sizes left."""
        left = np.arange(self.buckets.count(self.drop_last))
        for turn, (ranks, steps) in enumerate(earlier):
            rest = _dealt(left, ranks, key and derive_key(key, "deal", turn))[steps:]
            left = np.sort(rest[rest >= 0])
        return _dealt(left, self.world.size, key and derive_key(key, "deal", len(earlier)))

    def _choices(self, steps: Indices, key: int | None) -> Iterator[Choice]:
        for first in range(0, len(steps), _BLOCK):
            block = steps[first : first + _BLOCK]
            own = block[:, self.world.rank]
            has_own = own >= 0
            batches = self.buckets.batches(np.where(has_own, own, block[:, 0]), key)
            for is_own, (positions, samples) in zip(has_own.tolist(), batches, strict=True):
                count = len(samples) if is_own else 1  # A rank with no batch repeats one sample.
                yield Choice(positions[:count], np.full(count, is_own), samples[:count])


def _dealt(batches: Indices, ranks: int, key: int | None) -> Indices:
    """A row of `ranks` neighbours for each step. The last row is filled up with -1."""
    steps, odd = divmod(len(batches), ranks)
    spare, order = np.arange(steps * ranks, len(batches)), np.arange(steps)
    if key is not None:  # The odd ones differ by epoch too, since `drop_last` leaves them out.
        spare, order = permute(spare, len(batches), key), permute(order, steps, derive_key(key))
    table = np.full((steps + (odd > 0), ranks), -1)
    table[:steps] = np.delete(batches, spare).reshape(steps, ranks)[order]
    table[steps:, :odd] = batches[spare]
    return table
