"""Writes a remote file in bounded memory, so that any request can be repeated."""

import contextlib
import os
import tempfile
import uuid
from collections.abc import Callable
from concurrent.futures import Future
from typing import IO

from recordio._common import StorageError
from recordio._storage import event_loop
from recordio._storage.base import NewFile
from recordio._storage.client import Client
from recordio._storage.services import FileSystem

Answer = dict[str, str]

_PART_BYTES = 8 << 20  # S3 takes 10,000 parts.
_PARTS_AT_ONCE = 3
_PART_TAGS = {"ETag", "ChecksumSHA256"}


class Upload(NewFile):
    """A large file waits on disk until it is whole.

    fsspec's own files would not do: they cannot repeat a failed write, and they publish what they
    hold when they are collected.
    """

    def __init__(self, client: Client, name: str, check_lock: Callable[[], None]) -> None:
        self._client, self._name, self._check_lock = client, name, check_lock
        self._owner = os.getpid()
        self._pending = bytearray()
        self._is_large = False
        self._spool: IO[bytes] | None = None

    def write(self, data: bytes | memoryview) -> None:
        self._pending += data
        while len(self._pending) > _PART_BYTES:
            self._add(bytes(self._pending[:_PART_BYTES]))
            del self._pending[:_PART_BYTES]
            self._is_large = True

    def commit(self) -> None:
        rest = bytes(self._pending)
        if self._is_large:
            self._add(rest)
            self._finish()
        else:
            self._publish(lambda files, path: files.pipe_file(path, rest))

    def _publish(self, request: Callable[[FileSystem, str], object]) -> None:
        def in_its_folder(files: FileSystem, path: str) -> None:
            if not files.async_impl:  # The others are object stores, and would make a bucket.
                files.makedirs(path.rpartition("/")[0], exist_ok=True)
            request(files, path)

        self._check_lock()
        self._client.call("write", self._name, in_its_folder)

    def _add(self, part: bytes) -> None:
        try:
            self._spool = self._spool or tempfile.NamedTemporaryFile(delete=False)  # noqa: SIM115
            self._spool.write(part)
            self._spool.flush()
        except OSError as error:
            raise StorageError(
                f"cannot keep {self._name} in {tempfile.gettempdir()} until it is sent: "
                f"{error.strerror}. Set TMPDIR to a folder with room for a shard."
            ) from None

    def _finish(self) -> None:
        assert self._spool is not None
        source = self._spool.name
        self._publish(lambda files, path: self._client.kind.put(files, source, path))

    def close(self) -> None:
        spool, self._spool, self._pending = self._spool, None, bytearray()
        if spool is not None and os.getpid() == self._owner:
            for step in (spool.close, lambda: os.remove(spool.name)):
                with contextlib.suppress(OSError):
                    step()


class S3Upload(Upload):
    """Sends a large file as it grows, several parts at once."""

    def __init__(self, client: Client, name: str, check_lock: Callable[[], None]) -> None:
        super().__init__(client, name, check_lock)
        self._place = {"Bucket": client.url.host, "Key": client.url.key(name)}
        self._mark = uuid.uuid4().hex
        self._parts: list[Future[Answer | None]] = []

    def _request(self, method: str, **arguments: object) -> Callable[[FileSystem, str], Answer]:
        arguments |= self._place
        return lambda files, _: files.call_s3(method, files.req_kw, **arguments)

    def _begin(self, files: FileSystem, path: str) -> str:
        metadata = {**files.s3_additional_kwargs.get("Metadata", {}), "upload": self._mark}
        return self._request("create_multipart_upload", Metadata=metadata)(files, path)["UploadId"]

    def _add(self, part: bytes) -> None:
        if "UploadId" not in self._place:
            self._place["UploadId"] = str(self._client.call("write", self._name, self._begin))
        if len(self._parts) >= _PARTS_AT_ONCE:
            self._parts[-_PARTS_AT_ONCE].result()
        request = self._request("upload_part", PartNumber=len(self._parts) + 1, Body=part)
        self._parts.append(event_loop.start(self._client.retrying("write", self._name, request)))

    def _finish(self) -> None:
        parts = [
            {"PartNumber": number} | {key: answer[key] for key in _PART_TAGS & answer.keys()}
            for number, answer in enumerate((part.result() or {} for part in self._parts), 1)
        ]
        request = self._request("complete_multipart_upload", MultipartUpload={"Parts": parts})

        def complete(files: FileSystem, path: str) -> None:
            try:
                request(files, path)
            except FileNotFoundError:
                # An earlier try may have succeeded, and only its reply been lost.
                if self._mark not in files.metadata(path).values():
                    raise

        self._publish(complete)
        del self._place["UploadId"]

    def close(self) -> None:
        super().close()
        if "UploadId" in self._place and os.getpid() == self._owner:
            for part in self._parts:
                part.cancel()
            abort = self._request("abort_multipart_upload")
            del self._place["UploadId"]
            with contextlib.suppress(Exception):  # Tried once: the network may be why we stop.
                event_loop.start(self._client.service.call("", abort)).result(10)
