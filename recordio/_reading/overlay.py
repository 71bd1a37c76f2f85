"""A derived dataset's messages: those of its base, with its own columns laid over them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from recordio._common import CorruptRecordError, Indices
from recordio._format import Encoder, Index, framing, to_text
from recordio._reading.shards import Destination, Shards, ValueDestination
from recordio._reading.store import Store


class Patch(NamedTuple):
    """The values of one field, for the records at `rows`, in ascending order, or for all."""

    store: Store
    rows: Indices | None

    def nearest(self, records: Indices) -> Indices:
        if self.rows is None:
            return records
        return np.minimum(np.searchsorted(self.rows, records), len(self.rows) - 1)

    def find(self, records: Indices) -> tuple[Indices, Indices]:
        """The places among `records` that it has values for, and those values' numbers."""
        own = self.nearest(records)
        if self.rows is None:
            return np.arange(len(own)), own
        places = np.flatnonzero(self.rows[own] == records)
        return places, own[places]


class Overlay(Shards):
    """A patch's field is appended to the base's message, where the last of a name wins."""

    def __init__(
        self, index: Index, base: Store, keep: Indices | None, patches: dict[str, Patch]
    ) -> None:
        super().__init__(base.folder, index, base.verify)
        self.base, self._keep, self.patches = base, keep, patches
        stores = base, *(patch.store for patch in patches.values())
        self.can_gather = all(store.shards.can_gather for store in stores)

    def in_base(self, records: Indices) -> Indices:
        return records if self._keep is None else self._keep[records]

    def inherited(self, names: Sequence[str]) -> list[str]:
        """Those for which some record has the base's value."""
        replaced = {name for name, patch in self.patches.items() if patch.rows is None}
        return [name for name in names if name in self.base.index.fields and name not in replaced]

    def message(self, record: int) -> bytes:
        return self.messages(np.array([record]))[0]

    def messages(self, records: Indices, names: Sequence[str] | None = None) -> list[bytes]:
        names = list(self.index.fields) if names is None else names
        base, inherited = self.base, self.inherited(names)
        messages = [b""] * len(records)
        if inherited and len(records):
            messages = base.messages(self.in_base(records), base.decoder(inherited))
        if not (patched := [name for name in names if name in self.patches]):
            return messages
        is_sealed = not self.index.shards or self.index.shards[0].checksummed
        pieces = [[_body(message) if is_sealed else message] for message in messages]
        for name in patched:
            places, own = self.patches[name].find(records)
            if name not in inherited and len(own) < len(records):
                gap = _body(Encoder().encode({name: None})[0][framing.LENGTH.size :])
                for entries in pieces:
                    entries.append(gap)
            found = self.patches[name].store.shards.messages(own) if len(own) else []
            for place, message in zip(places.tolist(), found, strict=True):
                pieces[place].append(_body(message))
        # Each piece was checked as it was read.
        return [b"".join([*entries, framing.trailer(0)]) for entries in pieces]

    def gather(self, records: Indices, columns: Sequence[Destination]) -> bool | None:
        patched = [it for it in columns if _name(it) in self.patches]
        own = {_name(it): it for it in patched if isinstance(it, ValueDestination)}
        if len(own) < len(patched):  # Such as a replaced image, which is to be drawn.
            return None
        inherited = [it for it in columns if _name(it) not in own or self.inherited([_name(it)])]
        fits = self.base.shards.gather(self.in_base(records), inherited) if inherited else True
        for name, column in own.items():
            places, numbers = self.patches[name].find(records)
            if len(places) < len(records) and not self.inherited([name]):
                return False  # The others are None.
            if fits and len(places):
                moved = column._replace(rows=column.rows[places])
                fits = self.patches[name].store.shards.gather(numbers, [moved])
        return fits

    def close(self) -> None:
        for store in (self.base, *(patch.store for patch in self.patches.values())):
            store.shards.close()

    def damaged(self, record: int, cause: str) -> CorruptRecordError:
        return self.base.shards.damaged(int(self.in_base(np.array(record))), cause)


def _body(message: bytes) -> memoryview:
    return memoryview(message)[: -framing.TRAILER_SIZE]


def _name(column: Destination) -> str:
    key: Any = column[0]
    return to_text(key)
