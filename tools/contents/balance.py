"""Counts the records of each class."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from recordio._format import BOX_LABELS
from recordio._reading import Store

from .sampling import sample_of
from .sizes import whole_column
from .values import as_label, class_name, label_field, labels_in

_READ_BYTES, _READ_RECORDS, _LEAST_RECORDS = 256 * 10**6, 200_000, 100
_MOST_UNNAMED_CLASSES = 10_000  # More different numbers than this are no classes.


@dataclass
class ClassCount:
    label: int
    name: str | None
    records: int


@dataclass
class Balance:
    field: str
    counted: int  # The records that were read.
    classes: list[ClassCount]


def class_balance(store: Store, first: dict[str, object], exact: bool) -> Balance | None:
    """Of all records if `exact` or quick, else of a sample. None where `first` shows no labels."""
    index, step = store.index, store.records_per_read
    has_boxes = isinstance(first.get(BOX_LABELS), np.ndarray)
    # A label that is None in the first record shows only in its field's type.
    kinds = index.fields.items()
    typed = {name: 0 for name, kind in kinds if re.match(r"optional\[(scalar\[)?u?int", kind)}
    field = label_field({**first, **typed}, index.classes) or (BOX_LABELS if has_boxes else None)
    if field is None:
        return None
    counts: Counter[int | None] = Counter(dict.fromkeys(range(len(index.classes)), 0))
    column = whole_column(store, field, "numbers", exact)
    if column and column.numbers is not None and column.numbers.dtype.kind in "iu":
        labels, times = np.unique(column.numbers, return_counts=True)
        counts.update(dict(zip(labels.tolist(), times.tolist(), strict=True)))
        return _balance(field, index.records, counts, index.classes)
    affordable = min(_READ_RECORDS, _READ_BYTES * index.records // index.bytes)
    count = index.records if exact else max(affordable, _LEAST_RECORDS)
    numbers = sample_of(index.records, count, "info")
    # Plain OneFlow records need not all have the field.
    decoder = store.decoder([field] if index.shards[0].checksummed else None)
    for start in range(0, len(numbers), step):
        for record in store.records(numbers[start : start + step], decoder):
            value = record.get(field)
            if field == BOX_LABELS and isinstance(value, np.ndarray):
                counts.update({*map(as_label, value.flat)})  # Once for each class in the image.
            else:
                counts.update(labels_in(value, index.classes) or ())
        if len(counts) > len(index.classes) + _MOST_UNNAMED_CLASSES:
            break
    return _balance(field, len(numbers), counts, index.classes)


def _balance(
    field: str, size: int, counts: Counter[int | None], classes: list[str]
) -> Balance | None:
    if len(counts) > len(classes) + _MOST_UNNAMED_CLASSES:
        return None
    labels = sorted(label for label in counts if label is not None)
    rows = [ClassCount(label, class_name(label, classes), counts[label]) for label in labels]
    return Balance(field, size, rows)
