"""A folder of downloaded shards, which processes share through the file system alone.

A shard is `DIGEST` and `DIGEST.idx`, each `.tmp` while it arrives, under `DIGEST.lock`. A reader
lists the shards that must stay in `NAME.pins`, which counts while it holds `NAME.lock`. Names are
added and removed only under `cache.lock`.
"""

from __future__ import annotations

import contextlib
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from recordio._common import StorageError
from recordio._storage.file_lock import FileLock
from recordio._storage.urls import scheme_of

_ENTRY = re.compile(r"([0-9a-f]{64})(\.idx)?(\.tmp)?")
_PINS = re.compile(r"([0-9a-f]{32})\.pins")


def cache_at(folder: str | os.PathLike[str] | None, limit: int) -> DiskCache:
    """The cache in `folder`, or in the user's default one. Nothing is created yet."""
    if folder is None:
        folder = os.path.join(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "recordio")
    if scheme_of(os.fspath(folder)):
        raise ValueError("cache_dir must be a local folder, not a URL")
    return DiskCache(os.path.abspath(os.path.expanduser(folder)), limit)


class RemovedError(StorageError):
    """Someone removed the cache's files while they were in use."""


@dataclass
class _Entry:
    paths: list[str] = field(default_factory=list)
    size: int = 0
    last_used: float = 0  # Stays 0 for the remains of a download, so that they go first.


@dataclass(frozen=True)
class DiskCache:
    folder: str
    limit: int

    def path(self, name: str) -> str:
        return os.path.join(self.folder, name)

    @contextlib.contextmanager
    def reporting(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise (RemovedError if isinstance(error, FileNotFoundError) else StorageError)(
                f"cannot use the cache in {self.folder}: {error.strerror}. Choose another "
                "cache_dir, or a cache_size that its disk has room for."
            ) from error

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        with self.reporting(), FileLock(self.path("cache.lock")).held(wait=True):
            yield

    def has(self, digest: str) -> bool:
        return os.path.exists(self.path(digest))

    def touch(self, digest: str) -> None:
        with contextlib.suppress(OSError):  # It may be another user's.
            os.utime(self.path(digest))

    @contextlib.contextmanager
    def claim(self, digest: str) -> Iterator[bool]:
        """Whether the caller is now the only one who may download this shard."""
        with self.reporting(), FileLock(self.path(f"{digest}.lock")).held(wait=False) as is_ours:
            yield is_ours

    def reserve(self, sizes: Mapping[str, int], is_needed_now: bool) -> bool:
        """Create these files' temporary ones. Only a shard needed now may exceed the limit."""
        with self.locked():
            _remove(self.path(name + suffix) for name in sizes for suffix in ("", ".tmp"))
            if not self._make_room(sum(sizes.values())) and not is_needed_now:
                return False
            for name, size in sizes.items():
                with open(self.path(f"{name}.tmp"), "xb") as file:
                    file.truncate(size)  # So that others count it in full from the start.
        return True

    def publish(self, names: Iterable[str]) -> None:
        with self.locked():
            for name in names:
                os.replace(self.path(f"{name}.tmp"), self.path(name))

    def abandon(self, names: Iterable[str]) -> None:
        _remove(self.path(f"{name}.tmp") for name in names)

    def discard(self, digest: str) -> None:
        with contextlib.suppress(RemovedError), self.locked():
            _remove([self.path(digest), self.path(f"{digest}.idx")])

    def trim(self) -> None:
        with self.locked():
            self._make_room(0)

    def _make_room(self, size: int) -> bool:
        entries, pinned = self._survey()
        excess = sum(entry.size for entry in entries.values()) + size - self.limit
        spare = [entry for digest, entry in entries.items() if digest not in pinned]
        for entry in sorted(spare, key=lambda entry: entry.last_used):
            if (excess > 0 or not entry.last_used) and _remove(sorted(entry.paths)):
                excess -= entry.size
        return excess <= 0

    def _survey(self) -> tuple[dict[str, _Entry], set[str]]:
        entries: dict[str, _Entry] = {}
        pinned: set[str] = set()
        for name in os.listdir(self.folder):
            with contextlib.suppress(FileNotFoundError):
                if match := _ENTRY.fullmatch(name):
                    status = os.stat(self.path(name))
                    entry = entries.setdefault(match[1], _Entry())
                    entry.paths.append(self.path(name))
                    entry.size += status.st_size
                    if name == match[1]:
                        entry.last_used = status.st_mtime
                elif match := _PINS.fullmatch(name):
                    pinned.update(self._pins_of(match[1]))
        return entries, pinned

    def _pins_of(self, reader: str) -> list[str]:
        path = self.path(f"{reader}.pins")
        with self.claim(reader) as has_died:
            if has_died:
                _remove([path])
                return []
        with open(path, encoding="ascii", errors="replace") as file:
            return file.read().split()


class Pins:
    """The shards that one reader keeps from being evicted, for as long as it lives."""

    def __init__(self, cache: DiskCache) -> None:
        name = uuid.uuid4().hex
        self._cache = cache
        self._path = cache.path(f"{name}.pins")
        self._lock = FileLock(cache.path(f"{name}.lock"))
        with cache.reporting():
            os.makedirs(cache.folder, exist_ok=True)
        self.set(())

    @property
    def are_lost(self) -> bool:
        """Whether someone has emptied or removed the cache's folder."""
        return not (os.path.exists(self._path) and os.path.exists(self._lock.path))

    def set(self, digests: Iterable[str]) -> None:
        with contextlib.suppress(RemovedError), self._cache.locked():
            if self.are_lost:
                self._lock.release()
                self._lock.acquire(wait=True)
            with open(self._path, "wb", buffering=0) as file:
                file.write(" ".join(digests).encode())

    def close(self) -> None:
        _remove([self._path])
        self._lock.release()


def _remove(paths: Iterable[str]) -> bool:
    """False where one stays, as a file in use does on Windows."""
    try:
        for path in paths:
            with contextlib.suppress(FileNotFoundError):
                os.remove(path)
    except OSError:
        return False
    return True
