"""The order that reads a dataset's shards from start to end, and what it reads ahead."""

from __future__ import annotations

import contextlib
import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from loader._order import BLOCK, Lookup, Order, ReadAhead, Run, permute_windows
from recordio._common import Indices, derive_key, permute
from recordio._reading import CachedShards, Need, Prefetcher, Store, worth_fetching

_SLACK = 0.25  # Of a rank's share: what it may download of other ranks' records.


def stream_order(store: Store, window: int | None, shuffle: bool) -> Order:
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
    if isinstance(store.shards, CachedShards):
        return Order(size, lookup, lambda: name, window, functools.partial(_download, store.shards))
    return Order(
        size, lookup, lambda: name, window, functools.partial(_warm, store.shards.read_ahead)
    )


def shards_shuffled(store: Store, seed: int, epoch: int) -> Lookup:
    """The shards in a new order, each with its records as stored."""
    starts = np.array(store.index.starts)
    count = len(starts) - 1
    shards = permute(np.arange(count), count, derive_key("shards", seed, epoch))
    ends = np.diff(starts)[shards].cumsum()
    shifts = starts[shards + 1] - ends
    return lambda positions: positions + shifts[np.searchsorted(ends, positions, "right")]


def _download(shards: CachedShards, run: Run, window: int) -> ReadAhead:
    with contextlib.closing(Prefetcher(shards, downloads(shards, run, window), window)) as fetcher:
        for done in range(0, len(run.places), run.batch_size):
            fetcher.wait_for(done, done + run.batch_size)
            yield


def downloads(shards: CachedShards, run: Run, window: int) -> Iterator[Need]:
    """The shards that a run downloads, in order."""
    step, stop = max(window, BLOCK), run.places.stop
    blocks = (
        run.lookup(run.share.positions(at, min(at + step, stop))[0]) for at in run.places[::step]
    )
    # A lone rank wastes nothing: its other workers, or its next epoch, read the rest.
    slack = math.inf if run.share.length == run.share.size else _SLACK * run.share.length
    return worth_fetching(shards, blocks, slack)


def _warm(read_ahead: Callable[[Indices], None], run: Run, window: int) -> ReadAhead:
    """The first window's records at once, then the next windows' in file order, by the batch."""
    first = start = run.places.start
    stop, reach = run.places.stop, max(window, run.batch_size)
    while start < stop:
        # Whole windows only, so that each stretch of a file is read once.
        positions, _ = run.share.positions(start, min(start + reach, stop))
        numbers = positions // window
        if start + reach < stop and numbers[0] != numbers[-1]:
            positions = positions[numbers != numbers[-1]]
        records = np.sort(run.lookup(positions))
        parts = 1 if start == first else max(len(records) // run.batch_size, 1)
        if start == first and len(records) < window:  # It began mid-window, so is not yet ahead.
            first += len(records)
        for part in np.array_split(records, parts):
            read_ahead(part)
            yield
        start += len(records)
