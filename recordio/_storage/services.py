"""fsspec's file systems, by their public calls alone. Any scheme works as a plain `Service`.

`cat_file` hides a reply's headers, so S3 and HTTP read through their file system's session. A
long range is then one request, and a wrong range is told from the right one.
"""

import asyncio
import contextlib
import io
import logging
import re
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any, NamedTuple, TypeVar
from urllib.request import getproxies

from recordio._common import StorageError, require
from recordio._storage import event_loop
from recordio._storage.failures import ReplyError, StatusError
from recordio._storage.urls import Url

T = TypeVar("T")
FileSystem = Any  # fsspec has no annotations.
Settings = dict[str, Any]  # Its options, whose types vary by scheme.
Span = tuple[int, int | None]  # A start, and an end unless it is the file's.

_CONNECT_SECONDS, _SILENCE_SECONDS = 10, 60
_BLOCK_BYTES = 16 << 20
_CONTENT_RANGE = re.compile(r"bytes ([0-9]+)-([0-9]+)/([0-9]+|\*)")
_VERSION_KEYS = ("generation", "etag", "blob_id", "mtime", "last_modified", "modify", "created")


class Reply(NamedTuple):
    """The bytes of a file from `start` to `end`. None stands for what the server did not say."""

    read: Callable[[int], Awaitable[bytes]]
    start: int
    end: int | None
    size: int | None = None  # Of the whole file.
    version: str | None = None
    is_chunked: bool = False


class Service:
    """The file system of one scheme, with one set of options, in one process."""

    retries, retries_at_first_contact = 3, 0  # Few, as most libraries have retried already.
    provider: tuple[str, ...] = ()  # The modules to import, then the class in the last of them.
    copies = False  # Whether `cp_file` exists, and has finished when it returns.

    def __init__(self, url: Url, options: Settings) -> None:
        self._url, self._options = url, options
        self._idle: list[FileSystem] = []
        self._connecting = asyncio.Lock()

    @classmethod
    def implementation(cls, scheme: str) -> FileSystem:
        if cls.provider:
            modules = [require(module, "remote") for module in cls.provider[:-1]]
            return getattr(modules[-1], cls.provider[-1])
        fsspec = require("fsspec", "remote")
        try:
            return fsspec.get_filesystem_class(scheme)
        except ValueError:
            raise StorageError(
                f"{scheme}:// is not supported by any installed file system of fsspec. Check the "
                "URL, or install the package that provides it."
            ) from None
        except ImportError as error:  # Its message names the package.
            raise ModuleNotFoundError(f"{scheme}:// needs another package. {error}") from error

    def _connect(self, settings: Settings) -> tuple[FileSystem, str]:
        """A new file system, and the path in it of the URL's host."""
        address = f"{self._url.scheme}://{self._url.host}/x"  # A bare host may lose its slash.
        files, path = require("fsspec.core", "remote").url_to_fs(address, **settings)
        return files, path.removesuffix("x")

    @staticmethod
    def put(files: FileSystem, source: str, path: str) -> None:
        files.put_file(source, path)

    async def files(self) -> FileSystem:
        async with self._connecting:
            if not self._idle:
                settings = {**self._options, "skip_instance_cache": True}
                if self.implementation(self._url.scheme).async_impl:
                    settings["loop"] = event_loop.current()
                files, self._root = await event_loop.in_thread(lambda: self._connect(settings))
                self._idle.append(files)
            # Only an asynchronous one may be shared by threads.
            return self._idle[0] if self._idle[0].async_impl else self._idle.pop()

    async def call(self, key: str, request: Callable[[FileSystem, str], T]) -> T:
        """Try `request(file system, path)` once."""
        files = await self.files()
        result = await event_loop.in_thread(lambda: request(files, self._root + key))
        if not files.async_impl:  # After a failure its connection may be broken, so it is dropped.
            self._idle.append(files)
        return result

    @contextlib.asynccontextmanager
    async def get(self, url: Url, name: str, span: Span, needs_size: bool) -> AsyncIterator[Reply]:
        """The range, or a first part of it."""
        start, end = span
        stop = start + _BLOCK_BYTES if end is None else min(end, start + _BLOCK_BYTES)

        def fetch(files: FileSystem, path: str) -> Reply:
            settings = {} if files.async_impl else {"cache_type": "none"}  # It would read ahead.
            data = files.cat_file(path, start=start, end=stop, **settings)
            body = io.BytesIO(data)

            async def read(count: int) -> bytes:
                return body.read(count)

            if len(data) == stop - start and not needs_size:
                return Reply(read, start, stop)
            files.invalidate_cache(path)
            details = files.info(path)
            size = details["size"]
            first = 0 if len(data) == size else start  # A server may ignore the range.
            if len(data) not in (size, max(min(stop, size) - start, 0)):
                raise ReplyError("the reply has another length than was asked for")
            version = next((details[key] for key in _VERSION_KEYS if details.get(key)), size)
            return Reply(read, first, first + len(data), size, str(version))

        yield await self.call(url.key(name), fetch)


class Gcs(Service):
    # The class that gcsfs registers uses gRPC as well, which does not survive a fork.
    provider = "gcsfs.core", "GCSFileSystem"
    copies = True

    def _connect(self, settings: Settings) -> tuple[FileSystem, str]:
        # Otherwise it prints a traceback for each error that it raises.
        logging.getLogger("gcsfs").addHandler(logging.NullHandler())
        settings.setdefault("requests_timeout", _session_settings()["timeout"])
        settings["session_kwargs"] = {**_session_settings(), **settings.get("session_kwargs", {})}
        files = self.implementation("gs")(**{**settings, "use_listings_cache": False})
        return files, f"{self._url.host}/"

    @staticmethod
    def put(files: FileSystem, source: str, path: str) -> None:
        # Before 2026.8, `put_file` goes on from a wrong offset where the server kept only a part.
        target = files.open(path, "wb", block_size=_BLOCK_BYTES)
        try:
            with open(source, "rb") as file:
                shutil.copyfileobj(file, target, _BLOCK_BYTES)
            target.close()
        finally:
            target.closed = True  # Otherwise a failed upload is published when it is collected.


class S3(Service):
    retries, retries_at_first_contact = 10, 3
    provider = "s3fs", "S3FileSystem"
    copies = True

    def _connect(self, settings: Settings) -> tuple[FileSystem, str]:
        settings = {**require("fsspec.config", "remote").conf.get("s3", {}), **settings}
        settings["config_kwargs"] = {
            "retries": {"total_max_attempts": 1},  # Its retries would multiply ours.
            "max_pool_connections": 256,
            "connect_timeout": _CONNECT_SECONDS,
            "read_timeout": _SILENCE_SECONDS,
            **settings.get("config_kwargs", {}),
        }
        files = self.implementation("s3")(**{**settings, "use_listings_cache": False})
        files.retries = 1
        files.connect()
        return files, f"{self._url.host}/"

    @contextlib.asynccontextmanager
    async def get(self, url: Url, name: str, span: Span, needs_size: bool) -> AsyncIterator[Reply]:
        files = await self.files()
        client = await files.get_s3(url.host)
        known = client.meta.service_model.operation_model("GetObject").input_shape.members
        given = {**files.s3_additional_kwargs, **files.req_kw}
        settings = {key: value for key, value in given.items() if key in known and value}
        response = await client.get_object(
            Bucket=url.host, Key=url.key(name), Range=_range(*span), **settings
        )
        details, body = response["ResponseMetadata"], response["Body"]
        with contextlib.closing(body):
            yield _reply(details["HTTPStatusCode"], details["HTTPHeaders"], body.read)


class Http(Service):
    retries, retries_at_first_contact = 10, 3
    provider = "aiohttp", "fsspec.implementations.http", "HTTPFileSystem"

    def _connect(self, settings: Settings) -> tuple[FileSystem, str]:
        settings["client_kwargs"] = {**_session_settings(), **settings.get("client_kwargs", {})}
        return self.implementation("http")(**settings), ""

    @contextlib.asynccontextmanager
    async def get(self, url: Url, name: str, span: Span, needs_size: bool) -> AsyncIterator[Reply]:
        files = await self.files()
        session = await files.set_session()
        address = require("yarl", "remote").URL(url.private(name), encoded=True)
        headers = {"Range": _range(*span), "Accept-Encoding": "identity"}
        settings = {**files.kwargs, "headers": {**files.kwargs.get("headers", {}), **headers}}
        async with session.get(address, **settings) as response:
            if response.status not in (200, 206):
                raise StatusError(response.status, response.headers)
            yield _reply(response.status, response.headers, response.content.read)


SERVICES = {"s3": S3, "gs": Gcs, "http": Http, "https": Http}


def _session_settings() -> Settings:
    timeout = require("aiohttp", "remote").ClientTimeout
    return {
        # aiohttp's default limits a whole request, which would end the download of a large shard.
        "timeout": timeout(sock_connect=_CONNECT_SECONDS, sock_read=_SILENCE_SECONDS),
        "requote_redirect_url": False,  # A signature covers the URL as it is spelt.
        "trust_env": bool(getproxies().keys() & {"http", "https"}),  # It slows each request.
    }


def _range(start: int, end: int | None) -> str:
    return f"bytes={start}-{'' if end is None else end - 1}"


def _reply(
    status: int, headers: Mapping[str, str], read: Callable[[int], Awaitable[bytes]]
) -> Reply:
    if headers.get("content-encoding") in ("gzip", "deflate", "br", "zstd"):
        raise ReplyError("the server sends it compressed, which rules out ranged reads", True)
    version = headers.get("etag") or headers.get("last-modified")
    if match := _CONTENT_RANGE.fullmatch(headers.get("content-range", "")):
        size = None if match[3] == "*" else int(match[3])
        return Reply(read, int(match[1]), int(match[2]) + 1, size, version)
    if status != 200:  # With 200 it has ignored the range.
        raise ReplyError("the server sent another range than was asked for")
    size = int(headers["content-length"]) if "content-length" in headers else None
    return Reply(read, 0, size, size, version, "chunked" in headers.get("transfer-encoding", ""))
