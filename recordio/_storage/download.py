"""Reads byte ranges of remote files, trusting no reply further than it can be checked."""

import contextlib
import io
import os
import sys
from collections.abc import AsyncGenerator, Generator
from typing import Any

from recordio._common import StorageError
from recordio._storage import event_loop
from recordio._storage.client import Client
from recordio._storage.failures import Failure, ReplyError, failure_of
from recordio._storage.local import write_all
from recordio._storage.services import Reply

_READ = 256 << 10  # What asyncio receives at once. Chunks of this size pass on without a copy.
_LEAST_CHUNK = _READ // 2
_MOST_CHUNKS = 16  # In one hand-over between threads, which is too costly to make for each.
_NEAR = 1 << 20  # Skipping this much of a reply is cheaper than a new request.
_REPLACED = Failure("it was replaced while it was being read", is_transient=False)


class Download:
    """The bytes of a file from `start` up to `end`, or to its own end where that comes first."""

    def __init__(self, client: Client, name: str, start: int = 0, end: int | None = None) -> None:
        self._client, self._name, self._end = client, name, end
        self._position = start  # Of the next byte to deliver; a retry goes on from here.
        self._doubtful_end: int | None = None
        self.needs_size = end is None  # Some file systems tell it only on a further request.
        self.size: int | None = None  # Of the whole file.
        self.version: str | None = None

    async def read(self) -> bytes:
        return b"".join([chunk async for chunk in self._arriving()])

    async def save(self, path: str) -> None:
        """Fill the file at `path`. Only its disk raises OSError.

        Writing on the loop's thread costs half as much as on another, as a chunk is still warm.
        """
        with open(path, "r+b", buffering=0) as file:
            if sys.platform == "linux":  # Blocks that are allocated at once are cheaper to fill.
                with contextlib.suppress(OSError):
                    os.posix_fallocate(file.fileno(), 0, os.path.getsize(path))
            try:
                async with contextlib.aclosing(self._arriving()) as chunks:
                    async for chunk in chunks:
                        write_all(file, chunk)
            except FileNotFoundError as error:
                raise StorageError(str(error)) from None

    def chunks(self) -> Generator[bytes, None, None]:
        """The same bytes as they arrive, for a thread other than the event loop's."""
        arriving, count, owner = self._arriving(), 1, os.getpid()

        async def take(count: int) -> list[bytes]:
            return [chunk for _ in range(count) if (chunk := await anext(arriving, b""))]

        coming = event_loop.start(take(count))
        try:
            while chunks := event_loop.result(coming):
                count = min(2 * count, _MOST_CHUNKS)
                coming = event_loop.start(take(count))
                yield from chunks
        finally:
            if os.getpid() == owner:
                with contextlib.suppress(RuntimeError):  # The interpreter may be shutting down.
                    coming.cancel()

    async def _arriving(self) -> AsyncGenerator[bytes, None]:
        client, tries = self._client, 0
        while not self._is_complete(self._position):
            wanted = client.url, self._name, (self._position, self._end), self.needs_size
            try:
                async with client.service.get(*wanted) as reply:
                    async for chunk in self._receive(reply):
                        self._position, tries = self._position + len(chunk), 0
                        self.version = self.version or reply.version
                        yield chunk
                client.has_answered = True
                continue
            except Exception as error:
                failure, tries = failure_of(error), tries + 1
            if failure.status == 416:  # The file ends before the range.
                if self.size is None:
                    return
                failure = _REPLACED
            await client.back_off("read", self._name, failure, tries)

    def _is_complete(self, position: int) -> bool:
        return any(limit is not None and position >= limit for limit in (self._end, self.size))

    async def _receive(self, reply: Reply) -> AsyncGenerator[bytes, None]:
        if self.version and reply.version and reply.version != self.version:
            raise ReplyError(_REPLACED.cause, is_final=True)
        offset, end, reached = reply.start, reply.end, self._position
        self.size = self.size if reply.size is None else reply.size
        has_next_byte = offset <= reached and (end is None or reached < end)
        if not (has_next_byte or self._is_complete(reached)):
            raise ReplyError("the server sent another range than was asked for")
        pieces: list[bytes] = []
        while not self._is_complete(reached) and offset != end:
            data = await reply.read(_READ)
            if not data:
                self._ended_early(offset, reply)
                break
            stops = [limit for limit in (self._end, end, offset + len(data)) if limit is not None]
            pieces.append(data[reached - offset : min(stops) - offset])
            offset, reached = min(stops), reached + len(pieces[-1])
            if reached - self._position >= _LEAST_CHUNK:
                yield b"".join(pieces)
                pieces = []
        if reached > self._position:
            yield b"".join(pieces)

    def _ended_early(self, offset: int, reply: Reply) -> None:
        # With neither a length nor chunks, a cut looks like the end, so two replies must agree.
        if reply.end is not None or not (reply.is_chunked or offset == self._doubtful_end):
            self._doubtful_end = offset
            raise ReplyError("the reply was cut short")
        self.size = offset


class RemoteFile(io.RawIOBase):
    """One request serves as long as the reading goes forward."""

    def __init__(self, client: Client, name: str) -> None:
        self._chunks: Generator[bytes, None, None] | None = None
        self._client, self._name = client, name
        self._chunk, self._chunk_start = memoryview(b""), 0
        self._position, self._owner = 0, 0
        probe = Download(client, name, 0, 1)
        probe.needs_size = True
        event_loop.run(probe.read())
        self.version = probe.version
        self.size = probe.size or sum(map(len, Download(client, name).chunks()))

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if self._position >= self.size:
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
            start, self._owner = self._position, os.getpid()
            download = Download(self._client, self._name, start, self.size)
            download.needs_size, download.version = True, self.version
            self._chunks = download.chunks()
        chunks, self._chunks = self._chunks, None  # One that fails is not used again.
        if not (chunk := next(chunks, b"")):
            raise self._client.error("read", self._name, _REPLACED)
        self._chunks, self._chunk, self._chunk_start = chunks, memoryview(chunk), start

    def close(self) -> None:
        self._chunks = None  # Which hangs up.
        super().close()
