"""Which index lies at each position of an epoch."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loader._common import Indexed
from loader._order.share import Share, Taken, World
from recordio._common import Indices, derive_key, permute

Lookup = Callable[[Indices], Indices]  # From an epoch's positions to the dataset's indices.
ReadAhead = Generator[None, None, None]  # Advanced once before each batch is read.

BLOCK = 8192  # Positions looked up together, so that NumPy's cost per call disappears.


class Choice(NamedTuple):
    """The samples of one batch."""

    positions: Indices
    valid: NDArray[np.bool_]  # False for padding.
    indices: Indices
    pooled: Indices | None = None


class Order(NamedTuple):
    """One in which any position of any epoch can be looked up at once."""

    size: int
    lookup: Callable[[int, int], Lookup]  # Given a seed and an epoch.
    describe: Callable[[], str]  # Tells this order from others, in a saved state.
    window: int = 0  # Set for a stream, whose ranks take contiguous shares.
    read_ahead: Callable[[Lookup, Share, int], ReadAhead] = lambda *_: (None for _ in ())
    # From a mix's indices in an epoch to those of its members, laid end to end. It is done here
    # because it takes about as long for one batch as for a block of them.
    pooled: Callable[[Indices, int], Indices] | None = None

    def share(self, world: World, earlier: Taken = ()) -> Share:
        return Share(self.size, earlier, world, contiguous=bool(self.window))

    def batches(self, lookup: Lookup, share: Share, size: int, epoch: int = 0) -> Iterator[Choice]:
        block = max(BLOCK // size, 1) * size
        with contextlib.closing(self.read_ahead(lookup, share, size)) as ahead:
            for first in share.places[::block]:
                positions, valid = share.positions(first, block)
                indices = lookup(positions)
                pooled = self.pooled(indices, epoch) if self.pooled else None
                for at in range(0, len(positions), size):
                    next(ahead, None)
                    own = slice(at, at + size)
                    own_pooled = None if pooled is None else pooled[own]
                    yield Choice(positions[own], valid[own], indices[own], own_pooled)


class Traversal(NamedTuple):
    """How to go through a stream of ours: a dataset, and the order that suits its shards."""

    source: Indexed
    order: Order
    seed: int | None
    world: World | None


def permute_windows(positions: Indices, window: int, span: range, *key: object) -> Indices:
    """A permutation of `span` that leaves each position within its window."""
    numbers, permuted = positions // window, positions.copy()
    for number in np.unique(numbers).tolist():
        first, end = max(number * window, span.start), min((number + 1) * window, span.stop)
        own, own_key = numbers == number, derive_key(*key, number)
        permuted[own] = first + permute(positions[own] - first, end - first, own_key)
    return permuted
