"""Requests to a remote folder's service, retried with backoff."""

from __future__ import annotations

import asyncio
import errno
import hashlib
import os
import random
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, TypeVar

from recordio._common import StorageError, require
from recordio._storage import event_loop
from recordio._storage.failures import failure_of
from recordio._storage.gcs import Gcs
from recordio._storage.s3 import S3
from recordio._storage.services import Http, Service
from recordio._storage.urls import Url, without_secrets

T = TypeVar("T")

_SERVICES: dict[str, type[Service]] = {"s3": S3, "gs": Gcs, "http": Http, "https": Http}
_RETRIES = 10
_RETRIES_AT_FIRST_CONTACT = 3  # Silence is then more likely a wrong address than an outage.
_FIRST_DELAY, _LONGEST_DELAY = 0.1, 30.0
_jitter = random.SystemRandom()  # The global generator belongs to the user.


class Client:
    """Picklable: the connections belong to the process, and are shared by equal settings."""

    def __init__(self, url: Url, storage_options: Mapping[str, Any]) -> None:
        self.url = url
        self.kind = _SERVICES[url.scheme]
        for module in ("fsspec", "aiohttp", self.kind.module):
            require(module, "remote")
        self._options = dict(storage_options)
        self._retries = self._options.pop("retries", _RETRIES)
        if type(self._retries) is not int or self._retries < 0:
            raise StorageError(
                f"retries in storage_options must be a whole number from 0, not {self._retries!r}"
            )
        environment = [item for item in os.environ.items() if item[0].startswith(("AWS", "GOOGLE"))]
        settings = repr((self.kind.module, self._options, sorted(environment)))
        self._identity = hashlib.sha256(settings.encode(errors="replace")).hexdigest()
        self._has_answered = False

    def _service(self) -> Any:
        services = event_loop.clients()
        if self._identity not in services:
            services[self._identity] = self.kind(self._options)
        return services[self._identity]

    async def retrying(
        self,
        action: str,
        name: str,
        request: Callable[[Any], Awaitable[T]],
        progress: Callable[[], int] = int,
    ) -> T:
        """The result of `request(service)`. The count of failures restarts when `progress` grows.

        Raises StorageError, FileNotFoundError for "read", or a conditional put's FileExistsError.
        """
        failures, reached = 0, progress()
        while True:
            try:
                result = await request(self._service())
            except FileExistsError:
                raise
            except Exception as error:
                failure = failure_of(error)
            else:
                self._has_answered = True
                return result
            # Raised out here, our errors carry no chained one that shows credentials.
            location = self.url.public(name)
            if action == "read" and failure.status == 404 and failure.code != "NoSuchBucket":
                raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), location)
            failures, reached = 1 + (failures if progress() == reached else 0), progress()
            retries = self._retries
            if not (self._has_answered or failure.status):
                retries = min(retries, _RETRIES_AT_FIRST_CONTACT)
            if not failure.is_transient or failures > retries:
                cause = without_secrets(failure.cause, self.url, self._options).rstrip(".")
                tries = f", after {failures} tries" if failures > 1 else ""
                raise StorageError(f"cannot {action} {location}: {cause}{tries}. {failure.remedy}.")
            delay = min(_FIRST_DELAY * 2 ** min(failures - 1, 20), _LONGEST_DELAY)
            await asyncio.sleep(delay * _jitter.uniform(0.5, 1))

    def call(self, action: str, name: str, request: Callable[[Any], Awaitable[T]]) -> T:
        return event_loop.run(self.retrying(action, name, request))
