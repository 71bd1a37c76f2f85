"""Which rank this is, and which positions of an epoch are its own."""

from __future__ import annotations

import os
import sys
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loader._common import whole_number
from recordio._common import Indices

# For each world size that has worked on an epoch, in turn: the samples that each rank took.
Taken = tuple[tuple[int, int], ...]


class World(NamedTuple):
    size: int
    rank: int


def given_world(world_size: int | None, rank: int | None) -> World | None:
    """The world that arguments name, if they do. One that is missing comes from the job."""
    if world_size is None and rank is None:
        return None
    job = job_world()
    size = job.size if world_size is None else whole_number("world_size", world_size, 1)
    if rank is None and size not in (1, job.size):
        raise ValueError(f"world_size={size} needs a rank as well")
    own = whole_number("rank", rank) if rank is not None else job.rank if size > 1 else 0
    if own >= size:
        raise ValueError(f"rank must be below the world size, {size}, not {own}")
    return World(size, own)


def group_world() -> World | None:
    """That of torch.distributed's default group, once there is one."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return World(distributed.get_world_size(), distributed.get_rank())
    return None


def job_world() -> World:
    """From torch.distributed, else from torchrun's variables, else a world of one."""
    if world := group_world():
        return world
    size, rank = os.environ.get("WORLD_SIZE"), os.environ.get("RANK")
    if not size or not rank:
        return World(1, 0)
    if not (size.isdecimal() and rank.isdecimal() and int(rank) < int(size)):
        raise ValueError(
            f"the environment has WORLD_SIZE={size} and RANK={rank}, which is no rank of that "
            "world; correct them, or pass world_size and rank"
        )
    return World(int(size), int(rank))


class Share:
    """A rank's part of what `earlier` world sizes left of an epoch of `size` positions.

    Every rank's share has the same length. Where the positions do not divide evenly, a share ends
    in one position of padding. Ranks take every nth position, or with `contiguous` one run each.
    `places` are those that a reader is to take: at first, all of them.
    """

    def __init__(self, size: int, earlier: Taken, world: World, contiguous: bool) -> None:
        self.size = size
        self._world = world
        self._contiguous = contiguous
        # For each earlier world: where each rank stopped, and how much all before it left over.
        self._leftovers: list[tuple[Indices, Indices]] = []
        self._left = size
        for ranks, taken in earlier:
            if contiguous:
                bounds = np.array([rank * self._left // ranks for rank in range(ranks + 1)])
                stops = np.minimum(bounds[:-1] + min(taken, size), bounds[1:])
                left_before = np.concatenate([[0], np.cumsum(bounds[1:] - stops)])
                self._leftovers.append((stops, left_before))
                self._left = int(left_before[-1])
            else:
                self._left = max(self._left - ranks * taken, 0)
        self.length = -(-self._left // world.size)
        self.places = range(self.length)

    def positions(self, start: int, count: int) -> tuple[Indices, NDArray[np.bool_]]:
        """The epoch's positions for up to `count` places from `start`, and which are no padding."""
        places = np.arange(start, min(start + count, self.places.stop))
        ranks, rank = self._world
        if not self._contiguous:
            positions = self.size - self._left + places * ranks + rank
            return positions % self.size, positions < self.size
        first, end = rank * self._left // ranks, (rank + 1) * self._left // ranks
        valid = first + places < end
        positions = np.minimum(first + places, max(end - 1, first))
        for stops, left_before in reversed(self._leftovers):
            owner = np.searchsorted(left_before, positions, "right") - 1
            positions = stops[owner] + positions - left_before[owner]
        return positions, valid
