"""One field of every record: from the .col files, and by reading the shards that have none."""

from __future__ import annotations

import functools
import itertools
import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from recordio._common import Array, Indices, RecordError, StorageError, Value
from recordio._format import (
    MALFORMED,
    Column,
    col,
    column_of,
    is_number,
    joined_columns,
    present_type,
    taken,
    to_text,
)
from recordio._reading.derived import DerivedStore
from recordio._reading.store import Store

_PLAIN_DTYPES = {"bool": "bool", "int": "int64", "float": "float64"}


class MixedRanksError(RecordError):
    """A field's values do not all have the number of axes that was asked for."""


def stored_columns(store: Store, field: str, *parts: str) -> list[Column | None]:
    """For each shard, what its .col file has of these parts, or None if it has no sound one.

    A derived dataset counts as one shard.
    """
    store.decoder([field])  # Refuses an unknown field.
    if isinstance(store, DerivedStore):
        return [_derived_column(store, field, parts)]
    read = functools.partial(_stored_column, store, field, parts)
    return store.folder.map(read, range(len(store.index.shards)))


def _derived_column(store: DerivedStore, field: str, parts: Sequence[str]) -> Column | None:
    """Takes each record's row from the base's columns, followed by its own."""
    overlay, records = store.shards, np.arange(store.index.records)
    found: list[Column | None] = [Column(np.zeros(1, bool))]
    rows, length = np.zeros(len(records), np.int64), 1
    if overlay.inherited([field]):
        found = stored_columns(store.base, field, *parts)
        rows, length = overlay.in_base(records), store.base.index.records
    if patch := overlay.patches.get(field):
        found += stored_columns(patch.store, field, *parts)
        places, own = patch.find(records)
        rows[places] = length + own
    columns = [column for column in found if column]
    return taken(joined_columns(columns), rows) if 0 < len(columns) == len(found) else None


def _stored_column(store: Store, field: str, parts: Sequence[str], number: int) -> Column | None:
    folder, shard = store.folder, store.index.shards[number]
    read = functools.partial(folder.read, shard.name + col.SUFFIX)
    try:
        return col.ColumnFile(read(0, col.FIRST_READ), read, shard).column(field, *parts)
    except (FileNotFoundError, StorageError):
        return None  # A bucket may refuse to say that it has no such file.
    except (KeyError, RecursionError, *MALFORMED):
        warnings.warn(
            f"{folder.locate(shard.name + col.SUFFIX)} is damaged or belongs to another shard, so "
            "the records are read instead. Rebuild it with `recordio index` on its folder.",
            stacklevel=1,
        )
        return None


def _scanned(store: Store, field: str, number: int) -> Iterator[list[Value]]:
    starts = [0, store.index.records] if isinstance(store, DerivedStore) else store.index.starts
    decoder, (start, end) = store.decoder([field]), starts[number : number + 2]
    for first in range(start, end, step := store.records_per_scan):
        yield [row[0] for row in store.rows(np.arange(first, min(first + step, end)), decoder)]


def shapes_of(store: Store, field: str) -> Indices:
    columns = [
        stored
        if stored and (stored.shapes is not None or not stored.present.any())
        else joined_columns([column_of([]), *map(column_of, _scanned(store, field, number))])
        for number, stored in enumerate(stored_columns(store, field, "shapes"))
    ]
    if not any(column.present.any() for column in columns):
        return np.empty((store.index.records, 0), np.int64)
    present, shapes, *_ = joined_columns(columns)
    if shapes is None:
        raise MixedRanksError(
            f"the values of field {field!r} in {store.folder.locate()} differ in their number of "
            "axes, so their shapes make no table. Take each from reader.array(index, field).shape."
        )
    return _spread(shapes.astype(np.int64), present, -1)


def values_of(store: Store, field: str) -> Array:
    kind = store.index.fields.get(field, "")
    stored = stored_columns(store, field, "numbers", "text_sizes", "text")
    pieces = [
        piece
        for number, column in enumerate(stored)
        for piece in _from_column(column) or map(_from_values, _scanned(store, field, number))
    ]
    present = np.concatenate([np.empty(0, bool), *(present for present, _ in pieces)])
    values = _joined([values for _, values in pieces if len(values)], _dtype_for(kind))
    if present_type(kind) == kind and present.all():
        return values
    if values.ndim == 1 and is_number(values.dtype):
        return np.ma.array(_spread(values, present, 0), mask=~present)
    return _spread(values if values.dtype == object else _objects(list(values)), present, None)


def _dtype_for(kind: str) -> str | None:
    """Of numbers, which a .col file may hold in a narrower one."""
    return (
        "int64" if present_type(kind) == "scalar[int64]" else _PLAIN_DTYPES.get(present_type(kind))
    )


def _from_column(column: Column | None) -> list[tuple[Array, Array]]:
    if column is None:
        return []
    if column.text is not None and column.text_sizes is not None:
        text, ends = column.text.tobytes(), column.text_sizes.cumsum().tolist()
        try:
            texts = [to_text(text[start:end]) for start, end in itertools.pairwise([0, *ends])]
        except UnicodeError:  # Reading the records says which one is at fault.
            return []
        return [(column.present, _objects(texts))]
    if column.numbers is not None:
        return [(column.present, column.numbers)]
    return [] if column.present.any() else [(column.present, np.empty(0))]


def _from_values(values: list[Value]) -> tuple[Array, Array]:
    present = np.array([value is not None for value in values])
    values = [value for value in values if value is not None]
    if all(isinstance(value, np.ndarray | np.generic) for value in values):
        is_alike = len({value.shape for value in values}) == 1
        return present, np.array(values) if is_alike else _objects(values)
    numbers = column_of(values).numbers
    return present, _objects(values) if numbers is None else numbers


def _objects(values: Sequence[object]) -> Array:
    return np.fromiter(values, object, len(values))


def _joined(pieces: list[Array], dtype: str | None) -> Array:
    if not pieces:
        return np.empty(0, dtype or object)
    if len({piece.shape[1:] for piece in pieces}) == 1 and all(p.dtype != object for p in pieces):
        return np.concatenate(pieces, dtype=dtype)
    return np.concatenate([p if p.dtype == object else _objects(_rows(p, dtype)) for p in pieces])


def _rows(array: Array, dtype: str | None) -> list[object]:
    return list(array.tolist() if dtype else array)


def _spread(rows: Array, present: Array, gap: object) -> Array:
    if present.all():
        return rows
    spread = np.full((len(present), *rows.shape[1:]), gap, rows.dtype)
    spread[present] = rows
    return spread
