"""Orders in which any position of any epoch can be looked up at once."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from loader._order.share import Share
from recordio._common import Indices, derive_key, permute
from recordio._reading import CachedShards, Need, Prefetcher, worth_fetching

Lookup = Callable[[Indices], Indices]  # From an epoch's positions to the dataset's indices.

_BLOCK = 8192  # Positions looked up together, so that NumPy's cost per call disappears.
_SLACK = 0.25  # Of a rank's share: what it may download of other ranks' records.


@dataclass(frozen=True)
class Order:
    size: int
    lookup: Callable[[int, int], Lookup]  # Given a seed and an epoch.
    describe: Callable[[], str]  # Tells this order from others, in a saved state.
    # Set for a stream: ranks take contiguous runs, which are read ahead this many at a time.
    window: int | None = None
    read_ahead: Callable[[Indices], None] | None = None
    remote: CachedShards | None = None  # In place of `read_ahead`, for a stream from a URL.


class Cut(NamedTuple):
    indices: Indices
    positions: Indices
    valid: NDArray[np.bool_]


def batch_count(samples: int, batch_size: int, drop_last: bool) -> int:
    return samples // batch_size if drop_last else -(-samples // batch_size)


def permute_windows(positions: Indices, window: int, span: range, *key: object) -> Indices:
    """A permutation of `span` that leaves each position within its window."""
    numbers, permuted = positions // window, positions.copy()
    for number in np.unique(numbers).tolist():
        first, end = max(number * window, span.start), min((number + 1) * window, span.stop)
        own = numbers == number
        permuted[own] = first + permute(
            positions[own] - first, end - first, derive_key(*key, number)
        )
    return permuted


def cut_batches(
    order: Order, lookup: Lookup, share: Share, start: int, stop: int, batch_size: int
) -> Iterator[Cut]:
    """The batches of a share's places from `start` to `stop`."""
    block = max(_BLOCK // batch_size, 1) * batch_size
    hints = _hints(order, lookup, share, start, stop, batch_size)
    with _prefetcher(order, lookup, share, start, stop) as prefetcher:
        for first in range(start, stop, block):
            positions, valid = share.positions(first, min(first + block, stop))
            indices = lookup(positions)
            for at in range(0, len(positions), batch_size):
                if order.read_ahead is not None and (upcoming := next(hints, None)) is not None:
                    order.read_ahead(upcoming)
                end = at + batch_size
                if prefetcher is not None:
                    prefetcher.wait_for(first - start + at, first - start + end)
                yield Cut(indices[at:end], positions[at:end], valid[at:end])


def _prefetcher(
    order: Order, lookup: Lookup, share: Share, start: int, stop: int
) -> contextlib.AbstractContextManager[Prefetcher | None]:
    if order.remote is None or order.window is None:
        return contextlib.nullcontext()
    needs = download_plan(order, lookup, share, start, stop)
    return contextlib.closing(Prefetcher(order.remote, needs, order.window))


def download_plan(
    order: Order, lookup: Lookup, share: Share, start: int, stop: int
) -> Iterator[Need]:
    """The shards that a pass over a share downloads, in order: none for a local dataset."""
    if order.remote is None:
        return iter(())
    step = max(order.window or 1, _BLOCK)
    blocks = (
        lookup(share.positions(at, min(at + step, stop))[0]) for at in range(start, stop, step)
    )
    # A lone rank wastes nothing: its other workers, or its next epoch, read the rest.
    slack = math.inf if share.length == order.size else _SLACK * share.length
    return worth_fetching(order.remote, blocks, slack)


def _hints(
    order: Order, lookup: Lookup, share: Share, start: int, stop: int, batch_size: int
) -> Iterator[Indices]:
    """The first window's records at once, then the next windows' in file order, by the batch."""
    window, first = order.window or 1, start
    while start < stop:
        # Whole windows only, so that each stretch of a file is read once.
        reach = max(window, batch_size)
        positions, _ = share.positions(start, min(start + reach, stop))
        numbers = positions // window
        if start + reach < stop and numbers[0] != numbers[-1]:
            positions = positions[numbers != numbers[-1]]
        records = np.sort(lookup(positions))
        if start == first:
            yield records
            if len(records) < window:  # It began mid-window, so is not yet a window ahead.
                first += len(records)
        else:
            yield from np.array_split(records, max(len(records) // batch_size, 1))
        start += len(records)
