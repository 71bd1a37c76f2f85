"""Orders in which any position of any epoch can be looked up at once."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loader._order.share import Share
from recordio._common import Indices, derive_key, permute

Lookup = Callable[[Indices], Indices]  # From an epoch's positions to the dataset's indices.
ReadAhead = Generator[None, None, None]  # Advanced once before each batch is read.

BLOCK = 8192  # Positions looked up together, so that NumPy's cost per call disappears.


class Run(NamedTuple):
    """Some places of a rank's share of one epoch, to be read in batches."""

    lookup: Lookup
    share: Share
    places: range
    batch_size: int


def _nothing_ahead(run: Run, window: int) -> ReadAhead:
    yield


@dataclass(frozen=True)
class Order:
    size: int
    lookup: Callable[[int, int], Lookup]  # Given a seed and an epoch.
    describe: Callable[[], str]  # Tells this order from others, in a saved state.
    window: int = 0  # Set for a stream, whose ranks take contiguous shares.
    read_ahead: Callable[[Run, int], ReadAhead] = _nothing_ahead

    def batches(self, run: Run) -> Iterator[tuple[Indices, Indices, NDArray[np.bool_]]]:
        """Each batch's indices, its positions, and which of them are no padding."""
        size = run.batch_size
        block = max(BLOCK // size, 1) * size
        with contextlib.closing(self.read_ahead(run, self.window)) as ahead:
            for first in run.places[::block]:
                positions, valid = run.share.positions(first, min(first + block, run.places.stop))
                indices = run.lookup(positions)
                for at in range(0, len(positions), size):
                    next(ahead, None)
                    yield indices[at : at + size], positions[at : at + size], valid[at : at + size]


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
