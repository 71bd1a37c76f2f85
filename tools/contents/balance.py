"""Counts the records of each class."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from recordio._common import derive_key, permute
from recordio._format import BOX_LABELS, LABEL, hot_labels
from recordio._reading import Store

from .values import as_label, class_name, label_field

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


def _counted_field(record: dict[str, Any], classes: list[str]) -> str | None:
    if hot_labels(record.get(LABEL), classes) is not None:
        return LABEL
    return label_field(record) or _box_labels_field(record)


def _box_labels_field(record: dict[str, Any]) -> str | None:
    return BOX_LABELS if isinstance(record.get(BOX_LABELS), np.ndarray) else None


def _labels_in(record: dict[str, Any], field: str, classes: list[str]) -> set[int | None]:
    """An image counts once for each class that it shows."""
    if (labels := hot_labels(record.get(field), classes)) is not None:
        return set(labels)
    if field == _box_labels_field(record):
        return set(map(as_label, record[field].ravel()))
    return {as_label(record.get(field))}


def class_balance(store: Store, first: dict[str, Any], exact: bool) -> Balance | None:
    """Of all records if `exact`, else of a sample. None where `first` shows no labels."""
    field = _counted_field(first, store.index.classes)
    if field is None:
        return None
    index, step = store.index, store.records_per_read
    affordable = min(_READ_RECORDS, _READ_BYTES * index.records // index.bytes)
    size = index.records if exact else min(index.records, max(affordable, _LEAST_RECORDS))
    numbers = np.arange(size)
    if size < index.records:
        numbers = np.sort(permute(numbers, index.records, derive_key("info")))
    # Plain OneFlow records need not all have the field.
    decoder = store.decoder([field] if index.shards[0].checksummed else None)
    counts: Counter[int | None] = Counter(dict.fromkeys(range(len(index.classes)), 0))
    for start in range(0, size, step):
        for record in store.records(numbers[start : start + step], decoder):
            counts.update(_labels_in(record, field, index.classes))
        if len(counts) > len(index.classes) + _MOST_UNNAMED_CLASSES:
            return None
    labels = sorted(label for label in counts if label is not None)
    rows = [ClassCount(label, class_name(label, index.classes), counts[label]) for label in labels]
    return Balance(field, size, rows)
