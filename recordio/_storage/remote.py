"""A folder at a URL, in any file system of fsspec."""

import asyncio
import contextlib
import copy
import io
import posixpath
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import BinaryIO, cast

from recordio._common import StorageError
from recordio._storage import event_loop
from recordio._storage.base import NEAR_BYTES, Folder, Given, NewFile, Range, RemoteFolder, Result
from recordio._storage.client import Client
from recordio._storage.download import Download, RemoteFile
from recordio._storage.lease import Lease
from recordio._storage.services import FileSystem
from recordio._storage.upload import S3Upload, Upload
from recordio._storage.urls import Url

_REQUESTS_AT_ONCE = 64
_CONNECTIONS_AT_ONCE = 8  # Where each request needs a file system of its own.
_REQUEST_BYTES = 8 << 20  # Beyond this, several requests at once are faster than one.


@dataclass
class _Request:
    name: str
    start: int
    end: int
    members: list[int]  # The ranges that it covers.


def _coalesce(ranges: Sequence[Range], gap: int) -> list[_Request]:
    requests: list[_Request] = []
    for member in sorted(range(len(ranges)), key=ranges.__getitem__):
        name, start, length = ranges[member]
        last = requests[-1] if requests and requests[-1].name == name else None
        if last and start <= last.end + gap and start - last.start < _REQUEST_BYTES:
            last.end = max(last.end, start + length)
            last.members.append(member)
        else:
            requests.append(_Request(name, start, start + length, [member]))
    return requests


def _names_in(files: FileSystem, path: str) -> list[str]:
    files.invalidate_cache()
    # A file lists as itself, and so does the object that a console's "create folder" leaves.
    paths = {entry.strip("/") for entry in files.ls(path, detail=False)} - {path.strip("/")}
    return sorted({entry.rpartition("/")[2] for entry in paths} - {""})


class FsspecFolder(RemoteFolder):
    def __init__(self, url: Url, storage_options: Mapping[str, object]) -> None:
        self._url, self._storage_options = url, storage_options
        self._client = Client(url, storage_options)
        self._lease: Lease | None = None

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_lease": None}

    def locate(self, name: str = "") -> str:
        return self._url.public(name)

    def way_to(self, other: Folder) -> str | None:
        if not isinstance(other, FsspecFolder):
            return None
        here, there = self._url, other._url
        is_near = (here.scheme, here.host) == (there.scheme, there.host)
        return posixpath.relpath(f"/{there.path}", f"/{here.path}") if is_near else None

    def beside(self, way: str) -> Folder:
        path = posixpath.normpath(f"/{self._url.key(way)}").strip("/")
        return FsspecFolder(replace(self._url, path=path), self._storage_options)

    def names(self, subfolder: str = "") -> list[str]:
        if self._url.is_http:
            raise StorageError(
                f"cannot list {self.locate(subfolder)}: HTTP has no listing, so a dataset there "
                "needs its index.json. Check the URL, or run `recordio index` where the files are."
            )
        return self._client.call("list", subfolder, _names_in) or []

    def read(self, name: str, start: int = 0, length: int | None = None) -> bytes:
        end = None if length is None else start + length
        return event_loop.run(Download(self._client, name, start, end).read())

    def read_ranges(self, ranges: Sequence[Range], gap: int = NEAR_BYTES) -> list[bytes]:
        return event_loop.run(self._read_ranges(ranges, gap))

    async def _read_ranges(self, ranges: Sequence[Range], gap: int) -> list[bytes]:
        results = [b""] * len(ranges)
        requests = _coalesce(ranges, gap)

        async def work() -> None:
            while requests:
                request = requests.pop()
                data = await Download(self._client, request.name, request.start, request.end).read()
                for member in request.members:
                    _, start, length = ranges[member]
                    results[member] = data[start - request.start : start - request.start + length]

        at_once = _REQUESTS_AT_ONCE if self._client.is_async else _CONNECTIONS_AT_ONCE
        workers = [asyncio.create_task(work()) for _ in requests[:at_once]]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
        return results

    def map(self, read: Callable[[Given], Result], items: Sequence[Given]) -> list[Result]:
        if len(items) < 2:
            return super().map(read, items)
        with ThreadPoolExecutor(_CONNECTIONS_AT_ONCE) as pool:
            return list(pool.map(read, items))

    def save(self, name: str, size: int, path: str, stop: threading.Event) -> None:
        event_loop.run(Download(self._client, name, 0, size).save(path), stop)

    def open(self, name: str) -> BinaryIO:
        return io.BufferedReader(RemoteFile(self._client, name), 64 << 10)

    def stamp_of(self, file: BinaryIO) -> tuple[int, str | None]:
        raw = cast(RemoteFile, cast(io.BufferedReader, file).raw)
        return raw.size, raw.version

    def create(self, name: str, scratch: str = "") -> NewFile:
        self._check_writable()
        kind = S3Upload if self._url.scheme == "s3" else Upload
        return kind(self._client, name, self._check_writable)

    def copy(self, source: str, target: str) -> None:
        self._check_writable()
        if not self._client.kind.copies:
            return super().copy(source, target)
        origin = f"{self._url.host}/{self._url.key(source)}"
        self._client.call("write", target, lambda files, path: files.cp_file(origin, path))

    def remove(self, name: str) -> None:
        self._check_writable()
        self._client.call("remove", name, lambda files, path: files.rm_file(path))

    def _check_writable(self) -> None:
        if self._url.is_http:
            raise StorageError(
                f"cannot write to {self.locate()}: HTTP is for reading only. "
                "Write to a path or an object store."
            )
        if self._lease is not None:
            self._lease.check()

    @contextlib.contextmanager
    def lock(self, subfolder: str) -> Iterator[None]:
        self._check_writable()
        lease = Lease(copy.copy(self), self._client, subfolder)
        try:
            lease.acquire()
            self._lease = lease
            yield
        finally:
            self._lease = None
            lease.release()
