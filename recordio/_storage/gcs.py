"""Google Cloud Storage's JSON API, through gcsfs."""

from __future__ import annotations

import asyncio
import contextlib
import json
from collections.abc import AsyncIterator, Mapping
from typing import Any
from urllib.parse import quote, urlencode

from recordio._common import require
from recordio._storage.failures import BadReplyError, StatusError
from recordio._storage.services import (
    FSSPEC_SETTINGS,
    ObjectStore,
    Reply,
    Upload,
    http_get,
    http_timeout,
)
from recordio._storage.urls import Url


class Gcs(ObjectStore):
    module = "gcsfs.core"
    version_header = "x-goog-generation"

    def __init__(self, options: dict[str, Any]) -> None:
        self._files = require(self.module, "remote").GCSFileSystem(**{**options, **FSSPEC_SETTINGS})
        self._timeout = options.get("requests_timeout") or http_timeout()
        self._connecting = asyncio.Lock()

    async def _session(self) -> Any:
        async with self._connecting:
            return await self._files._set_session()

    async def request(
        self, method: str, address: str, headers: dict[str, str] | None = None, data: bytes = b""
    ) -> tuple[int, Mapping[str, str], bytes]:
        # Not gcsfs's own call, whose retries would multiply ours and log the URL.
        target = require("yarl", "remote").URL(address, encoded=True)
        settings = {"headers": self._files._get_headers(headers), "timeout": self._timeout}
        session = await self._session()
        async with session.request(method, target, data=data or None, **settings) as response:
            if response.status >= 400:
                raise StatusError(response.status)
            return response.status, response.headers, await response.read()

    def _address(self, path: str, **parameters: str | None) -> str:
        query = urlencode(self._files._get_params(parameters), quote_via=quote)
        return f"{self._files._location}/{path}?{query}"

    @contextlib.asynccontextmanager
    async def get(self, url: Url, name: str, byte_range: str) -> AsyncIterator[Reply]:
        address = self._address(f"download/storage/v1/{_object(url, name)}", alt="media")
        session, headers = await self._session(), self._files._get_headers(None)
        async with http_get(session, address, byte_range, headers, timeout=self._timeout) as reply:
            yield reply

    async def paths(self, url: Url, subfolder: str) -> list[str]:
        prefix = url.key(subfolder) and f"{url.key(subfolder)}/"
        keys: list[str] = []
        token = None
        while True:
            path = f"storage/v1/b/{url.host}/o"
            address = self._address(path, prefix=prefix, delimiter="/", pageToken=token)
            page = json.loads((await self.request("GET", address))[2])
            keys += [item["name"] for item in page.get("items", ())]
            keys += [folder.rstrip("/") for folder in page.get("prefixes", ())]
            if not (token := page.get("nextPageToken")):
                return [f"{url.host}/{key}" for key in keys]

    def _upload_address(self, url: Url, name: str, **parameters: str | None) -> str:
        return self._address(f"upload/storage/v1/b/{url.host}/o", name=url.key(name), **parameters)

    async def put(self, url: Url, name: str, data: bytes, version: str | None = None) -> str:
        match = None if version is None else version or "0"
        address = self._upload_address(url, name, uploadType="media", ifGenerationMatch=match)
        try:
            _, _, body = await self.request("POST", address, data=data)
        except StatusError as error:
            if error.status != 412:
                raise
        else:
            return str(json.loads(body)["generation"])
        raise FileExistsError

    async def begin_upload(self, url: Url, name: str) -> Upload:
        address = self._upload_address(url, name, uploadType="resumable")
        _, headers, _ = await self.request("POST", address)
        return _Resumable(self, headers["Location"])

    async def copy(self, url: Url, source: str, target: str) -> None:
        path = f"storage/v1/{_object(url, source)}/rewriteTo/{_object(url, target)}"
        progress: dict[str, Any] = {"done": False}
        while not progress["done"]:
            address = self._address(path, rewriteToken=progress.get("rewriteToken"))
            reply = await self.request("POST", address, {"Content-Type": "application/json"})
            progress = json.loads(reply[2])

    async def remove(self, url: Url, name: str) -> None:
        try:
            await self.request("DELETE", self._address(f"storage/v1/{_object(url, name)}"))
        except StatusError as error:
            if error.status != 404:
                raise

    async def close(self) -> None:
        await (await self._session()).close()


def _object(url: Url, name: str) -> str:
    return f"b/{url.host}/o/{quote(url.key(name), safe='')}"


class _Resumable(Upload):
    parts_at_once = 1

    def __init__(self, service: Gcs, address: str) -> None:
        self._service, self._address = service, address

    async def _send(self, offset: int, data: bytes, is_last: bool) -> None:
        end = offset + len(data)
        while True:
            span = {"Content-Range": f"bytes {offset}-{end - 1}/{end if is_last else '*'}"}
            status, headers, _ = await self._service.request("PUT", self._address, span, data)
            if status != 308:
                return
            # The server may keep only the start of what it was sent.
            kept = int(headers["Range"].partition("-")[2]) + 1 if "Range" in headers else 0
            if kept == end and not is_last:
                return
            if not offset < kept < end:
                raise BadReplyError("the server did not keep what it was sent")
            offset, data = kept, data[kept - offset :]

    async def send(self, number: int, offset: int, data: bytes) -> None:
        await self._send(offset, data, is_last=False)

    async def finish(self, number: int, offset: int, data: bytes) -> None:
        await self._send(offset, data, is_last=True)

    async def abort(self) -> None:
        with contextlib.suppress(StatusError):  # Success is 499.
            await self._service.request("DELETE", self._address)
