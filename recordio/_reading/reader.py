"""Reader: a dataset's records, in order or by number."""

from __future__ import annotations

import io
import operator
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, SupportsIndex

import numpy as np

from recordio._common import Array, Indices, Record, RecordError
from recordio._format import NONE, is_bulky
from recordio._reading.arrow import arrow_table
from recordio._reading.columns import shapes_of, values_of
from recordio._reading.derived import open_store
from recordio._reading.handles import array_of, file_of, handle_kind
from recordio._reading.lazy_array import LazyArray
from recordio._reading.store import Store
from recordio._storage import Location, Options

if TYPE_CHECKING:
    import pyarrow


class _NoIndexError(RecordError, TypeError):
    """Also a TypeError, which `list(reader)` takes to mean that the length is unknown."""


def require_index(store: Store) -> None:
    if store.plain_parts:
        folder = store.folder.locate()
        raise _NoIndexError(
            f"{folder} has no index, so it can only be read as a stream. "
            f"For a length and random access, run `recordio index {folder}`."
        )


def record_number(index: SupportsIndex, length: int) -> int:
    """`index` counted from the start, as a list would take it."""
    number = operator.index(index)
    if not -length <= number < length:
        raise IndexError(f"index {number} is out of range for a dataset of {length} records")
    return number % length


class Reader:
    """Reads the dataset at `path`: a folder, its index.json, or the URL of either.

    Records are dicts, and values come back with the type that they were written with. Every
    read is checked against its CRC32C unless `verify` is false. A reader may be shared by
    threads, forked and pickled. It takes no lock and writes nothing.
    """

    def __init__(
        self, path: Location, *, verify: bool = True, storage_options: Options = None
    ) -> None:
        self._store = open_store(path, verify, storage_options)
        self._decoder = self._store.decoder(None)
        self._closed = False

    @property
    def fields(self) -> dict[str, str]:
        """Each field's name and type, such as "int", "image" or "array[uint8]"."""
        return dict(self._store.index.fields)

    @property
    def classes(self) -> list[str]:
        """The class names, in the order of their labels; empty where none were stored."""
        return list(self._store.index.classes)

    def __len__(self) -> int:
        require_index(self._store)
        return self._store.index.records

    def __bool__(self) -> bool:
        return bool(self._store.plain_parts or self._store.index.records)

    def __getitem__(self, index: SupportsIndex) -> Record:
        store = self._open_store()
        record = record_number(index, len(self))
        return store.whole_record(record, store.shards.message(record), self._decoder)

    def read(
        self, indices: Iterable[SupportsIndex], fields: Sequence[str] | None = None
    ) -> list[Record]:
        """The records at `indices`, in that order. Large fields left out are not read."""
        store, records = self._open_store(), self._numbers(indices)
        if fields is None:
            return store.records(records, self._decoder)
        decoder = store.decoder(fields)
        return [dict(zip(decoder.names, row, strict=True)) for row in store.rows(records, decoder)]

    def open(self, index: SupportsIndex, field: str) -> io.BufferedIOBase | None:
        """A seekable binary file over a bytes or image field, or None where the value is None.

        Of a large value, only what is asked for is read. Every byte is verified.
        """
        return file_of(*self._place(index, field, "open"))

    def array(self, index: SupportsIndex, field: str) -> LazyArray | None:
        """The same for an array. It has `shape` and `dtype`, and indexing it gives NumPy arrays."""
        return array_of(*self._place(index, field, "array"))

    def _place(self, index: SupportsIndex, field: str, method: str) -> tuple[Store, int, str]:
        store = self._open_store()
        if (right := handle_kind(store, field)) != method and self.fields[field] != NONE:
            raise RecordError(
                f"field {field!r} is {self.fields[field]}; call reader.{right} for it"
            )
        return store, record_number(index, len(self)), field

    def column(self, field: str) -> Array:
        """That field of every record, as an array with a row for each.

        Numbers and short texts are read from the .col files, without touching the parts. The array
        is a masked one where numbers may be None, and holds objects where no dtype fits.
        """
        return values_of(self._indexed_store(), field)

    def shapes(self, field: str) -> Indices:
        """A row for each record: an array's shape, an image's height and width, or a list's length.

        They come from the .col files. The row of a None is all -1.
        """
        return shapes_of(self._indexed_store(), field)

    def to_arrow(self, fields: Sequence[str] | None = None) -> pyarrow.Table:
        """A table of these fields, or by default of those that hold a number or a text."""
        store = self._indexed_store()
        small = [name for name, kind in self.fields.items() if not is_bulky(kind)]
        return arrow_table(store, store.decoder(small if fields is None else fields).names)

    def _indexed_store(self) -> Store:
        require_index(self._store)
        return self._open_store()

    def as_records(self, indices: Iterable[SupportsIndex]) -> Iterator[Record]:
        """The records at `indices`, read about a megabyte at a time. `pack` reads this way."""
        store, records = self._open_store(), self._numbers(indices)
        step = store.records_per_read
        for start in range(0, len(records), step):
            yield from store.records(records[start : start + step], self._decoder)

    def __iter__(self) -> Iterator[Record]:
        return iter(self._open_store())

    def _numbers(self, indices: Iterable[SupportsIndex]) -> Indices:
        length = len(self)
        return np.array([record_number(index, length) for index in indices], np.int64)

    def _open_store(self) -> Store:
        if self._closed:
            raise RecordError(
                f"the reader of {self._store.folder.locate()} is closed; open another"
            )
        return self._store

    def close(self) -> None:
        """Release the shards. Records already read stay valid."""
        self._closed = True
        self._store.shards.close()

    def __enter__(self) -> Reader:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Reader({self._store.folder.locate()!r})"
