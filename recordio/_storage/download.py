"""Reads byte ranges of remote files, trusting no reply further than its headers go."""

from __future__ import annotations

import asyncio
import contextlib
import io
import os
import queue
import re
import threading
from collections.abc import Awaitable, Callable, Generator, Mapping
from typing import Any

from recordio._common import StorageError
from recordio._storage import event_loop
from recordio._storage.client import Client
from recordio._storage.failures import BadReplyError, RefusedReplyError, failure_of
from recordio._storage.services import Reply, Service

_READ = 256 << 10  # What asyncio receives at once. Chunks of this size pass on without a copy.
_LEAST_CHUNK = _READ // 2
_CHUNKS_AHEAD = 16
_NEAR = 1 << 20  # Skipping this much of a reply is cheaper than a new request.
_CONTENT_RANGE = re.compile(r"bytes ([0-9]+)-([0-9]+)/([0-9]+|\*)")


class Download:
    """The bytes of a file from `start` up to `end`, or to its own end where that comes first."""

    def __init__(self, client: Client, name: str, start: int = 0, end: int | None = None) -> None:
        self._client, self._name = client, name
        self._start, self._end = start, end
        self.position = start  # Of the next byte to deliver; a retry goes on from here.
        self.size: int | None = None  # Of the whole file, where the server told it.
        self.headers: Mapping[str, str] = {}
        self._doubtful_end: int | None = None

    async def read(self) -> bytes:
        chunks: list[bytes] = []

        async def keep(chunk: bytes) -> None:
            chunks.append(chunk)

        await self._run(keep)
        return b"".join(chunks)

    def chunks(self, stop: threading.Event | None = None) -> Generator[bytes, None, None]:
        """The same bytes as they arrive, for a thread other than the event loop's."""
        arrivals: queue.SimpleQueue[bytes | Exception | asyncio.Event] = queue.SimpleQueue()

        async def deliver(chunk: bytes) -> None:
            arrivals.put(chunk)
            # Waking the loop for each chunk is costly, so only a full queue asks for it.
            if arrivals.qsize() >= _CHUNKS_AHEAD:
                arrivals.put(drained := asyncio.Event())
                await drained.wait()

        async def produce() -> None:
            try:
                await self._run(deliver)
            except Exception as error:
                arrivals.put(error)
            else:
                arrivals.put(b"")

        producer = event_loop.start(produce())
        try:
            while arrival := event_loop.take(arrivals, producer, stop):
                if isinstance(arrival, Exception):
                    raise arrival
                if isinstance(arrival, asyncio.Event):
                    event_loop.wake(arrival)
                else:
                    yield arrival
        finally:
            producer.cancel()

    async def _run(self, deliver: Callable[[bytes], Awaitable[None]]) -> None:
        async def request(service: Service) -> None:
            while not self._is_complete(self.position):
                last = "" if self._end is None else self._end - 1
                wanted = f"bytes={self.position}-{last}"
                try:
                    async with service.get(self._client.url, self._name, wanted) as reply:
                        await self._receive(reply, deliver)
                except Exception as error:
                    if failure_of(error).status != 416:  # The file ends before the range.
                        raise
                    if self.size is not None:
                        raise RefusedReplyError("it was replaced while it was being read") from None
                    return

        await self._client.retrying("read", self._name, request, lambda: self.position)

    def _is_complete(self, position: int) -> bool:
        return any(limit is not None and position >= limit for limit in (self._end, self.size))

    def _extent(self, reply: Reply) -> tuple[int, int | None]:
        """Where in the file the reply's body starts and, if it says so, ends."""
        headers, header = reply.headers, self._client.kind.version_header
        if headers.get("content-encoding") in ("gzip", "deflate", "br", "zstd"):
            raise RefusedReplyError("the server sends it compressed, which rules out ranged reads")
        if self.position > self._start and headers.get(header) != self.headers.get(header):
            raise RefusedReplyError("it was replaced while it was being read")
        self.headers = headers
        if match := _CONTENT_RANGE.fullmatch(headers.get("content-range", "")):
            first, end = int(match[1]), int(match[2]) + 1
            self.size = None if match[3] == "*" else int(match[3])
            if first <= self.position < end or self._is_complete(self.position):
                return first, end
        elif reply.status == 200:  # It ignored Range.
            self.size = int(headers["content-length"]) if "content-length" in headers else None
            return 0, self.size
        raise BadReplyError("the server sent another range than was asked for")

    async def _receive(self, reply: Reply, deliver: Callable[[bytes], Awaitable[None]]) -> None:
        offset, end = self._extent(reply)
        pieces: list[bytes] = []
        reached = self.position
        while not self._is_complete(reached) and offset != end:
            data = await reply.read(_READ)
            if not data:
                self._ended_early(offset, end, reply)
                break
            stops = [limit for limit in (self._end, end, offset + len(data)) if limit is not None]
            pieces.append(data[reached - offset : min(stops) - offset])
            offset, reached = min(stops), reached + len(pieces[-1])
            if reached - self.position >= _LEAST_CHUNK:
                await deliver(b"".join(pieces))
                pieces, self.position = [], reached
        if reached > self.position:
            await deliver(b"".join(pieces))
            self.position = reached

    def _ended_early(self, offset: int, end: int | None, reply: Reply) -> None:
        # With neither a length nor chunks, a cut looks like the end. The end comes twice alike.
        is_framed = "chunked" in reply.headers.get("transfer-encoding", "")
        if end is not None or not (is_framed or offset == self._doubtful_end):
            self._doubtful_end = offset
            raise BadReplyError("the reply was cut short")
        self.size = offset


class RemoteFile(io.RawIOBase):
    """One request serves as long as the reading goes forward."""

    def __init__(self, client: Client, name: str) -> None:
        self._chunks: Generator[bytes, None, None] | None = None
        self._client, self._name = client, name
        self._chunk, self._chunk_start = memoryview(b""), 0
        self._position, self._owner = 0, 0
        probe = Download(client, name, 0, 1)
        event_loop.run(probe.read())
        self._version = probe.headers.get(client.kind.version_header)
        self._size = probe.size or sum(map(len, Download(client, name).chunks()))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self._size:
            return 0
        while not 0 <= (at := self._position - self._chunk_start) < len(self._chunk):
            self._advance(is_near=0 <= at < len(self._chunk) + _NEAR)
        data = self._chunk[at : at + len(buffer)]
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _advance(self, is_near: bool) -> None:
        start = self._chunk_start + len(self._chunk)
        if self._chunks is None or not is_near or self._owner != os.getpid():
            self._hang_up()
            start, self._owner = self._position, os.getpid()
            self._download = Download(self._client, self._name, start, self._size)
            self._chunks = self._download.chunks()
        chunks, self._chunks = self._chunks, None  # One that fails is not used again.
        chunk = next(chunks, b"")
        version = self._download.headers.get(self._client.kind.version_header)
        if not chunk or version != self._version:
            raise StorageError(
                f"cannot read {self._client.url.public(self._name)}: it was replaced while it was "
                "being read. Open the dataset again."
            )
        self._chunks, self._chunk, self._chunk_start = chunks, memoryview(chunk), start

    def _hang_up(self) -> None:
        if self._chunks is not None:
            with contextlib.suppress(RuntimeError):  # The interpreter may be shutting down.
                self._chunks.close()
            self._chunks = None

    def close(self) -> None:
        self._hang_up()
        super().close()
