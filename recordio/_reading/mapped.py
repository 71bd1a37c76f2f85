"""Fetches checked messages from local shards, in native code.

Shards are memory-mapped as they are first read, until the process has spent its budget of
mappings. The rest are opened for each read, which costs far less than mapping them in turns.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from recordio._common import Indices, kernels, limits
from recordio._format import Index, idx
from recordio._reading.shards import Destination, Shards, missing_file
from recordio._storage import Folder


def _mappings_allowed() -> int:
    try:
        return int(Path("/proc/sys/vm/max_map_count").read_text())
    except OSError:
        return 65_530  # Linux's default.


# For all datasets together, at up to two a shard. Threads and libraries need the rest.
_BUDGET = _mappings_allowed() * 3 // 4
# An eighth is kept for each dataset's first shards, so that a large one cannot starve the others.
_FIRST_SHARDS = 256


class MappedShards(Shards):
    """Holds no descriptor. A read that fails here is repeated the portable way, for its error."""

    can_gather = True

    def __init__(self, folder: Folder, index: Index, verify: bool) -> None:
        super().__init__(folder, index, verify)
        self._starts = np.array(index.starts, np.int64)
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

    def gather(self, records: Indices, columns: Sequence[Destination]) -> bool:
        return bool(self._call(kernels.gather, records, tuple(columns)))

    def read_ahead(self, records: Indices) -> None:
        self._call(kernels.read_ahead, records)

    def _call(self, kernel: Callable[..., Any], records: Indices, *arguments: Any) -> Any:
        rest = (records, self.verify, limits.record_bytes, *arguments)
        return kernel(self._state[0], *rest) or kernel(self._table_with(records), *rest)

    def _table_with(self, records: Indices) -> object:
        needed = set((np.searchsorted(self._starts, records, "right") - 1).tolist())
        table, opened = self._state
        for number in sorted(needed - opened):
            self._add(table, number, _BUDGET if len(opened) < _FIRST_SHARDS else _BUDGET * 7 // 8)
            opened.add(number)
        return table

    def _add(self, table: object, number: int, budget: int) -> None:
        shard = self.index.shards[number]
        table_name = shard.name + idx.SUFFIX
        try:
            with self.folder.open(table_name) as offsets, self.folder.open(shard.name) as part:
                header = offsets.read(idx.HEADER_SIZE)
                idx.check_header(header, shard, self.folder.locate(table_name))
                files = [(file.fileno(), os.fsencode(file.name)) for file in (part, offsets)]
                salt = idx.salt(shard)
                kernels.open_shard(table, number, *files, salt, shard.checksummed, budget)
        except FileNotFoundError as error:
            name = table_name if error.filename.endswith(idx.SUFFIX) else shard.name
            raise missing_file(self.folder, name) from None
