"""Tells whether a dataset's records are so grouped by class that a stream cannot mix them."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from recordio._common import Indices
from recordio._format import BOX_LABELS, Index
from recordio._reading import Store

_LABEL_NAME = re.compile(r"(?<![a-z])(labels?|class(es)?|cls|category|targets?|y)(?![a-z])", re.I)
_BATCHES, _BATCH_SIZE, _LEAST_BATCH_SIZE, _MOST_BYTES = 16, 32, 8, 128 << 20
_LEAST_VARIETY = 0.75  # Of a mixed batch's number of labels. Chance stays well above it.


def field_in_class_order(store: Store) -> str | None:
    """The field of labels, if a batch of records that lie close together has too few of them.

    The same labels, dealt out again at random, say how many a batch should have.
    """
    fields = list(filter(_LABEL_NAME.search, store.index.fields))
    rng = np.random.default_rng(0)
    batches = _close_batches(store.index, rng) if fields else []
    if not batches:
        return None
    decoder, size = store.decoder(fields), len(batches[0])
    rows = [
        list(map(_label, fields, row)) for batch in batches for row in store.rows(batch, decoder)
    ]
    dealt = [rows[at] for at in rng.permutation(len(rows))]
    for column, field in enumerate(fields):
        found, due = (_variety([row[column] for row in each], size) for each in (rows, dealt))
        if found < _LEAST_VARIETY * due:
            return field
    return None


def _close_batches(index: Index, rng: np.random.Generator) -> list[Indices]:
    """Each is drawn from one run of half a window, since a window holds two shards."""
    records, window = index.records, index.window
    if window >= records:
        return []
    runs = round(2 * records / window)
    length, chosen = records // runs, min(runs, _BATCHES)
    affordable = _MOST_BYTES * records // index.bytes // _BATCHES
    size = max(min(affordable, _BATCH_SIZE), _LEAST_BATCH_SIZE)
    shape = min(_BATCHES // chosen, length // size), size
    starts = np.linspace(0, runs - 1, chosen).round().astype(np.int64) * records // runs
    return [batch for start in starts for batch in start + rng.choice(length, shape, replace=False)]


def _label(field: str, value: ArrayLike) -> Hashable:
    """Several labels, or a one-hot row, count as one label."""
    if field == BOX_LABELS or "object/" in field:
        value = np.unique(value)
    return hash(value.tobytes() if isinstance(value, np.ndarray) else repr(value))


def _variety(labels: Sequence[Hashable], size: int) -> int:
    return sum(len(set(labels[start : start + size])) for start in range(0, len(labels), size))
