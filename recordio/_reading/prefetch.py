"""Downloads the shards of one pass over a stream into the disk cache, ahead of their use."""

import contextlib
import logging
import os
import sys
import threading
from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError
from dataclasses import replace

from recordio._common import StorageError
from recordio._format import Shard, idx
from recordio._reading.cached import CachedShards
from recordio._reading.needs import Need
from recordio._storage import Pins, RemovedError

_log = logging.getLogger("recordio")

_THREADS = 4
_TRIES = 3
_CLAIM_POLL, _ROOM_POLL = 0.02, 0.5  # Seconds. Other processes cannot wake this one.


class Prefetcher:
    """Keeps a `window` of records, and a shard for each thread, ahead of the pass."""

    def __init__(self, shards: CachedShards, needs: Iterator[Need], window: int) -> None:
        self._shards, self._cache, self._window = shards, shards.cache, window
        self._upcoming = needs
        self._held: list[Need] = []
        self._queue: deque[Need] = deque()
        self._reached = 0
        self._changed = threading.Condition()
        self._stop = threading.Event()
        self._owner = os.getpid()
        self._pins = Pins(self._cache)
        self._threads = [
            threading.Thread(target=self._work, name="recordio-fetch", daemon=True)
            for _ in range(_THREADS)
        ]
        for thread in self._threads:
            thread.start()

    def wait_for(self, start: int, end: int) -> None:
        """Return once the pass's records from `start` to `end` can be read."""
        if os.getpid() != self._owner:
            return  # A forked child lacks the threads, and reads by range what is not cached.
        held = [need for need in self._held if need.end > start]
        kept = len(held)
        if self._pins.are_lost:  # So are the shards, which are fetched again.
            with self._changed:
                self._queue.clear()
            held, kept = [replace(need, is_settled=threading.Event()) for need in held], 0
        while len(held) < _THREADS or held[-_THREADS].first < end + self._window:
            if (need := next(self._upcoming, None)) is None:
                break
            held.append(need)
        is_changed = not len(self._held) == kept == len(held)
        if is_changed:
            self._pins.set(need.shard.sha256 for need in held)
        due = [need for need in held if need.first < end]
        self._held, self._reached = held, end
        if is_changed or not all(need.is_settled.is_set() for need in due):
            with self._changed:
                self._queue.extend(held[kept:])
                self._changed.notify_all()
        for need in due:
            need.is_settled.wait()
            if need.error is not None:
                raise need.error

    def close(self) -> None:
        if os.getpid() != self._owner:
            return
        self._stop.set()
        # The garbage collector may call this from any thread, or after the others were frozen.
        can_wait = threading.current_thread() not in self._threads and not sys.is_finalizing()
        if can_wait:
            with self._changed:
                self._changed.notify_all()
            for thread in self._threads:
                thread.join()
        self._pins.close()
        if can_wait:
            with contextlib.suppress(StorageError):
                self._cache.trim()

    def _work(self) -> None:
        while not self._stop.is_set():
            with self._changed:
                if not self._queue:
                    self._changed.wait_for(lambda: self._queue or self._stop.is_set(), 5)
                    continue
                need = self._queue.popleft()
            try:
                for _ in range(_TRIES):  # After that, the shard is left to ranged reads.
                    with contextlib.suppress(RemovedError):
                        self._fetch(need)
                        break
            except Exception as error:
                need.error = error
            finally:
                need.is_settled.set()

    def _fetch(self, need: Need) -> None:
        cache, shard, digest = self._cache, need.shard, need.shard.sha256
        # The part comes last, as its presence stands for both.
        sizes = {digest + idx.SUFFIX: idx.file_size(shard.records), digest: shard.bytes}
        while not self._stop.is_set():
            is_due = need.first < self._reached
            with cache.claim(digest) as is_ours:
                if cache.has(digest):
                    cache.touch(digest)
                    return
                try:
                    if is_ours and cache.reserve(sizes, is_due):
                        if self._download(shard, sizes):
                            cache.publish(sizes)
                        return
                finally:
                    if is_ours:
                        cache.abandon(sizes)
            with self._changed:
                if not self._stop.is_set() and is_due == (need.first < self._reached):
                    self._changed.wait(_ROOM_POLL if is_ours else _CLAIM_POLL)

    def _download(self, shard: Shard, sizes: dict[str, int]) -> bool:
        """False leaves the shard to ranged reads, which name the record or the cause exactly."""
        folder = self._shards.folder
        try:
            for _ in range(2):  # The damage may have happened on the way.
                for copy, size in reversed(sizes.items()):
                    name = copy.replace(shard.sha256, shard.name)
                    folder.save(name, size, self._cache.path(f"{copy}.tmp"), self._stop)
                if self._shards.has_arrived_intact(shard):
                    return True
            problem = "its SHA-256 is not the one in the index. Run `recordio verify`."
        except CancelledError:
            return False
        except StorageError as error:  # The server's. `claim` reports those of the cache's disk.
            problem = str(error)
        _log.warning("%s is not cached: %s", folder.locate(shard.name), problem)
        return False
