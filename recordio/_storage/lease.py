"""The writer's lock on an object store: an object that its holder keeps rewriting."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextlib
import json
import os
import time
import uuid
from email.utils import parsedate_to_datetime
from typing import NamedTuple

from recordio._common import RecordError, StorageError
from recordio._storage import event_loop
from recordio._storage.client import Client
from recordio._storage.download import Download

SECONDS = 30.0  # A lock that has not changed for this long is taken over.
_BEATS = 6  # In that time.


class _Seen(NamedTuple):
    version: str
    holder: str
    seconds_left: float


class Lease:
    """No two machines' clocks are compared."""

    def __init__(self, client: Client, name: str) -> None:
        self._client, self._name = client, name
        self._holder, self._owner = uuid.uuid4().hex, os.getpid()
        self._version = ""
        self._renewed = 0.0
        self._is_lost = False
        self._renewing = asyncio.Lock()
        self._heartbeat: concurrent.futures.Future[None] | None = None

    def acquire(self) -> None:
        if not event_loop.run(self._acquire()):
            raise RecordError(
                f"another pack is writing to {self._client.url.public()}. Wait for it, or choose "
                "another folder."
            )
        self._heartbeat = event_loop.start(self._beat())

    def check(self) -> None:
        """Raise unless the lock is ours, and will be for a while."""
        if time.time() - self._renewed > SECONDS / 2:
            event_loop.run(self._renew())
        if self._is_lost:
            raise StorageError(
                f"this pack lost its lock on {self._client.url.public()}: it was silent for over "
                f"{SECONDS:g} s, or the lock was deleted. Run it again once no other is writing."
            )

    def release(self) -> None:
        if self._heartbeat is not None and os.getpid() == self._owner:
            with contextlib.suppress(StorageError):  # Then it runs out.
                event_loop.run(self._release(self._heartbeat))

    async def _release(self, heartbeat: concurrent.futures.Future[None]) -> None:
        async with self._renewing:
            heartbeat.cancel()
        await self._renew()
        if not self._is_lost:
            url, name = self._client.url, self._name
            await self._client.retrying("remove", name, lambda store: store.remove(url, name))

    async def _acquire(self) -> bool:
        # Looking first also keeps most writers apart on a server that ignores conditions.
        first = seen = await self._look()
        deadline = time.monotonic() + (first.seconds_left if first else 0)
        while first and seen and seen.version == first.version and time.monotonic() < deadline:
            await asyncio.sleep(SECONDS / _BEATS / 5)
            seen = await self._look()
        if first and seen and seen.version != first.version:
            return False
        return await self._write(seen.version if seen else "")

    async def _look(self) -> _Seen | None:
        download = Download(self._client, self._name, 0, 4096)
        try:
            data = await download.read()
        except FileNotFoundError:
            return None
        holder, age, headers = "", 0.0, download.headers
        with contextlib.suppress(ValueError, KeyError, TypeError):
            holder = json.loads(data)["holder"]
            now, then = (parsedate_to_datetime(headers[name]) for name in ("date", "last-modified"))
            age = max((now - then).total_seconds() - 1, 0)  # Both are rounded to seconds.
        return _Seen(headers.get(self._client.kind.version_header, ""), holder, SECONDS - age)

    async def _write(self, version: str) -> bool:
        # S3's versions are digests, so each write must differ.
        data = json.dumps({"holder": self._holder, "beat": uuid.uuid4().hex}).encode()
        # The wall clock, unlike the monotonic one, runs on while a machine sleeps.
        began, url, name = time.time(), self._client.url, self._name
        try:
            self._version = await self._client.retrying(
                "write", name, lambda store: store.put(url, name, data, version)
            )
        except FileExistsError:
            seen = await self._look()
            if seen is None or seen.holder != self._holder:
                return False
            return await self._write(seen.version)  # Ours, from a try whose reply was lost.
        self._renewed = began
        return True

    async def _renew(self) -> None:
        async with self._renewing:
            self._is_lost = self._is_lost or not await self._write(self._version)

    async def _beat(self) -> None:
        while not self._is_lost:
            await asyncio.sleep(SECONDS / _BEATS)
            with contextlib.suppress(StorageError):  # `check` reports a lasting failure.
                await self._renew()
