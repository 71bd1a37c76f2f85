"""An endless mix: one sequence of samples, of which the ranks take every nth."""

from __future__ import annotations

import contextlib
import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loader._order.bookmark import Cursor
from loader._order.interleaving import Interleaving
from loader._order.order import BLOCK, Lookup, Order, ReadAhead
from loader._order.schedule import Schedule, Task, Tasks
from loader._order.share import World
from recordio._common import Indices, derive_key

# After so many positions the turns repeat. Decimals, thirds and so on are whole shares of it.
_PERIOD = 10**6 * 27 * 7 * 11
_AHEAD = 64  # Samples by which a member's reading ahead advances.


class Turns:
    """Which member has each position, by the weights that hold from given positions on."""

    def __init__(self, weights: Mapping[int, NDArray[np.float64]], seed: int) -> None:
        self._starts = np.array(sorted(weights))
        totals = np.array([np.append(0, weights[start].cumsum()) for start in sorted(weights)])
        self._quotas = np.diff(np.rint(totals / totals[:, -1:] * _PERIOD).astype(np.int64))
        key = derive_key("turns", seed)
        self._stages = [Interleaving(quotas, key) for quotas in self._quotas.tolist()]
        self._before = np.zeros_like(self._quotas)  # Each member's turns before each stage.
        for stage, end in enumerate(self._starts[1:]):
            self._before[stage + 1] = self._counts(stage, np.array([end]))[0]

    def _by_stage(self, positions: Indices) -> Iterator[tuple[int, NDArray[np.bool_]]]:
        stages = self._starts.searchsorted(positions, "right") - 1
        return ((stage, stages == stage) for stage in range(stages.min(), stages.max() + 1))

    def _counts(self, stage: int, positions: Indices) -> Indices:
        periods, within = np.divmod(positions - self._starts[stage], _PERIOD)
        earlier = self._before[stage] + periods[:, None] * self._quotas[stage]
        counts: Indices = earlier + self._stages[stage].counts_before(within)
        return counts

    def counts_before(self, positions: Indices) -> Indices:
        """A row for each position, with the turns that each member has had before it."""
        counts = np.empty((len(positions), self._quotas.shape[1]), np.int64)
        for stage, own in self._by_stage(positions):
            counts[own] = self._counts(stage, positions[own])
        return counts

    def at(self, positions: Indices) -> tuple[Indices, Indices]:
        """The member at each position, and which of its turns that is."""
        members, turns = np.empty_like(positions), np.empty_like(positions)
        for stage, own in self._by_stage(positions):
            periods, within = np.divmod(positions[own] - self._starts[stage], _PERIOD)
            members[own], turn = self._stages[stage].turns_at(within)
            whose = stage, members[own]
            turns[own] = self._before[whose] + periods * self._quotas[whose] + turn
        return members, turns


class Member(NamedTuple):
    order: Order
    seed: int | None  # Its own, if it has one.


class _Reading:
    """A member's samples by turn: epoch after epoch of its order, which it also reads ahead."""

    def __init__(self, order: Order, seed: int) -> None:
        self._order, self._seed = order, seed
        self._epoch, self._reached = -1, 0
        self._ahead: ReadAhead | None = None

    def indices(self, turns: Indices) -> Indices:
        """For turns in ascending order."""
        epochs, places = np.divmod(turns, self._order.size)
        bounds = [0, *(np.diff(epochs).nonzero()[0] + 1).tolist(), len(turns)]
        for start, end in itertools.pairwise(bounds):
            places[start:end] = self._lookup(int(epochs[start]))(places[start:end])
        return places

    def _lookup(self, epoch: int) -> Lookup:
        return self._order.lookup(self._seed, epoch)

    def read_ahead(self, start: int, end: int) -> None:
        """Return once the turns from `start` to `end` can be read, as far as one epoch has them."""
        size = self._order.size
        if start < end and (epoch := (end - 1) // size) != self._epoch:
            self.close()
            self._epoch, self._reached = epoch, max(start, epoch * size)
            share = self._order.share(World(1, 0))
            share.places = share.places[self._reached - epoch * size :]
            self._ahead = self._order.read_ahead(self._lookup(epoch), share, _AHEAD)
        while self._ahead and self._reached < end:
            next(self._ahead, None)
            self._reached += _AHEAD

    def close(self) -> None:
        if self._ahead:
            self._ahead.close()


@dataclass
class MixSchedule(Schedule):
    """Its indices are those of the members laid end to end. Its cursor has a count for each."""

    members: Sequence[Member]
    weights: Mapping[int, NDArray[np.float64]]
    has_epochs: ClassVar[bool] = False

    def length(self) -> int:
        raise TypeError("a MixedStream is endless, so its loader has no length")

    def describe(self) -> str:
        return f"a mix of {', '.join(member.order.describe() for member in self.members)}"

    def tasks(self, cursor: Cursor, seed: int, order_seed: int) -> Tasks:
        readings = [
            _Reading(order, derive_key("member", order_seed, number) if own is None else own)
            for number, (order, own) in enumerate(self.members)
        ]
        # Every rank uses a part of every shard. Where they share a cache, each is fetched once.
        # Otherwise a rank reads its own records by range, and so no more than its share.
        shares_cache = self.world.size in (1, int(os.environ.get("LOCAL_WORLD_SIZE") or 0))
        streams = [at for at, it in enumerate(self.members) if it.order.window and shares_cache]
        counts = [count for _, count in cursor.taken] or [0] * len(readings)
        steps = self._steps(Turns(self.weights, order_seed), readings, counts)
        valid = np.ones(self.batch_size, bool)
        with contextlib.ExitStack() as stack:
            for reading in readings:
                stack.callback(reading.close)
            for positions, indices, after in steps:
                for at in streams:
                    readings[at].read_ahead(counts[at], after[at])
                counts = after
                taken = tuple((1, count) for count in counts)
                yield Task(seed, Cursor(0, taken), positions, valid.copy(), indices)

    def _steps(
        self, turns: Turns, readings: list[_Reading], counts: list[int]
    ) -> Iterator[tuple[Indices, Indices, list[int]]]:
        """This rank's positions and indices in each step, and the members' counts after it."""
        ranks, rank = self.world
        size, start = self.batch_size, sum(counts)
        # The weights may have changed, so the turns that they would have given so far are void.
        shifts = np.array(counts) - turns.counts_before(np.array([start]))[0]
        firsts = [0, *itertools.accumulate(member.order.size for member in self.members)]
        steps = 1
        while True:
            positions = start + rank + ranks * np.arange(steps * size)
            members, own_turns = turns.at(positions)
            own_turns += shifts[members]
            indices = np.empty_like(positions)
            for member in np.bincount(members).nonzero()[0].tolist():
                own = members == member
                indices[own] = firsts[member] + readings[member].indices(own_turns[own])
            after = shifts + turns.counts_before(start + size * ranks * np.arange(1, steps + 1))
            by_step = positions.reshape(steps, size), indices.reshape(steps, size), after.tolist()
            yield from zip(*by_step, strict=True)
            start += steps * size * ranks
            # Blocks start small, because each round of a tiny member takes a lookup of its own.
            steps = min(2 * steps, BLOCK // size + 1)
