"""The packed records behind a dataset, for plans that are made without reading any."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from loader._order import EpochCounter
from loader._sources.combined import Combined
from loader._sources.reading import batch_reader, in_range
from loader._sources.wrapped import WrappedDataset
from recordio._common import Array, Indices
from recordio._reading import Store


class Stored(NamedTuple):
    """A dataset of records, with the fields that it reads."""

    store: Store
    fields: tuple[str, ...]
    is_changed: bool  # Something makes other samples of the records.


def stored_in(dataset: Any) -> list[Stored]:
    """Those of a RecordDataset, or of the subsets and concatenations of such. Otherwise none."""
    if not isinstance(dataset, Combined):
        return [dataset._as_stored()] if hasattr(type(dataset), "_as_stored") else []
    members = list(map(stored_in, dataset.datasets))
    # A mix has other records in each epoch, and a user's `[]` may give any.
    if isinstance(dataset, EpochCounter) or batch_reader(dataset) is None or not all(members):
        return []
    changes = isinstance(dataset, WrappedDataset) and dataset._changes_samples
    return [it._replace(is_changed=it.is_changed or changes) for own in members for it in own]


def measured(dataset: Any, measure: Callable[[Store], Array]) -> Array:
    """For each sample, the row of its record in what `measure` gives for all of that store."""
    if not isinstance(dataset, Combined):
        return measure(dataset._store)[: len(dataset)]  # A subclass may claim fewer.
    tables = [measured(member, measure) for member in dataset.datasets]
    members, within = dataset._route(np.arange(len(dataset)), None)
    firsts = np.cumsum([0, *map(len, tables)])
    rows: Array = np.concatenate(tables)[firsts[members] + within]
    return rows


def by_store(dataset: Any, indices: Indices, rows: Array) -> Iterator[tuple[Store, Indices, Array]]:
    """Each store that has any of these samples, with their record numbers and their `rows`."""
    if not isinstance(dataset, Combined):
        yield dataset._store, indices, rows
        return
    for member, places, within in dataset._by_member(indices, None):
        yield from by_store(member, in_range(within, len(member)), rows[places])
