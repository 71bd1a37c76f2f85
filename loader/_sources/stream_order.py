"""The order that reads a dataset's shards from start to end, and what it reads ahead."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from loader._order import BLOCK, Lookup, Order, ReadAhead, Share, permute_windows
from recordio._common import Indices, derive_key, permute
from recordio._reading import CachedShards, Layer, Need, Prefetcher, Store, worth_fetching

_SLACK = 0.25  # Of a rank's share: what it may download of other ranks' records.
_SMALL_COLUMN = 1 << 30  # Bytes. Every rank downloads such a column whole.


def stream_order(
    store: Store, window: int | None, shuffle: bool, fields: Sequence[str] = ()
) -> Order:
    size = store.count_records()
    window = window or store.index.window
    # Windows of nearly one size, so that the last is not a poorly mixed sliver.
    window = max(-(-size // max(-(-size // window), 1)), 1)

    def lookup(seed: int, epoch: int) -> Lookup:
        if not shuffle:
            return np.asarray
        records = shards_shuffled(store, seed, epoch)
        return lambda at: records(permute_windows(at, window, range(size), "window", seed, epoch))

    name = f"stream of {size}" + (f" shuffled in windows of {window}" if shuffle else "")
    return Order(size, lookup, lambda: name, window, partial(_read_ahead, store, fields, window))


def shards_shuffled(store: Store, seed: int, epoch: int) -> Lookup:
    """The shards in a new order, each with its records as stored."""
    starts = np.array(store.index.starts)
    count = len(starts) - 1
    shards = permute(np.arange(count), count, derive_key("shards", seed, epoch))
    ends = np.diff(starts)[shards].cumsum()
    shifts = starts[shards + 1] - ends

    def lookup(positions: Indices) -> Indices:
        places: Indices = positions + shifts[np.searchsorted(ends, positions, "right")]
        return places if store.stored_order is None else store.stored_order[places]

    return lookup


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
