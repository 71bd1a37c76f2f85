"""An opened dataset: what it holds, and its values by record number."""

from __future__ import annotations

import bisect
import functools
import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from recordio._common import CorruptRecordError, Indices, RecordError, StorageError, kernels
from recordio._format import (
    INDEX_NAME,
    MALFORMED,
    WORK_FOLDER,
    Decoder,
    FieldView,
    Index,
    features_in,
    field_views,
    idx,
    is_bulky,
    load_index,
    not_a_dataset,
    places_of,
    refuse_later_release,
)
from recordio._reading.cached import CachedShards
from recordio._reading.large_records import LargeRecords
from recordio._reading.mapped import MappedShards
from recordio._reading.parts import find_parts, locate_frames, read_part, sample_parts
from recordio._reading.shards import Shards, missing_file
from recordio._reading.streamed import StreamedShards
from recordio._storage import (
    LOCK_NAME,
    DiskCache,
    Folder,
    LocalFolder,
    Location,
    Options,
    RemoteFolder,
    open_folder,
    split_query,
)

_BATCH_BYTES, _BATCH_RECORDS = 1 << 20, 256
_REMOTE_BATCHES = 32  # Read at once from a URL, where each read waits for a reply.
_MAX_LISTED_SHARDS = 20_000
_MOST_MEAN_FOR_VIEWS = 1 << 15
_LEAST_MEAN_FOR_PARTS = 1 << 18  # Below this, finding a record's fields costs more than reading it.


def dataset_folder(
    location: Location | Folder, storage_options: Options = None
) -> tuple[Folder, str]:
    """The folder of a dataset given as a folder or as its index file, and that file's name."""
    if isinstance(location, Folder):
        return location, INDEX_NAME
    text, query = split_query(os.fspath(location))
    name = INDEX_NAME
    if text.endswith(".json") and not os.path.isdir(text):
        name = os.path.basename(text)
        text = text[: -len(name)] or "."
    folder = open_folder(text + query, storage_options)
    if isinstance(folder, LocalFolder) and os.path.isfile(folder.path):
        raise not_a_dataset(folder.path)
    return folder, name


def _is_object(folder: Folder) -> bool:
    """Whether the URL of this folder is really that of a file."""
    try:
        return isinstance(folder, RemoteFolder) and bool(folder.read("", 0, 1))
    except (FileNotFoundError, StorageError):
        return False


def has_unfinished_pack(folder: Folder) -> bool:
    names = folder.names(WORK_FOLDER) if WORK_FOLDER in folder.names() else []
    return not all(name.startswith(LOCK_NAME) for name in names)


def require_finished(folder: Folder) -> None:
    if has_unfinished_pack(folder):
        raise RecordError(
            f"{folder.locate()} holds an unfinished pack. Run the same command again to finish it."
        )


def unindexed_parts(folder: Folder) -> list[str]:
    """The parts of a folder that has no index.json, unless they may be incomplete."""
    require_finished(folder)
    parts = find_parts(folder, folder.names())
    if not parts and _is_object(folder):
        raise not_a_dataset(folder.locate())
    if not parts:
        raise RecordError(
            f"{folder.locate()} is not a dataset: it has no {INDEX_NAME} and no part files. "
            "Check the path, or create one with `recordio pack`."
        )
    return parts


class Layer(NamedTuple):
    """Shards that a dataset reads, and the numbers there of its records, or of those nearest."""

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
        # Our own parts without their index: nothing says whether the last ones are there.
        has_sidecars = self.plain_parts[0] + idx.SUFFIX in self.folder.names()
        if has_sidecars or index_name != INDEX_NAME:
            raise idx.unusable(self.folder.locate(index_name), "is missing")
        self.index = sample_parts(self.folder, self.plain_parts)

    def _check_files_exist(self) -> None:
        # Better now than hours into an epoch. Listing an object store is too slow for this, and
        # so is a huge folder that every rank of a job lists at once.
        if isinstance(self.folder, LocalFolder) and len(self.index.shards) <= _MAX_LISTED_SHARDS:
            present = set(self.folder.names())
            for shard in self.index.shards:
                for name in (shard.name, shard.name + idx.SUFFIX):
                    if name not in present and not os.path.exists(self.folder.locate(name)):
                        raise missing_file(self.folder, name)

    def _new_shards(self) -> Shards:
        if kernels is not None and isinstance(self.folder, LocalFolder) and not self.plain_parts:
            kind = StreamedShards if self._cache else MappedShards
            return kind(self.folder, self.index, self.verify)
        if self._cache and isinstance(self.folder, RemoteFolder) and not self.plain_parts:
            return CachedShards(self.folder, self.index, self._cache)
        return Shards(self.folder, self.index, self.verify, self._tables)

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if name not in ("shards", "large_records")
        }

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

    def values(self, record: int, message: bytes, decoder: Decoder) -> list[Any]:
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

    def rows(self, records: Indices, decoder: Decoder) -> list[list[Any]]:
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
        return self.records_per_read * (
            1 if isinstance(self.folder, LocalFolder) else _REMOTE_BATCHES
        )

    def __iter__(self) -> Iterator[dict[str, Any]]:
        """Every record in order. All those before a damaged one are delivered."""
        if self.plain_parts:
            yield from self._iterate_parts()
            return
        decoder, start, step = self.decoder(None), 0, self.records_per_read
        while start < self.index.records:
            records = np.arange(start, min(start + step, self.index.records))
            for record, message in self._messages_until_failure(records):
                yield self.whole_record(record, message, decoder)
            # Reads start small, as a caller may want only the first record.
            start, step = start + step, min(2 * step, self.records_per_scan)

    def _messages_until_failure(self, records: Indices) -> Iterator[tuple[int, bytes]]:
        try:
            messages = self.shards.messages(records)
        except RecordError as error:
            # Asking again would multiply the retries that a server has already been given.
            is_outage = isinstance(error, StorageError) and isinstance(self.folder, RemoteFolder)
            if is_outage or len(records) == 1:
                raise
        else:
            yield from zip(records.tolist(), messages, strict=True)
            return
        for half in np.array_split(records, 2):
            yield from self._messages_until_failure(half)

    def records(self, numbers: Indices, decoder: Decoder) -> list[dict[str, Any]]:
        """Whole records. Those of a plain OneFlow part have the fields that they hold."""
        pairs = zip(numbers.tolist(), self.messages(numbers, decoder), strict=True)
        return [self.whole_record(number, message, decoder) for number, message in pairs]

    def whole_record(self, record: int, message: bytes, decoder: Decoder) -> dict[str, Any]:
        try:
            return _all_fields(message, decoder, self.index)
        except (KeyError, *MALFORMED) as error:
            raise self.shards.damaged(record, self._cause(record, message, error)) from None

    def _iterate_parts(self) -> Iterator[dict[str, Any]]:
        decoder, record = self.decoder(None), 0
        for name in self.plain_parts:
            for offset, message in read_part(self.folder, name, record):
                try:
                    values = _all_fields(message, decoder, self.index)
                except (KeyError, *MALFORMED) as error:
                    cause, location = self._cause(record, message, error), self.folder.locate(name)
                    raise CorruptRecordError(location, record, offset, cause) from None
                yield values
                record += 1


def _all_fields(message: bytes, decoder: Decoder, index: Index) -> dict[str, Any]:
    if not (index.shards and index.shards[0].checksummed):
        # Nothing makes the records of a plain OneFlow part share their fields.
        decoder = Decoder(tuple(features_in(message)) or decoder.names, index.fields)
    return dict(zip(decoder.names, decoder.values(message), strict=False))
