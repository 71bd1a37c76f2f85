"""Writes one part and its .idx file."""

import hashlib
from array import array

from recordio._format import WORK_FOLDER, Shard, framing, idx
from recordio._storage import Folder


class ShardWriter:
    def __init__(self, folder: Folder, name: str) -> None:
        self._folder, self._name = folder, name
        self._part = folder.create(name, WORK_FOLDER)
        self._digest = hashlib.sha256()
        self._offsets = array("Q")
        self._checksums = array("I")
        self._size = 0

    def add(self, frame: bytes | memoryview) -> None:
        self._part.write(frame)
        self._digest.update(frame)
        self._offsets.append(self._size)
        self._checksums.append(framing.stored_checksum(frame))
        self._size += len(frame)

    @property
    def shard(self) -> Shard:
        return Shard(self._name, len(self._offsets), self._size, self._digest.hexdigest(), True)

    def commit(self) -> Shard:
        # The .idx goes first: a part with one beside it is never taken for a plain OneFlow part.
        shard = self.shard
        table = idx.build(shard, self._offsets, self._checksums)
        self._folder.write(self._name + idx.SUFFIX, table, WORK_FOLDER)
        self._part.commit()
        return shard

    def close(self) -> None:
        self._part.close()
