"""What a remote folder needs of a service, and plain HTTP, which only reads.

fsspec's file systems supply settings, credentials and connections. Their own reads drop the
status and headers, without which a reply that ignores Range cannot be told from a right one.
"""

from __future__ import annotations

import asyncio
import contextlib
from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, ClassVar, NamedTuple

from recordio._common import require
from recordio._storage.failures import StatusError
from recordio._storage.urls import Url

CONNECT_SECONDS, SILENCE_SECONDS = 10, 60
FSSPEC_SETTINGS = {"skip_instance_cache": True, "use_listings_cache": False, "asynchronous": True}


class Reply(NamedTuple):
    status: int
    headers: Mapping[str, str]  # By lower-case name.
    read: Callable[[int], Awaitable[bytes]]


class Service(ABC):
    """Lives on the event loop, and tries each request once."""

    module: ClassVar[str]  # What the `remote` extra installs for it.
    version_header: ClassVar[str] = "etag"

    @abstractmethod
    def __init__(self, options: dict[str, Any]) -> None: ...

    @abstractmethod
    def get(
        self, url: Url, name: str, byte_range: str
    ) -> contextlib.AbstractAsyncContextManager[Reply]: ...

    @abstractmethod
    async def close(self) -> None: ...


class Upload(ABC):
    """An object sent in parts of one size, which appears once it is finished."""

    parts_at_once: ClassVar[int]

    @abstractmethod
    async def send(self, number: int, offset: int, data: bytes) -> None: ...

    @abstractmethod
    async def finish(self, number: int, offset: int, data: bytes) -> None:
        """Send the last part, which is not empty. May be repeated."""

    @abstractmethod
    async def abort(self) -> None: ...


class ObjectStore(Service):
    @abstractmethod
    async def paths(self, url: Url, subfolder: str) -> list[str]:
        """What lies directly in a folder, each as bucket/key."""

    @abstractmethod
    async def put(self, url: Url, name: str, data: bytes, version: str | None = None) -> str:
        """Store an object and return its version.

        With a `version`, raise FileExistsError unless that is the present one ("" for none).
        """

    @abstractmethod
    async def begin_upload(self, url: Url, name: str) -> Upload: ...

    @abstractmethod
    async def copy(self, url: Url, source: str, target: str) -> None: ...

    @abstractmethod
    async def remove(self, url: Url, name: str) -> None: ...


@contextlib.asynccontextmanager
async def http_get(
    session: Any, address: str, byte_range: str, headers: Mapping[str, str], **settings: Any
) -> AsyncIterator[Reply]:
    target = require("yarl", "remote").URL(address, encoded=True)
    headers = {**headers, "Range": byte_range, "Accept-Encoding": "identity"}
    async with session.get(target, headers=headers, **settings) as response:
        if response.status not in (200, 206):
            raise StatusError(response.status)
        yield Reply(response.status, response.headers, response.content.read)


def http_timeout() -> Any:
    # aiohttp's default limits a whole request, which would end the download of a large shard.
    aiohttp = require("aiohttp", "remote")
    return aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS, sock_read=SILENCE_SECONDS)


class Http(Service):
    module = "fsspec.implementations.http"

    def __init__(self, options: dict[str, Any]) -> None:
        client = {"timeout": http_timeout(), **options.get("client_kwargs", {})}
        self._files = require(self.module, "remote").HTTPFileSystem(
            **{**options, **FSSPEC_SETTINGS, "client_kwargs": client}
        )
        self._connecting = asyncio.Lock()

    @contextlib.asynccontextmanager
    async def get(self, url: Url, name: str, byte_range: str) -> AsyncIterator[Reply]:
        async with self._connecting:
            session = await self._files.set_session()
        settings = {"headers": {}, **self._files.kwargs}
        async with http_get(session, url.private(name), byte_range, **settings) as reply:
            yield reply

    async def close(self) -> None:
        await (await self._files.set_session()).close()
