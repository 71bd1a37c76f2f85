"""Copies stretches of records' sequences into a batch."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from recordio._common import Array, Indices, RecordError, Value
from recordio._format import blocks, to_bytes
from recordio._reading.handles import array_of
from recordio._reading.store import Store

_LONG = blocks.LARGE // 4  # With fewer items, a record seldom has checksums for its parts.


def copy_pieces(store: Store, records: Indices, pieces: Indices, out: Mapping[str, Array]) -> None:
    """Fill parts of a flat array for each field of `out`.

    `pieces` has a row for each record: where the stretch starts, its length, its place in `out`,
    and the length of the whole sequence.
    """
    is_long = pieces[:, 3] >= _LONG
    if np.count_nonzero(is_long) and all("array[" in store.index.fields[name] for name in out):
        for record, piece in zip(records[is_long].tolist(), pieces[is_long].tolist(), strict=True):
            for name, flat in out.items():  # A lazy array reads only the stretch.
                _copy(store, record, name, array_of(store, record, name), piece, flat)
        records, pieces = records[~is_long], pieces[~is_long]
    decoder = store.decoder(list(out))
    columns = [(to_bytes(name), it.dtype.str.encode(), it, pieces) for name, it in out.items()]
    if not store.reads_in_parts(decoder) and store.shards.gather(records, columns):
        return
    distinct = np.unique(records)
    values = dict(zip(distinct.tolist(), store.rows(distinct, decoder), strict=True))
    for record, piece in zip(records.tolist(), pieces.tolist(), strict=True):
        for (name, flat), value in zip(out.items(), values[record], strict=True):
            _copy(store, record, name, value, piece, flat)


def _copy(
    store: Store, record: int, name: str, value: Value, piece: list[int], flat: Array
) -> None:
    start, count, place, _ = piece
    items = np.asarray(() if value is None else value[start : start + count])
    if flat.dtype == bool and items.dtype.kind in "iu" and np.isin(items, (0, 1)).all():
        items = items.astype(bool)  # As the kernel does, for a mask that is spelt in both ways.
    if items.shape != (count,) or not np.can_cast(items.dtype, flat.dtype, "same_kind"):
        raise RecordError(
            f"field {name!r} of record {record} of {store.folder.locate()} is not a sequence of "
            f"{flat.dtype} like the others: it has {items!r:.60}. Store it with one dtype."
        )
    flat[place : place + count] = items
