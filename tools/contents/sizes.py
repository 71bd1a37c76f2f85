"""What the .col files tell about all records at once."""

from __future__ import annotations

from recordio._format import Column, is_bulky, joined_columns
from recordio._reading import Store, stored_columns

_MOST_SHARDS, _MOST_RECORDS = 20_000, 50_000_000  # Beyond these, even the .col files take long.

SizeRange = list[tuple[int, int]]  # The least and the most along each axis.


def whole_column(store: Store, field: str, part: str, exact: bool) -> Column | None:
    """None unless every shard has a .col file."""
    index = store.index
    is_quick = len(index.shards) <= _MOST_SHARDS and index.records <= _MOST_RECORDS
    if not (index.shards and index.shards[0].checksummed and (is_quick or exact)):
        return None
    found = stored_columns(store, field, part)
    return joined_columns([column for column in found if column]) if all(found) else None


def size_ranges(store: Store, exact: bool) -> dict[str, SizeRange]:
    ranges = {}
    for name, kind in store.index.fields.items():
        column = whole_column(store, name, "shapes", exact) if is_bulky(kind) else None
        if column and column.shapes is not None and column.shapes.size:
            ranges[name] = [(int(axis.min()), int(axis.max())) for axis in column.shapes.T]
    return ranges
