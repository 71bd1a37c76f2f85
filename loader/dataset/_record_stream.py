"""Packed records, in an order that reads the shards from start to end."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from loader._common import (
    Draws,
    Sample,
    Stage,
    flag,
    optional_seed,
    scope,
    whole_number,
)
from loader._order import EpochCounter, Traversal, given_world
from loader._pixels import rendered
from loader._sources import Traversable, Units, stream_order
from loader.dataset._ranked_stream import RankedStream
from loader.dataset._records import Records
from loader.dataset._stream_part import StreamPart
from recordio import RecordError
from recordio._common import Indices
from recordio._reading import open_store
from recordio._storage import Location, Options, cache_at
from recordio._writing import parse_size


class RecordStream(EpochCounter, RankedStream, Traversable):
    """Streams the packed dataset, or the plain OneFlow folder, at `path`.

    With `shuffle`, each epoch takes the shards in a new order and mixes their records within
    windows of `window` records, by default about two shards' worth. Every record comes exactly
    once an epoch. Each rank reads one run of it, and all ranks' runs are equally long: a short one
    repeats its last record.

    From a URL, shards are downloaded ahead into `cache_dir`, by default ~/.cache/recordio, which a
    machine's ranks share. It exceeds `cache_size` by no more than the shards in use. The other
    arguments are RecordDataset's.
    """

    _reading: Draws | None = None  # Stands for the pass of the loader that last read this stream.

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
        transform: Stage | None = None,
        target_transform: Stage | None = None,
        verify: bool = True,
        storage_options: Options = None,
        cache_dir: Location | None = None,
        cache_size: int | str = "20GB",
    ) -> None:
        cache = cache_at(cache_dir, parse_size(cache_size))
        self._store = open_store(path, verify, storage_options, cache)
        self._records = Records(
            self._store, fields, color, decode, reduced_decode, transform, target_transform
        )
        self.fields = self._records.fields
        self.order = self._records.order
        self.classes = self._records.classes
        self.shuffle = flag("shuffle", shuffle)
        self.seed = optional_seed(seed)
        self._window = None if window is None else whole_number("window", window, 1)
        self._given_world = given_world(world_size, rank)
        self._firsts: dict[int, int] = {}  # For each of a loader's epochs, the first of ours in it.

    @property
    def fingerprint(self) -> str:
        return self._records.fingerprint

    def _inner_stages(self) -> list[Records]:
        return [self._records]

    def _traversal(self, shuffle: bool, units: Units | None = None) -> Traversal:
        order = stream_order(self._store, self._window, self.shuffle or shuffle, self.fields, units)
        return Traversal(self._records, order, self.seed, self._given_world)

    def __iter__(self) -> Iterator[Sample]:
        """This rank's samples. In a worker of torch's DataLoader, that worker's part of them."""
        order = self._traversal(False).order
        part = StreamPart(order, self._reader())
        epoch = self._take_epoch()
        lookup, share = part.take(self.seed or 0, epoch, self._request is not None, self.shuffle)
        batches = order.batches(lookup, share, self._store.records_per_read)
        return (sample for batch in batches for sample in self._samples(batch.indices))

    def _take_epoch(self) -> int:
        """Within a user's stream that does not pass `set_epoch` on, keep up with the loader."""
        reading = scope.draws
        if reading and reading.epoch is not None and reading is not self._reading:
            self._reading = reading
            if self._request is None:
                self.epoch = self._firsts.setdefault(reading.epoch, max(self.epoch, reading.epoch))
        return super()._take_epoch()

    def _samples(self, indices: Indices) -> Iterator[Sample]:
        try:
            stored = self._records._stored(indices)
        except RecordError:  # Those before the damaged one are still delivered.
            stored = map(self._records._sample, indices.tolist())
        transform = self._records._own_transform()
        return map(rendered, map(transform, stored) if transform else stored)
