"""Writes one part and its sidecars."""

import hashlib

import numpy as np

from recordio._common import Array, Indices
from recordio._format import WORK_FOLDER, Piece, Shard, col, framing, idx, places_of
from recordio._storage import Folder

_BYTES_AT_ONCE = 1 << 20


class ShardWriter:
    """Frames wait until there are many, and are then handled together."""

    def __init__(self, folder: Folder, name: str) -> None:
        self._folder, self._name = folder, name
        self._part = folder.create(name, WORK_FOLDER)
        self._digest = hashlib.sha256()
        self._offsets: list[Indices] = []
        self._checksums: list[Array] = []
        self._columns = col.Collector()
        self._size = 0
        self._waiting: list[Piece] = []
        self._waiting_sizes: list[int] = []
        self._waiting_bytes = 0

    def add(self, frames: Piece, sizes: Indices | None = None) -> None:
        """One frame, or several of these sizes."""
        if self._waiting_bytes + len(frames) > _BYTES_AT_ONCE:
            self._flush()
        self._waiting.append(frames)
        self._waiting_sizes += [len(frames)] if sizes is None else sizes.tolist()
        self._waiting_bytes += len(frames)
        if self._waiting_bytes >= _BYTES_AT_ONCE:
            self._flush()

    def _flush(self) -> None:
        if not self._waiting:
            return
        data = b"".join(self._waiting) if len(self._waiting) > 1 else self._waiting[0]
        messages = places_of(self._waiting_sizes, framing.LENGTH.size)
        self._waiting, self._waiting_sizes, self._waiting_bytes = [], [], 0
        self._part.write(data)
        self._digest.update(data)
        self._offsets.append(self._size + messages[:, 0] - framing.LENGTH.size)
        last_bytes = np.frombuffer(data, np.uint8)[messages[:, 1:] + np.arange(-4, 0)]
        self._checksums.append(last_bytes.view("<u4")[:, 0])
        self._columns.add(data, messages)
        self._size += len(data)

    @property
    def shard(self) -> Shard:
        self._flush()
        records = sum(map(len, self._offsets))
        return Shard(self._name, records, self._size, self._digest.hexdigest(), True)

    def commit(self) -> Shard:
        # The .idx goes first: a part with one beside it is never taken for a plain OneFlow part.
        shard = self.shard
        table = idx.build(shard, np.concatenate(self._offsets), np.concatenate(self._checksums))
        self._folder.write(self._name + idx.SUFFIX, table, WORK_FOLDER)
        self._folder.write(self._name + col.SUFFIX, self._columns.build(shard), WORK_FOLDER)
        self._part.commit()
        return shard

    def close(self) -> None:
        self._part.close()
