"""Opens a dataset, which may be derived from another."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from recordio._common import Indices, RecordError
from recordio._format import (
    INDEX_NAME,
    DamagedDerivationError,
    Decoder,
    Derivation,
    DerivedDatasetError,
    Index,
    derivation_from,
    read_numbers,
)
from recordio._reading.locating import dataset_folder
from recordio._reading.overlay import Overlay, Patch
from recordio._reading.store import Layer, Store
from recordio._storage import (
    DiskCache,
    Folder,
    LocalFolder,
    Location,
    Options,
    RemoteFolder,
    open_folder,
    scheme_of,
)

MOST_BASES = 100


def open_store(
    location: Location | Folder,
    verify: bool,
    storage_options: Options,
    cache: DiskCache | None = None,
    depth: int = 0,
) -> Store:
    try:
        return Store(location, verify, storage_options, cache)
    except DerivedDatasetError as found:
        folder = dataset_folder(location, storage_options)[0]
        derivation = derivation_from(found.content, found.checksum, found.location)
    named = derivation.base.location
    if depth >= MOST_BASES:
        raise DamagedDerivationError(folder.locate(), f"it lies on over {MOST_BASES} bases")
    place = open_folder(named, storage_options) if scheme_of(named) else folder.beside(named)
    if isinstance(place, LocalFolder) and isinstance(folder, RemoteFolder):
        raise DamagedDerivationError(folder.locate(), "it is at a URL, but names a local base")
    if place.read_if_there(INDEX_NAME, 1) is None:
        raise RecordError(
            f"{folder.locate()} is derived from {place.locate()}, which is missing. Put that "
            "dataset back, or move the two together."
        )
    base = open_store(place, verify, storage_options, cache, depth + 1)
    base.forget_appends(derivation.base.shards)
    if base.index.fingerprint != derivation.base.fingerprint:
        raise RecordError(
            f"{folder.locate()} is derived from {place.locate()}, which now holds other records. "
            "Put the original back, or derive it again."
        )
    return DerivedStore(folder, derivation, base, cache)


@dataclass(frozen=True)
class _DerivedIndex(Index):
    """Its shards are those of the packed base, each as if it held only the selected records."""

    identity: str

    @property
    def version(self) -> int:
        return 2

    @functools.cached_property
    def fingerprint(self) -> str:
        return self.identity


class DerivedStore(Store):
    shards: Overlay

    def __init__(
        self, folder: Folder, derivation: Derivation, base: Store, cache: DiskCache | None
    ) -> None:
        self.folder, self.verify, self.base, self.derivation = folder, base.verify, base, derivation
        self.plain_parts, self._cache = [], cache
        count, name = derivation.records, derivation.keep
        self._keep = read_numbers(folder, name, count, base.index.records) if name else None
        self._patches = {name: self._patch(name) for name in derivation.columns}
        if not (name or count == base.index.records):
            raise DamagedDerivationError(folder.locate(), "it miscounts its records")
        self.index = self._selected_index()
        self.shards = self._new_shards()

    def _patch(self, name: str) -> Patch:
        column, total = self.derivation.columns[name], self.derivation.records
        store = Store(self.folder, self.verify, None, self._cache, column.as_index(name))
        if column.rows is None and store.index.records == total:
            return Patch(store, None)
        if not (column.rows and store.index.records):
            raise DamagedDerivationError(self.folder.locate(), f"it miscounts its {name!r}")
        return Patch(store, read_numbers(self.folder, column.rows, store.index.records, total))

    def _selected_index(self) -> Index:
        shards, self.stored_order = self.base.index.shards, self.base.stored_order
        if self._keep is not None:
            packed, numbers_of = self.base.layers(())[0]
            numbers = numbers_of(self._keep)
            self.stored_order = None if (np.diff(numbers) > 0).all() else np.argsort(numbers)
            ordered = numbers if self.stored_order is None else numbers[self.stored_order]
            counts = np.diff(np.searchsorted(ordered, packed.index.starts)).tolist()
            shards = [
                shard._replace(records=count, bytes=shard.bytes * count // shard.records)
                for shard, count in zip(packed.index.shards, counts, strict=True)
                if count
            ]
        own = self.derivation
        return _DerivedIndex(own.fields, own.classes, shards, own.fingerprint)

    def _new_shards(self) -> Overlay:
        return Overlay(self.index, self.base, self._keep, self._patches)

    def forget_appends(self, shards: int) -> None:
        """Nothing can be appended to it."""

    def narrowed(self, start: int, stop: int) -> Store:
        return self

    @property
    def folders(self) -> list[Folder]:
        return [self.folder, *self.base.folders]

    def layers(self, names: Sequence[str]) -> list[Layer]:
        def through(numbers_of: Callable[[Indices], Indices]) -> Callable[[Indices], Indices]:
            return lambda records: numbers_of(self.shards.in_base(records))

        inherited = self.base.layers(self.shards.inherited(names))
        own = [Layer(it.store, it.nearest) for name, it in self._patches.items() if name in names]
        return [*(Layer(store, through(numbers_of)) for store, numbers_of in inherited), *own]

    def holder(self, record: int, field: str) -> tuple[Store, int] | None:
        if patch := self._patches.get(field):
            for own in patch.find(np.array([record]))[1].tolist():
                return patch.store, own
        if not self.shards.inherited([field]):
            return None
        return self.base.holder(int(self.shards.in_base(np.array(record))), field)

    def reads_in_parts(self, decoder: Decoder) -> bool:
        inherited = self.shards.inherited(decoder.names)
        return bool(inherited) and self.base.reads_in_parts(self.base.decoder(inherited))

    def message(self, record: int, decoder: Decoder) -> bytes:
        return self.messages(np.array([record]), decoder)[0]

    def messages(self, records: Indices, decoder: Decoder) -> list[bytes]:
        return self.shards.messages(records, decoder.names)

    def _cause(self, record: int, message: bytes, error: Exception) -> str:
        """Asks about each piece: a joined message lacks the checksum that proves it intact."""
        for store, number in filter(None, (self.holder(record, it) for it in self.index.fields)):
            store._cause(number, store.shards.message(number), error)
        return super()._cause(record, message, error)
