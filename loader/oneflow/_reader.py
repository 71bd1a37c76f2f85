"""OFRecordReader: named parts, read round and round."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator
from typing import Any, cast

import numpy as np

from loader._common import whole_number
from loader._order import Lookup, Share, World, cut_batches, given_world, job_world
from loader.dataset._record_stream import RecordStream
from loader.dataset._records import Records
from loader.oneflow._arguments import order_seed, require_local
from loader.oneflow._feed import Reader, full_batches
from loader.oneflow._records import RecordBatch
from recordio import RecordError
from recordio._common import Indices, derive_key, permute
from recordio._format import Index
from recordio._reading import Store, require_finished, sample_parts
from recordio._storage import DiskCache, Location, Options, cache_at
from recordio._writing import parse_size

_log = logging.getLogger("loader")


class _NamedParts(Store):
    """Only the parts that the caller names, through the folder's index where that has them."""

    def __init__(
        self, location: Location, names: list[str], options: Options, cache: DiskCache
    ) -> None:
        self._names = names
        super().__init__(location, True, options, cache)

    def _open_unindexed(self, index_name: str) -> None:
        require_finished(self.folder)
        present = set(self.folder.names())
        for name in self._names:
            if name not in present:
                found = sorted(other for other in present if other[-1].isdigit())
                example = f"{len(found)} such as {found[0]}" if found else "none"
                raise RecordError(
                    f"{self.folder.locate(name)} is missing; of numbered files, the folder has "
                    f"{example}. Check the path, data_part_num, part_name_prefix and "
                    "part_name_suffix_length, which is 5 for part-00000."
                )
        self.plain_parts = self._names
        self.index = sample_parts(self.folder, self._names)

    def _check_files_exist(self) -> None:
        index, count = self.index, len(self._names)
        if [shard.name for shard in index.shards[:count]] != self._names:
            self._open_unindexed("")
            return
        if count < len(index.shards):
            message = "reading %d of the %d parts of %s; data_part_num sets how many"
            _log.warning(message, count, len(index.shards), self.folder.locate())
        self.index = Index(index.fields, index.classes, index.shards[:count])
        super()._check_files_exist()


class _Stream(RecordStream):
    """RecordStream's order and reading ahead, over a store that is already open."""

    def __init__(self, store: Store, window: int | None) -> None:
        self._store = store
        self._records = Records(store, (), "RGB", False, False, None, None)
        self._window = window

    def runs(self, size: int, world: World, seed: int, moves_parts: bool) -> Iterator[Indices]:
        """This rank's records, epoch after epoch."""
        order = self._order(shuffle=self._window is not None)
        share = Share(order.size, (), world, contiguous=True)
        for epoch in itertools.count():
            if epoch and moves_parts and self._window is None:
                lookup = self._parts_shuffled(seed, epoch)
            else:
                lookup = order.lookup(seed, epoch)
            for cut in cut_batches(order, lookup, share, 0, share.length, size):
                yield cut.indices

    def _parts_shuffled(self, seed: int, epoch: int) -> Lookup:
        starts = np.array(self._store.index.starts)
        count = len(starts) - 1
        parts = permute(np.arange(count), count, derive_key("shards", seed, epoch))
        ends = np.diff(starts)[parts].cumsum()
        shifts = starts[parts + 1] - ends
        return lambda positions: positions + shifts[np.searchsorted(ends, positions, "right")]


class OFRecordReader(Reader):
    """Each call gives the next `batch_size` records for the decoders, wrapping round for ever.

    It reads `data_part_num` parts of a OneFlow folder or a packed dataset. Their names are the
    prefix and a number, padded with zeros to `part_name_suffix_length` digits.

    `random_shuffle` takes the parts in a new order each epoch, and mixes records within windows of
    `shuffle_buffer_size`. `shuffle_after_epoch` alone only reorders the parts, from the second
    epoch. Either way an epoch has each record once, and ranks split it evenly.

    `num_workers` threads, by default one a core up to 8, read ahead, and also run the image
    operators ahead once the same chain has been called on two batches in a row. The last three
    arguments are RecordStream's.
    """

    def __init__(
        self,
        ofrecord_dir: Location,
        batch_size: int = 1,
        data_part_num: int = 1,
        part_name_prefix: str = "part-",
        part_name_suffix_length: int = -1,
        random_shuffle: bool = False,
        shuffle_buffer_size: int = 1024,
        shuffle_after_epoch: bool = False,
        random_seed: int | None = -1,
        device: Any = None,
        placement: Any = None,
        sbp: Any = None,
        name: str | None = None,
        *,
        num_workers: int | None = None,
        world_size: int | None = None,
        rank: int | None = None,
        storage_options: Options = None,
        cache_dir: Location | None = None,
        cache_size: int | str = "20GB",
    ) -> None:
        require_local(device, placement, sbp)
        size = whole_number("batch_size", batch_size, 1)
        digits = whole_number("part_name_suffix_length", part_name_suffix_length, -1)
        numbers = range(whole_number("data_part_num", data_part_num, 1))
        names = [part_name_prefix + str(number).zfill(digits) for number in numbers]
        window = whole_number("shuffle_buffer_size", shuffle_buffer_size, 1)
        world = given_world(world_size, rank) or job_world()
        cache = cache_at(cache_dir, parse_size(cache_size))
        store = _NamedParts(ofrecord_dir, names, storage_options, cache)
        store.count_records()
        stream = _Stream(store, window if random_shuffle else None)
        runs = stream.runs(size, world, order_seed(random_seed, world), bool(shuffle_after_epoch))
        batches = (RecordBatch(store, indices) for indices in full_batches(runs, size))
        super().__init__(batches, num_workers)

    def __call__(self) -> RecordBatch:
        batch = cast(RecordBatch, self._feed.take())
        batch.load()
        return batch
