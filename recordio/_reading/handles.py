"""Files and arrays that stand for stored values, and read them on demand."""

from __future__ import annotations

import contextlib

import numpy as np

from recordio._common import RecordError, Value
from recordio._format import MALFORMED, NONE, dtype_of, present_type
from recordio._reading.lazy_array import LazyArray
from recordio._reading.store import Store
from recordio._reading.stretch import InMemory
from recordio._reading.value_file import ValueFile
from recordio._storage import LocalFolder
from recordio.ofrecord_pb2 import Encoding

HANDLE_TYPES = LazyArray, ValueFile

# Decoders make many small reads, and at a URL each request waits for a reply.
_LOCAL_AHEAD, _REMOTE_AHEAD = 1 << 16, 1 << 18


def handle_kind(store: Store, field: str) -> str:
    """The method of Reader that takes this field: "open" or "array"."""
    store.decoder([field])  # Refuses an unknown field.
    kind = present_type(store.index.fields[field])
    if kind not in ("bytes", "image", NONE) and not kind.startswith("array"):
        raise RecordError(
            f"field {field!r} of {store.folder.locate()} is {kind}, and only bytes, images and "
            "arrays can be read in parts. Read it whole."
        )
    return "array" if kind.startswith("array") else "open"


def file_of(store: Store, record: int, field: str) -> ValueFile | None:
    if (holder := store.holder(record, field)) is None:
        return None
    store, record = holder
    ahead = _LOCAL_AHEAD if isinstance(store.folder, LocalFolder) else _REMOTE_AHEAD
    found = store.large_records.value(record, field)
    if found and found[0].kind in (Encoding.BYTES, Encoding.IMAGE):
        return ValueFile(found[1], ahead)
    value = _whole(store, record, field)
    return None if value is None else ValueFile(InMemory(bytes(value)))


def array_of(store: Store, record: int, field: str) -> LazyArray | None:
    if (holder := store.holder(record, field)) is None:
        return None
    store, record = holder
    found = store.large_records.value(record, field)
    if found and found[0].kind == Encoding.ARRAY:
        with contextlib.suppress(*MALFORMED):  # Reading it whole says what is wrong.
            return LazyArray(found[1], dtype_of(found[0].dtype), tuple(found[0].shape))
    value = _whole(store, record, field)
    return None if value is None else LazyArray(InMemory(value.tobytes()), value.dtype, value.shape)


def _whole(store: Store, record: int, field: str) -> Value:
    (message,) = store.large_records.messages(np.array([record]), [field])
    return store.values(record, message, store.decoder([field]))[0]
