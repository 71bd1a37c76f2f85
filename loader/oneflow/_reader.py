"""OFRecordReader: named parts, read round and round."""

from __future__ import annotations

import itertools
import logging
from collections.abc import Iterator

import numpy as np

from loader._common import whole_number
from loader._order import World, given_world, job_world
from loader._sources import shards_shuffled, stream_order
from loader.oneflow._arguments import order_seed, require_local
from loader.oneflow._feed import Reader
from loader.oneflow._records import RecordBatch
from recordio import RecordError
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


def _batches(
    store: Store, window: int | None, size: int, world: World, seed: int, moves_parts: bool
) -> Iterator[RecordBatch]:
    """This rank's records in a RecordStream's order. A batch goes on into the next epoch."""
    order = stream_order(store, window, shuffle=window is not None)
    share, rest = order.share(world), np.empty(0, np.int64)
    for epoch in itertools.count():
        only_parts_move = epoch and moves_parts and window is None
        lookup = (
            shards_shuffled(store, seed, epoch) if only_parts_move else order.lookup(seed, epoch)
        )
        for batch in order.batches(lookup, share, size):
            rest = np.concatenate([rest, batch.indices])
            if len(rest) >= size:
                yield RecordBatch(store, rest[:size])
                rest = rest[size:]


class OFRecordReader(Reader[RecordBatch]):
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
        device: object = None,
        placement: object = None,
        sbp: object = None,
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
        mixed, seed = window if random_shuffle else None, order_seed(random_seed, world)
        batches = _batches(store, mixed, size, world, seed, bool(shuffle_after_epoch))
        super().__init__(batches, num_workers)

    def __call__(self) -> RecordBatch:
        return self._take()
