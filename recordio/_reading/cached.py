"""Fetches a remote dataset's messages from the disk cache, and by ranged reads what it lacks."""

import contextlib
import hashlib
from collections.abc import Sequence

import numpy as np

from recordio._common import Indices, RecordError, kernels
from recordio._format import Index, Shard, idx
from recordio._reading.mapped import MappedShards
from recordio._reading.shards import Destination, Shards
from recordio._reading.streamed import StreamedShards
from recordio._storage import DiskCache, LocalFolder, Range, RemoteFolder

_REQUEST_BYTES = 1024  # About what the headers of a request and its reply take.
_MAX_OPEN_SHARDS = 512
_CHECKED_AT_ONCE = 1 << 14


class _CacheFolder(LocalFolder):
    """Finds the copies of shards by their names in the dataset, so that one index serves both."""

    def __init__(self, path: str) -> None:
        super().__init__(path)
        self._copy_names: dict[str, str] = {}

    def include(self, shard: Shard, ending: str = "") -> None:
        for suffix in ("", idx.SUFFIX):
            self._copy_names[shard.name + suffix] = shard.sha256 + suffix + ending

    def locate(self, name: str = "") -> str:
        return super().locate(name and self._copy_names[name])


class CachedShards(Shards):
    """Never downloads a shard; a `Prefetcher` does. Always verifies, as copies are not synced."""

    folder: RemoteFolder
    can_gather = True

    def __init__(self, folder: RemoteFolder, index: Index, cache: DiskCache) -> None:
        super().__init__(folder, index, verify=True)
        self.cache = cache
        self._starts = np.array(index.starts)
        self._cache_folder = _CacheFolder(cache.folder)
        kind = Shards if kernels is None else StreamedShards
        self._copies = kind(self._cache_folder, index, verify=True)
        self._open_copies: frozenset[int] = frozenset()

    @property
    def overhead_by_range(self) -> int:
        """The bytes that it costs, besides its own, to read one record by range."""
        return _REQUEST_BYTES * (1 if self._keeps_tables else 2)

    def numbers_of(self, records: Indices) -> Indices:
        """Each record's shard."""
        return np.searchsorted(self._starts, records, "right") - 1

    def close(self) -> None:
        self._copies.close()
        self._open_copies = frozenset()

    def has_arrived_intact(self, shard: Shard) -> bool:
        """Whether the download of this shard, which is not published yet, is fit for the cache.

        The .idx file names the shard's SHA-256 and has a check of each record in its place.
        Comparing with those is much cheaper than hashing, which decides only where that fails.
        """
        folder = _CacheFolder(self.cache.folder)
        folder.include(shard, ".tmp")
        if kernels is not None:
            copy = MappedShards(folder, Index({}, [], [shard]), verify=True)
            runs = np.array_split(np.arange(shard.records), shard.records // _CHECKED_AT_ONCE + 1)
            with contextlib.suppress(RecordError):
                if all(copy.gather(records, ()) for records in runs):
                    return True
        digest = hashlib.sha256()
        with open(folder.locate(shard.name), "rb") as file:
            while block := file.read(1 << 18):
                digest.update(block)
        return digest.hexdigest() == shard.sha256

    def _is_cached(self, number: int) -> bool:
        return self.cache.has(self.index.shards[number].sha256)

    def _copies_among(self, numbers: Indices) -> set[int]:
        wanted, opened = set(numbers.tolist()), self._open_copies
        if arrived := set(filter(self._is_cached, wanted - opened)):
            # An evicted shard takes up its disk space for as long as it is mapped.
            if len(opened) > _MAX_OPEN_SHARDS or not all(map(self._is_cached, opened - wanted)):
                self.close()
                opened, arrived = frozenset(), set(filter(self._is_cached, wanted))
            for number in arrived:
                self._cache_folder.include(self.index.shards[number])
            self._open_copies = opened = opened | arrived
        return wanted & opened

    def message(self, record: int) -> bytes:
        return self.messages(np.array([record], np.int64))[0]

    def messages(self, records: Indices) -> list[bytes]:
        numbers = self.numbers_of(records)
        cached = self._copies_among(numbers)
        if cached.issuperset(numbers.tolist()):
            with contextlib.suppress(RecordError):
                return self._copies.messages(records)
        found: dict[int, bytes] = {}
        suspects = []
        for number in cached:
            own = records[numbers == number]
            try:
                found.update(zip(own.tolist(), self._copies.messages(own), strict=True))
            except RecordError:
                suspects.append(number)
        rest = [record for record in records.tolist() if record not in found]
        found.update(zip(rest, self._read_ranged(rest), strict=True))
        for number in suspects:  # The original is intact, so the copy is damaged or gone.
            self.cache.discard(self.index.shards[number].sha256)
            self.close()
        return [found[record] for record in records.tolist()]

    def gather(self, records: Indices, columns: Sequence[Destination]) -> bool | None:
        numbers, copies = self.numbers_of(records), self._copies
        if isinstance(copies, MappedShards) and self._copies_among(numbers) == {*numbers.tolist()}:
            with contextlib.suppress(RecordError):
                if copies.gather(records, columns):
                    return True
                copies.messages(records)
                return False
        return None

    def _read_frames(self, ranges: list[Range]) -> list[bytes]:
        try:
            # What lies between these records is other ranks' share.
            return self.folder.read_ranges(ranges, gap=_REQUEST_BYTES)
        except FileNotFoundError:
            return super()._read_frames(ranges)
