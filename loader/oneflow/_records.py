"""The batches of records that decoders take: a reader's, or the user's own."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from loader.oneflow._rendering import Batch
from recordio import Image, RecordError
from recordio._common import Indices
from recordio._reading import Store


class RecordBatch(Batch):
    """Records that are read and checked, but not decoded. Indexing gives one as a dict."""

    def __init__(self, store: Store, indices: Indices) -> None:
        super().__init__()
        self._store = store
        self._indices = indices

    def load(self) -> None:
        self._messages = self._store.shards.messages(self._indices)

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, row: int) -> dict[str, Any]:
        store = self._store
        return store.whole_record(int(self._indices[row]), self._messages[row], store.decoder(None))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.__getitem__, range(len(self)))

    def column(self, name: str) -> list[object]:
        store, decoder = self._store, self._store.decoder([name])
        pairs = zip(self._indices.tolist(), self._messages, strict=True)
        return [store.values(record, message, decoder)[0] for record, message in pairs]

    def describe(self, row: int) -> str:
        return f"record {self._indices[row]} of {self._store.folder.locate()}"

    def __repr__(self) -> str:
        return f"RecordBatch({len(self)} records of {self._store.folder.locate()!r})"


class Column(Batch):
    """One field of records that the user has read."""

    def __init__(self, values: Sequence[object]) -> None:
        super().__init__()
        if not len(values):
            raise ValueError("the batch has no records")
        self._values = values

    def __len__(self) -> int:
        return len(self._values)

    def column(self, name: str) -> Sequence[object]:
        return self._values

    def describe(self, row: int) -> str:
        return f"record {row} of the batch"


Records = RecordBatch | Column


def as_records(records: object, name: str) -> Records:
    """Takes a reader's batch, a list of dicts, or a dict of columns."""
    if isinstance(records, RecordBatch):
        return records
    rows = [records] if isinstance(records, Mapping) else records
    if not isinstance(rows, Sequence) or not all(isinstance(row, Mapping) for row in rows):
        raise TypeError(
            "a decoder takes what calling a reader gives, a list of dicts, or a dict of columns, "
            f"not {type(records).__name__}"
        )
    for row in rows:
        if name not in row:
            raise RecordError(f"a record has no field {name!r}. Choose from {list(row)}.")
    return Column(records[name] if isinstance(records, Mapping) else [row[name] for row in rows])


def single_bytes(value: object) -> bytes | memoryview | None:
    """The value's bytes, if OneFlow would store it as a bytes list of one."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if isinstance(value, Image):
        return value._data
    if isinstance(value, str):
        return value.encode("utf-8", "surrogatepass")
    return bytes(value) if isinstance(value, bytes | bytearray | memoryview) else None


def require_bytes(value: object) -> bytes | memoryview:
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype in (np.int8, np.uint8):
        return value.tobytes()
    data = single_bytes(value)
    if data is None:
        found = f"a list of {len(value)}" if isinstance(value, list) else type(value).__name__
        raise ValueError(
            f"expected one value of bytes, not {found}; OFRecordRawDecoder reads numbers, and "
            "indexing the batch gives any field"
        )
    return data
