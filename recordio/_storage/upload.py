"""Writes a remote file as its bytes come, in bounded memory."""

from __future__ import annotations

import concurrent.futures
import contextlib
import os
from collections import deque
from collections.abc import Callable

from recordio._storage import event_loop
from recordio._storage.base import NewFile
from recordio._storage.client import Client
from recordio._storage.services import Upload

_PART_BYTES = 8 << 20  # S3 takes 10,000 parts, and GCS multiples of 256 KiB.


class NewRemoteFile(NewFile):
    def __init__(self, client: Client, name: str, check_lock: Callable[[], None]) -> None:
        self._client, self._name, self._check_lock = client, name, check_lock
        self._owner = os.getpid()
        self._pending = bytearray()
        self._upload: Upload | None = None
        self._parts = 0
        self._in_flight: deque[concurrent.futures.Future[None]] = deque()

    def write(self, data: bytes | memoryview) -> None:
        self._pending += data
        while len(self._pending) > _PART_BYTES:
            self._send(bytes(self._pending[:_PART_BYTES]))
            del self._pending[:_PART_BYTES]

    def _send(self, part: bytes) -> None:
        client, name, number = self._client, self._name, self._parts
        upload = self._upload = self._upload or client.call(
            "write", name, lambda store: store.begin_upload(client.url, name)
        )
        self._wait(leaving=upload.parts_at_once - 1)
        sending = client.retrying(
            "write", name, lambda _: upload.send(number, number * _PART_BYTES, part)
        )
        self._in_flight.append(event_loop.start(sending))
        self._parts += 1

    def _wait(self, leaving: int) -> None:
        while len(self._in_flight) > leaving:
            self._in_flight[0].result()
            self._in_flight.popleft()

    def commit(self) -> None:
        client, name, upload, number = self._client, self._name, self._upload, self._parts
        rest = bytes(self._pending)
        self._wait(leaving=0)
        self._check_lock()
        if upload is None:
            client.call("write", name, lambda store: store.put(client.url, name, rest))
        else:
            client.call("write", name, lambda _: upload.finish(number, number * _PART_BYTES, rest))
        self._upload, self._pending = None, bytearray()

    def discard(self) -> None:
        upload, self._upload, self._pending = self._upload, None, bytearray()
        if upload is not None and os.getpid() == self._owner:
            while self._in_flight:
                self._in_flight.pop().cancel()
            with contextlib.suppress(Exception):  # Tried once: the network may be why we stop.
                event_loop.start(upload.abort()).result(10)
