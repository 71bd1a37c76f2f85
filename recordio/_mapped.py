"""Fetches checked messages from memory-mapped local shards, in native code."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordio import _offsets
from recordio._index import Index
from recordio._limits import limits
from recordio._native import kernels
from recordio._shards import Shards, missing_file
from recordio._shuffle import Indices
from recordio._storage import Folder

# Two mappings a shard, of the 65,530 that Linux allows a process by default.
_MAX_MAPPED_SHARDS = 12_000

# A field's name, the encoding that it must have in every record, and its batch.
Column = tuple[bytes, bytes, NDArray[Any]]


class MappedShards(Shards):
    """Holds no descriptor. A read that fails here is repeated the portable way, for its error."""

    def __init__(self, folder: Folder, index: Index, verify: bool) -> None:
        super().__init__(folder, index, verify)
        self._starts = np.array(index.starts, np.int64)
        self._can_map = True
        self._reset()

    def _reset(self) -> None:
        # Reads in flight keep the old table, and with it their mappings, alive.
        self._state: tuple[object, set[int]] = kernels.new_table(self._starts), set()

    def close(self) -> None:
        self._reset()

    def message(self, record: int) -> bytes:
        message: bytes | None = kernels.read_message(
            self._state[0], record, self.verify, limits.record_bytes
        )
        return message or self.messages(np.array([record], np.int64))[0]

    def messages(self, records: Indices) -> list[bytes]:
        return self._call(kernels.read_messages, records) or super().messages(records)

    def gather(self, records: Indices, columns: Sequence[Column]) -> bool:
        """Copy fixed-size fields straight into their batches; False where any does not fit."""
        return bool(self._call(kernels.gather, records, tuple(columns)))

    def read_ahead(self, records: Indices) -> None:
        self._call(kernels.read_ahead, records)

    def _call(self, kernel: Callable[..., Any], records: Indices, *arguments: Any) -> Any:
        rest = (records, self.verify, limits.record_bytes, *arguments)
        return kernel(self._state[0], *rest) or kernel(self._table_with(records), *rest)

    def _table_with(self, records: Indices) -> object:
        needed = set((np.searchsorted(self._starts, records, "right") - 1).tolist())
        if len(self._state[1]) + len(needed - self._state[1]) > _MAX_MAPPED_SHARDS:
            self._reset()
        table, mapped = self._state
        for number in sorted(needed - mapped):
            if self._can_map:
                # Some file systems, and limits on address space, rule mapping out.
                self._can_map = self._map(table, number)
                mapped.add(number)
        return table

    def _map(self, table: object, number: int) -> bool:
        shard = self.index.shards[number]
        table_name = shard.name + _offsets.SUFFIX
        try:
            with self.folder.open(table_name) as offsets, self.folder.open(shard.name) as part:
                header = offsets.read(_offsets.HEADER_SIZE)
                _offsets.check_header(header, shard, self.folder.locate(table_name))
                files = part.fileno(), offsets.fileno()
                salt = _offsets.salt(shard)
                return bool(kernels.map_shard(table, number, *files, salt, shard.checksummed))
        except FileNotFoundError as error:
            name = table_name if error.filename.endswith(_offsets.SUFFIX) else shard.name
            raise missing_file(self.folder, name) from None
