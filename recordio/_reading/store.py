"""An opened dataset: what it holds, and its values by record number."""

from __future__ import annotations

import bisect
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from recordio._common import (
    CorruptRecordError,
    Indices,
    Record,
    RecordError,
    Value,
    kernels,
)
from recordio._format import (
    INDEX_NAME,
    MALFORMED,
    Decoder,
    FieldView,
    Index,
    features_in,
    field_views,
    idx,
    is_bulky,
    load_index,
    places_of,
    refuse_later_release,
)
from recordio._reading.cached import CachedShards
from recordio._reading.large_records import LargeRecords
from recordio._reading.locating import dataset_folder, require_files, unindexed_parts
from recordio._reading.mapped import MappedShards
from recordio._reading.parts import locate_frames, read_parts, sample_parts
from recordio._reading.scanning import scan
from recordio._reading.shards import Shards
from recordio._reading.streamed import StreamedShards
from recordio._storage import (
    DiskCache,
    Folder,
    LocalFolder,
    Location,
    Options,
    RemoteFolder,
)

_BATCH_BYTES, _BATCH_RECORDS = 1 << 20, 256
_REMOTE_BATCHES = 32  # Read at once from a URL, where each read waits for a reply.
_MOST_MEAN_FOR_VIEWS = 1 << 15
_LEAST_MEAN_FOR_PARTS = 1 << 18  # Below this, finding a record's fields costs more than reading it.


class Layer(NamedTuple):
    """Shards that a dataset reads. `numbers_of` gives its records' numbers in them.

    For a record that has no value in this layer, it gives that of a neighbour which has one.
    """

    store: Store
    numbers_of: Callable[[Indices], Indices]


class Store:
    """What Reader and the loader's datasets share. Safe across threads, forks and pickling."""

    stored_order: Indices | None = None  # The records as they lie in the shards, if that differs.

    def __init__(
        self,
        location: Location | Folder,
        verify: bool,
        storage_options: Options,
        cache: DiskCache | None = None,
        index: Index | None = None,
    ) -> None:
        self.folder, index_name = dataset_folder(location, storage_options)
        self.verify = verify
        self._cache = cache  # Only a stream has one, and uses it only at a URL with an index.
        self.plain_parts: list[str] = []  # Only for a folder with no index.
        self._tables: list[bytes] | None = None
        try:
            self.index: Index = index or load_index(self.folder, index_name)
        except FileNotFoundError:
            self._open_unindexed(index_name)
        else:
            self._check_files_exist()
        self.shards = self._new_shards()

    def _open_unindexed(self, index_name: str) -> None:
        self.plain_parts = unindexed_parts(self.folder)
        # Parts of ours need their index, since nothing else shows that the last ones are there.
        has_sidecars = self.plain_parts[0] + idx.SUFFIX in self.folder.names()
        if has_sidecars or index_name != INDEX_NAME:
            raise idx.unusable(self.folder.locate(index_name), "is missing")
        self.index = sample_parts(self.folder, self.plain_parts)

    def _check_files_exist(self) -> None:
        require_files(self.folder, self.index)

    def _new_shards(self) -> Shards:
        if kernels is not None and isinstance(self.folder, LocalFolder) and not self.plain_parts:
            kind = StreamedShards if self._cache else MappedShards
            return kind(self.folder, self.index, self.verify)
        if self._cache and isinstance(self.folder, RemoteFolder) and not self.plain_parts:
            return CachedShards(self.folder, self.index, self._cache)
        return Shards(self.folder, self.index, self.verify, self._tables)

    def __getstate__(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self).items() if k not in ("shards", "large_records")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.shards = self._new_shards()

    def forget_appends(self, shards: int) -> None:
        """Stand for the dataset as it was when it had this many shards."""
        self.index = Index(self.index.fields, self.index.classes, self.index.shards[:shards])
        self.shards = self._new_shards()

    @property
    def folders(self) -> list[Folder]:
        """Its own, then those of any datasets that it is derived from."""
        return [self.folder]

    def layers(self, names: Sequence[str]) -> list[Layer]:
        """Those that hold these fields. The packed dataset is always the first."""
        return [Layer(self, np.asarray)]

    def holder(self, record: int, field: str) -> tuple[Store, int] | None:
        """The packed record that has this value, unless a derived dataset leaves it None."""
        return self, record

    def narrowed(self, start: int, stop: int) -> Store:
        """For the counted records from `start` up to `stop` alone, and so small to pickle."""
        index, tables = self.index, self._tables
        first = bisect.bisect_right(index.starts, start) - 1
        end = bisect.bisect_left(index.starts, stop)
        # One entry stands for all the shards before, so that records keep their numbers.
        before = [index.shards[0]._replace(records=index.starts[first])] if first else []
        narrow = Store.__new__(Store)
        narrow.__setstate__(
            {
                **self.__getstate__(),
                "index": Index(index.fields, [], [*before, *index.shards[first:end]]),
                "plain_parts": self.plain_parts[:1],
                "_tables": tables and [b""] * len(before) + tables[first:end],
            }
        )
        return narrow

    def count_records(self) -> int:
        """The number of records. Without an index, the first call reads every frame's length."""
        if self.plain_parts and self._tables is None:
            shards, tables, records = [], [], 0
            for name in self.plain_parts:
                shard, table = locate_frames(self.folder, name, records)
                shards.append(shard)
                tables.append(table)
                records += shard.records
            self.index = Index(self.index.fields, self.index.classes, shards)
            self.shards = Shards(self.folder, self.index, self.verify, tables)
            self._tables = tables
        return self.index.records

    def decoder(self, fields: Sequence[str] | None) -> Decoder:
        known = self.index.fields
        if isinstance(fields, str):
            raise TypeError(f"fields is a sequence of names: write fields=[{fields!r}]")
        for name in fields or ():
            if name not in known:
                raise RecordError(
                    f"{self.folder.locate()} has no field {name!r}. Choose from {list(known)}."
                )
        return Decoder(tuple(known if fields is None else fields), known)

    @functools.cached_property
    def large_records(self) -> LargeRecords:
        return LargeRecords(self.shards)

    def reads_in_parts(self, decoder: Decoder) -> bool:
        """Whether records tend to be large, and the decoder leaves out what may make them so."""
        index = self.index
        if index.bytes <= _LEAST_MEAN_FOR_PARTS * index.records or self._cache or self.plain_parts:
            return False
        bulky = {name for name, kind in index.fields.items() if is_bulky(kind)}
        left_out = index.fields.keys() - decoder.names
        return bool(left_out & bulky if bulky & {*decoder.names} else left_out)

    def message(self, record: int, decoder: Decoder) -> bytes:
        return self.shards.message(record)

    def messages(self, records: Indices, decoder: Decoder) -> list[bytes]:
        """Each has at least the decoder's fields."""
        if self.reads_in_parts(decoder):
            return self.large_records.messages(records, decoder.names)
        return self.shards.messages(records)

    def values(self, record: int, message: bytes, decoder: Decoder) -> list[Value]:
        try:
            return decoder.values(message)
        except (KeyError, *MALFORMED) as error:
            raise self.shards.damaged(record, self._cause(record, message, error)) from None

    def _cause(self, record: int, message: bytes, error: Exception) -> str:
        """Why a message does not decode. Where a later release wrote it, this raises instead."""
        refuse_later_release(message, f"record {record} of {self.folder.locate()}")
        return f"it has no field {error}" if isinstance(error, KeyError) else str(error)

    def field_views(self, records: Indices, decoder: Decoder) -> list[FieldView] | None:
        """For small records, of which it is quicker to take a field at a time."""
        if kernels is None or self.index.bytes > _MOST_MEAN_FOR_VIEWS * self.index.records:
            return None
        messages = self.messages(records, decoder)
        places = places_of(np.fromiter(map(len, messages), np.int64, len(messages)))
        return field_views(b"".join(messages), places, decoder.names)

    def rows(self, records: Indices, decoder: Decoder) -> list[list[Value]]:
        """Each record's values. The record numbers must be in range."""
        messages = self.messages(records, decoder)
        try:
            return list(map(decoder.values, messages))
        except (KeyError, *MALFORMED):
            pairs = zip(records.tolist(), messages, strict=True)
            return [self.values(record, message, decoder) for record, message in pairs]

    @property
    def records_per_read(self) -> int:
        """How many records to fetch at once when going through many."""
        mean_size = max(self.index.bytes // max(self.index.records, 1), 1)
        return max(1, min(_BATCH_RECORDS, _BATCH_BYTES // mean_size))

    @property
    def records_per_scan(self) -> int:
        """The same for a caller that is sure to want them all."""
        is_local = isinstance(self.folder, LocalFolder)
        return self.records_per_read * (1 if is_local else _REMOTE_BATCHES)

    def __iter__(self) -> Iterator[Record]:
        """Every record in order. All those before a damaged one are delivered."""
        decoder = self.decoder(None)
        if self.plain_parts:
            yield from self._iterate_parts(decoder)
            return
        for records, found in scan(self.shards, self.records_per_read, self.records_per_scan):
            if isinstance(found, RecordError):
                raise found
            for record, message in zip(records.tolist(), found, strict=True):
                yield self.whole_record(record, message, decoder)

    def records(self, numbers: Indices, decoder: Decoder) -> list[Record]:
        """Whole records. Those of a plain OneFlow part have the fields that they hold."""
        pairs = zip(numbers.tolist(), self.messages(numbers, decoder), strict=True)
        return [self.whole_record(number, message, decoder) for number, message in pairs]

    def whole_record(self, record: int, message: bytes, decoder: Decoder) -> Record:
        try:
            return _all_fields(message, decoder, self.index)
        except (KeyError, *MALFORMED) as error:
            raise self.shards.damaged(record, self._cause(record, message, error)) from None

    def _iterate_parts(self, decoder: Decoder) -> Iterator[Record]:
        for message, location, record, offset in read_parts(self.folder, self.plain_parts):
            try:
                values = _all_fields(message, decoder, self.index)
            except (KeyError, *MALFORMED) as error:
                cause = self._cause(record, message, error)
                raise CorruptRecordError(location, record, offset, cause) from None
            yield values


def _all_fields(message: bytes, decoder: Decoder, index: Index) -> Record:
    if not (index.shards and index.shards[0].checksummed):
        # Nothing makes the records of a plain OneFlow part share their fields.
        decoder = Decoder(tuple(features_in(message)) or decoder.names, index.fields)
    return dict(zip(decoder.names, decoder.values(message), strict=False))
