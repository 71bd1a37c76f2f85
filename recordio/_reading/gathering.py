"""Stacks fields of many records in one native call, with no Python for each record."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recordio._common import Array, Indices
from recordio._format import Allocate, DType, features_in, fixed_layout, to_bytes
from recordio._reading.shards import ValueDestination
from recordio._reading.store import Store

Layout = tuple[bytes, bytes, DType, tuple[int, ...]]  # With the name and the encoding.
Drawing = tuple[str, tuple[object, ...]]  # A field, and how the kernel is to draw its JPEGs.


class Target(NamedTuple):
    """Where a read puts its values: in these `rows` of a batch of `length`, made by `allocate`."""

    allocate: Allocate
    length: int
    rows: Indices

    @classmethod
    def whole(cls, allocate: Allocate, length: int) -> Target:
        return cls(allocate, length, np.arange(length))

    def column(self, shape: tuple[int, ...], dtype: DType) -> Array:
        return self.allocate((self.length, *shape), dtype)


class Gatherer:
    """For `fields` that have one dtype and shape in every record. It gives up once they do not."""

    def __init__(self, store: Store, fields: Sequence[str]) -> None:
        self._store, self._decoder = store, store.decoder(fields)
        self._layouts: list[Layout] | None = None
        self._has_given_up = False

    def columns(self, records: Indices, target: Target, *drawings: Drawing) -> list[Array] | None:
        """Each field stacked over the records, or None where they must be read another way.

        The same pass over the checked records makes the `drawings`.
        """
        if (layouts := self._layouts_for(records)) is None:
            return None
        batches = [target.column(shape, dtype) for *_, dtype, shape in layouts]
        columns = [
            ValueDestination(name, encoding, batch, target.rows, batch.nbytes // target.length)
            for (name, encoding, *_), batch in zip(layouts, batches, strict=True)
        ]
        drawn = [(to_bytes(name), *drawing) for name, drawing in drawings]
        fits = self._store.shards.gather(records, [*columns, *drawn])
        if fits is False:
            self._store.shards.messages(records)  # Damage raises here, and is no reason to give up.
            self._has_given_up = True
        return batches if fits else None

    def may_gather(self, records: Indices) -> bool:
        return self._layouts_for(records) is not None

    def _layouts_for(self, records: Indices) -> list[Layout] | None:
        if self._has_given_up or not self._store.shards.can_gather:
            return None
        if self._layouts is None:
            self._layouts = self._layouts_of(int(records[0]))
            self._has_given_up = self._layouts is None
        return self._layouts

    def _layouts_of(self, record: int) -> list[Layout] | None:
        message = self._store.message(record, self._decoder)
        self._store.values(record, message, self._decoder)  # Proves the shapes that size a batch.
        features, layouts = features_in(message), []
        for name in self._decoder.names:
            if (layout := fixed_layout(features[name])) is None:
                return None
            layouts.append((to_bytes(name), features[name].encoding.SerializeToString(), *layout))
        return layouts
