"""Packed records, in an order that reads the shards from start to end."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from loader._arguments import flag, optional_seed, whole_number
from loader._epochs import EpochCounter
from loader._order import Lookup, Order, cut_batches
from loader._ranks import Share, World, given_world, job_world
from loader._view import rendered
from loader._worker_info import get_worker_info
from loader.dataset._base import StreamDataset
from loader.dataset._records import Records
from recordio import RecordError
from recordio._cached import CachedShards
from recordio._packing.cutting import parse_size
from recordio._shuffle import Indices, derive_key, permute
from recordio._storage import Location, Options
from recordio._storage.cache import cache_at
from recordio._store import Store

_LEAST_WINDOW, _MOST_WINDOW, _WINDOW_BYTES = 256, 1 << 18, 512 << 20


class RecordStream(EpochCounter, StreamDataset):
    """Streams the packed dataset, or the plain OneFlow folder, at `path`.

    With `shuffle`, each epoch takes the shards in a new order and mixes their records within
    windows of `window` records, by default about two shards' worth. Every record comes exactly
    once an epoch. Each rank reads one run of it, and all ranks' runs are equally long: a short one
    repeats its last record.

    From a URL, shards are downloaded ahead into `cache_dir`, by default ~/.cache/recordio, which a
    machine's ranks share. It exceeds `cache_size` by no more than the shards in use. The other
    arguments are RecordDataset's.
    """

    _senders_world = World(1, 0)  # That of the process which pickled this copy.

    def __init__(
        self,
        path: Location,
        fields: Sequence[str] | None = None,
        *,
        shuffle: bool = False,
        seed: int | None = None,
        window: int | None = None,
        world_size: int | None = None,
        rank: int | None = None,
        color: str | Mapping[str, str] = "RGB",
        decode: bool = True,
        reduced_decode: bool = False,
        transform: Any = None,
        target_transform: Any = None,
        verify: bool = True,
        storage_options: Options = None,
        cache_dir: Location | None = None,
        cache_size: int | str = "20GB",
    ) -> None:
        cache = cache_at(cache_dir, parse_size(cache_size))
        self._store = Store(path, verify, storage_options, cache)
        self._records = Records(
            self._store, fields, color, decode, reduced_decode, transform, target_transform
        )
        self.fields = self._records.fields
        self.classes = self._records.classes
        self.shuffle = flag("shuffle", shuffle)
        self.seed = optional_seed(seed)
        self._window = None if window is None else whole_number("window", window, 1)
        self._given_world = given_world(world_size, rank)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_senders_world": job_world()}

    def _world(self) -> World:
        world = self._given_world or job_world()
        if self._given_world is None and world.size == 1 and get_worker_info():
            return self._senders_world  # A spawned worker has not joined its rank's process group.
        return world

    @property
    def fingerprint(self) -> str:
        return self._records.fingerprint

    def _order(self, shuffle: bool) -> Order:
        size, index = len(self._records), self._store.index
        window = self._window
        if window is None:
            two_shards = 2 * size // max(len(index.shards), 1)
            in_budget = _WINDOW_BYTES * size // max(index.bytes, 1)
            window = max(min(two_shards, in_budget, _MOST_WINDOW), _LEAST_WINDOW)
        # Windows of nearly one size, so that the last is not a poorly mixed sliver.
        window = max(-(-size // max(-(-size // window), 1)), 1)
        mixed = window if shuffle else None

        def lookup(seed: int, epoch: int) -> Lookup:
            return np.asarray if mixed is None else self._shuffled(mixed, seed, epoch)

        def describe() -> str:
            return f"stream of {size}" + (f" shuffled in windows of {mixed}" if mixed else "")

        shards = self._store.shards
        if isinstance(shards, CachedShards):
            return Order(size, lookup, describe, window, remote=shards)
        return Order(size, lookup, describe, window, shards.read_ahead)

    def _shuffled(self, window: int, seed: int, epoch: int) -> Lookup:
        starts = np.array(self._store.index.starts)
        count, size = len(starts) - 1, int(starts[-1])
        shards = permute(np.arange(count), count, derive_key("shards", seed, epoch))
        new_starts = np.append(0, np.diff(starts)[shards].cumsum())

        def lookup(positions: Indices) -> Indices:
            numbers, places = np.divmod(positions, window)
            for number in np.unique(numbers).tolist():
                own, length = numbers == number, min(window, size - number * window)
                places[own] = permute(
                    places[own], length, derive_key("window", seed, epoch, number)
                )
            places += numbers * window
            turns = np.searchsorted(new_starts, places, "right") - 1
            records: Indices = starts[shards[turns]] + places - new_starts[turns]
            return records

        return lookup

    def __iter__(self) -> Iterator[Any]:
        """This rank's samples. In a worker of torch's DataLoader, that worker's part of them."""
        order, world = self._order(self.shuffle), self._world()
        share = Share(order.size, (), world, contiguous=True)
        seed, start, stop = self.seed or 0, 0, share.length
        if worker := get_worker_info():
            start, stop = (n * stop // worker.num_workers for n in (worker.id, worker.id + 1))
            if world.size == 1 and self._request is None:
                # torch's workers get a fresh copy each epoch, whose count would stay at 0.
                seed = derive_key(seed, worker.seed - worker.id)
        lookup = order.lookup(seed, self._take_epoch())
        cuts = cut_batches(order, lookup, share, start, stop, self._store.records_per_read)
        return (rendered(sample) for cut in cuts for sample in self._samples(cut.indices))

    def _samples(self, indices: Indices) -> Iterator[Any]:
        try:
            rows = self._store.rows(indices, self._records._decoder)
        except RecordError:  # Those before the damaged one are still delivered.
            return map(self._records._sample, indices.tolist())
        return map(self._records._finished, indices.tolist(), rows)
