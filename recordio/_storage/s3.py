"""Amazon S3 and the servers that imitate it, through s3fs."""

from __future__ import annotations

import asyncio
import contextlib
import uuid
from collections.abc import AsyncIterator
from typing import Any

from recordio._common import require
from recordio._storage.failures import failure_of
from recordio._storage.services import (
    CONNECT_SECONDS,
    FSSPEC_SETTINGS,
    SILENCE_SECONDS,
    ObjectStore,
    Reply,
    Upload,
)
from recordio._storage.urls import Url

_CLIENT_SETTINGS = {
    "retries": {"total_max_attempts": 1},  # Its retries would multiply ours.
    "max_pool_connections": 256,
    "connect_timeout": CONNECT_SECONDS,
    "read_timeout": SILENCE_SECONDS,
}


class S3(ObjectStore):
    module = "s3fs"

    def __init__(self, options: dict[str, Any]) -> None:
        options = {**require("fsspec.config", "remote").conf.get("s3", {}), **options}
        config = {**_CLIENT_SETTINGS, **options.get("config_kwargs", {})}
        self.files = require(self.module, "remote").S3FileSystem(
            **{**options, **FSSPEC_SETTINGS, "config_kwargs": config}
        )
        self.files.retries = 1
        self._client: Any = None
        self._connecting = asyncio.Lock()

    async def _connect(self) -> None:
        async with self._connecting:
            self._client = await self.files.set_session()

    async def call(self, method: str, url: Url, name: str, **arguments: Any) -> Any:
        await self._connect()
        place = {"Bucket": url.host, "Key": url.key(name), **self.files.req_kw}
        return await self.files._call_s3(method, **place, **arguments)

    @contextlib.asynccontextmanager
    async def get(self, url: Url, name: str, byte_range: str) -> AsyncIterator[Reply]:
        response = await self.call("get_object", url, name, Range=byte_range)
        details, body = response["ResponseMetadata"], response["Body"]
        try:
            yield Reply(details["HTTPStatusCode"], details["HTTPHeaders"], body.read)
        finally:
            body.close()

    async def paths(self, url: Url, subfolder: str) -> list[str]:
        await self._connect()
        entries = await self.files._lsdir(f"{url.host}/{url.key(subfolder)}".rstrip("/"), True)
        return [entry["name"] for entry in entries]

    async def put(self, url: Url, name: str, data: bytes, version: str | None = None) -> str:
        if version is None:
            return str((await self.call("put_object", url, name, Body=data))["ETag"])
        condition = {"IfMatch": version} if version else {"IfNoneMatch": "*"}
        try:
            return str((await self.call("put_object", url, name, Body=data, **condition))["ETag"])
        except OSError as error:
            failure = failure_of(error)
            if failure.status != 412 and failure.code != "NoSuchKey":
                raise
        raise FileExistsError

    async def begin_upload(self, url: Url, name: str) -> Upload:
        mark = uuid.uuid4().hex
        metadata = {**self.files.s3_additional_kwargs.get("Metadata", {}), "upload": mark}
        response = await self.call("create_multipart_upload", url, name, Metadata=metadata)
        return _Multipart(self, url, name, response["UploadId"], mark)

    async def copy(self, url: Url, source: str, target: str) -> None:
        await self._connect()
        await self.files._cp_file(*(f"{url.host}/{url.key(name)}" for name in (source, target)))

    async def remove(self, url: Url, name: str) -> None:
        await self.call("delete_object", url, name)

    async def close(self) -> None:
        if self._client is not None:
            await self._client.close()


class _Multipart(Upload):
    parts_at_once = 3

    def __init__(self, service: S3, url: Url, name: str, identity: str, mark: str) -> None:
        self._service, self._place = service, (url, name)
        self._identity, self._mark = identity, mark
        self._parts: dict[int, dict[str, Any]] = {}

    async def _call(self, method: str, **arguments: Any) -> Any:
        return await self._service.call(method, *self._place, UploadId=self._identity, **arguments)

    async def send(self, number: int, offset: int, data: bytes) -> None:
        response = await self._call("upload_part", PartNumber=number + 1, Body=data)
        proofs = {name: response[name] for name in ("ETag", "ChecksumSHA256") if name in response}
        self._parts[number] = {"PartNumber": number + 1, **proofs}

    async def finish(self, number: int, offset: int, data: bytes) -> None:
        if number not in self._parts:
            await self.send(number, offset, data)
        parts = [self._parts[each] for each in range(number + 1)]
        try:
            await self._call("complete_multipart_upload", MultipartUpload={"Parts": parts})
        except FileNotFoundError:
            # An earlier try may have succeeded, and only its reply been lost.
            stored = await self._service.call("head_object", *self._place)
            if self._mark not in stored["Metadata"].values():
                raise

    async def abort(self) -> None:
        await self._call("abort_multipart_upload")
