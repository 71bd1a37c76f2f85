"""The order that reads a dataset's shards from start to end, and what it reads ahead."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from loader._order import BLOCK, Lookup, Order, ReadAhead, Share, permute_windows
from recordio._common import Indices, derive_key, permute
from recordio._reading import CachedShards, Layer, Need, Prefetcher, Store, worth_fetching

_SLACK = 0.25  # Of a rank's share: what it may download of other ranks' records.
_SMALL_COLUMN = 1 << 30  # Bytes. Every rank downloads such a column whole.


class Units(NamedTuple):
    """What a stream is made of, where that is not its records."""

    starts: Indices  # Each shard's first unit, and then their number.
    records: Lookup  # The first record of each.


def stream_order(
    store: Store,
    window: int | None,
    shuffle: bool,
    fields: Sequence[str] = (),
    units: Units | None = None,
) -> Order:
    size, window = store.count_records(), window or store.index.window
    if units:
        size, window = int(units.starts[-1]), max(window * int(units.starts[-1]) // max(size, 1), 1)
    # Windows of nearly one size, so that the last is not a poorly mixed sliver.
    window = max(-(-size // max(-(-size // window), 1)), 1)

    def lookup(seed: int, epoch: int) -> Lookup:
        if not shuffle:
            return np.asarray
        own = _in_runs(units.starts, seed, epoch) if units else shards_shuffled(store, seed, epoch)
        return lambda at: own(permute_windows(at, window, range(size), "window", seed, epoch))

    def read_ahead(lookup: Lookup, share: Share, batch_size: int) -> ReadAhead:
        records = (lambda at: units.records(lookup(at))) if units else lookup
        return _read_ahead(store, fields, window, records, share, batch_size)

    name = f"stream of {size}" + (f" shuffled in windows of {window}" if shuffle else "")
    return Order(size, lookup, lambda: name, window, read_ahead)


def shards_shuffled(store: Store, seed: int, epoch: int) -> Lookup:
    """The shards in a new order, each with its records as stored."""
    places, stored = _in_runs(np.array(store.index.starts), seed, epoch), store.stored_order
    return places if stored is None else lambda positions: stored[places(positions)]


def _in_runs(starts: Indices, seed: int, epoch: int) -> Lookup:
    """The runs between these starts, in a new order."""
    count = len(starts) - 1
    runs = permute(np.arange(count), count, derive_key("shards", seed, epoch))
    ends = np.diff(starts)[runs].cumsum()
    shifts = starts[runs + 1] - ends
    return lambda positions: positions + shifts[np.searchsorted(ends, positions, "right")]


def _read_ahead(
    store: Store, fields: Sequence[str], window: int, lookup: Lookup, share: Share, size: int
) -> ReadAhead:
    """In the packed dataset, and in any columns that a derived one has of its own."""

    def within(layer: Layer, is_column: bool) -> ReadAhead:
        def numbers(positions: Indices) -> Indices:
            return layer.numbers_of(lookup(positions))

        shards = layer.store.shards
        if not isinstance(shards, CachedShards):
            return _warm(shards.read_ahead, window, numbers, share, size)
        is_small = is_column and shards.index.bytes < _SMALL_COLUMN
        return _download(
            shards, downloads(shards, window, numbers, share, is_small), window, share, size
        )

    with contextlib.ExitStack() as stack:
        layers = enumerate(store.layers(fields))
        passes = [stack.enter_context(contextlib.closing(within(it, at > 0))) for at, it in layers]
        for _ in itertools.zip_longest(*passes):
            yield


def _download(
    shards: CachedShards, needs: Iterator[Need], window: int, share: Share, size: int
) -> ReadAhead:
    with contextlib.closing(Prefetcher(shards, needs, window)) as fetcher:
        for done in range(0, len(share.places), size):
            fetcher.wait_for(done, done + size)
            yield


def downloads(
    shards: CachedShards, window: int, lookup: Lookup, share: Share, takes_all: bool = False
) -> Iterator[Need]:
    """The shards that a rank downloads, in order."""
    step = max(window, BLOCK)
    blocks = (lookup(share.positions(at, step)[0]) for at in share.places[::step])
    # A lone rank wastes nothing: its other workers, or its next epoch, read the rest.
    if takes_all or share.length == share.size:
        return worth_fetching(shards, blocks, math.inf)
    # Nor is it waste to download the records that a selection leaves out among its own.
    slack = ((1 + _SLACK) * max(shards.index.records / share.size, 1) - 1) * share.length
    return worth_fetching(shards, blocks, slack)


def _warm(
    read_ahead: Callable[[Indices], None], window: int, lookup: Lookup, share: Share, size: int
) -> ReadAhead:
    """The first window's records at once, then the next windows' in file order, by the batch."""
    first = start = share.places.start
    stop, reach = share.places.stop, max(window, size)
    while start < stop:
        # Whole windows only, so that each stretch of a file is read once.
        positions, _ = share.positions(start, reach)
        numbers = positions // window
        if start + reach < stop and numbers[0] != numbers[-1]:
            positions = positions[numbers != numbers[-1]]
        records = np.sort(lookup(positions))
        parts = 1 if start == first else max(len(records) // size, 1)
        if start == first and len(records) < window:  # It began mid-window, so is not yet ahead.
            first += len(records)
        for part in np.array_split(records, parts):
            read_ahead(part)
            yield
        start += len(records)
