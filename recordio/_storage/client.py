"""Requests to a remote folder's file system, retried with backoff."""

import asyncio
import errno
import hashlib
import os
import random
from collections.abc import Callable, Mapping
from typing import TypeVar

from recordio._common import StorageError
from recordio._storage import event_loop
from recordio._storage.failures import Failure, failure_of
from recordio._storage.services import SERVICES, FileSystem, Service
from recordio._storage.urls import Url, without_secrets

T = TypeVar("T")

_FIRST_DELAY, _LONGEST_DELAY = 0.1, 30.0
_LONGEST_ASKED_DELAY = 300.0
_RETRIES_OF_A_TOKEN = 2  # One that has just run out is refused, and the next try renews it.
_CREDENTIAL_VARIABLES = ("AWS", "GOOGLE", "AZURE", "HF_")

jitter = random.SystemRandom()  # The global generator belongs to the user.
# By loop and settings. A child keeps its parent's, as collecting them would close connections.
_services: dict[tuple[object, str], Service] = {}


class Client:
    """Picklable: the connections belong to the process, and are shared by equal settings."""

    def __init__(self, url: Url, storage_options: Mapping[str, object]) -> None:
        self.url = url
        self.kind = SERVICES.get(url.scheme, Service)
        self.is_async: bool = self.kind.implementation(url.scheme).async_impl
        self._options = dict(storage_options)
        retries = self._options.pop("retries", self.kind.retries)
        if type(retries) is not int or retries < 0:
            raise StorageError(
                f"retries in storage_options must be a whole number from 0, not {retries!r}"
            )
        self._retries = retries
        environment = sorted(
            (name, value)
            for name, value in os.environ.items()
            if name.startswith(_CREDENTIAL_VARIABLES) or name.lower().endswith("_proxy")
        )
        settings = repr((url.scheme, url.host, self._options, environment))
        self._identity = hashlib.sha256(settings.encode(errors="replace")).hexdigest()
        self.has_answered = False

    @property
    def service(self) -> Service:
        key = event_loop.current(), self._identity
        return _services.get(key) or _services.setdefault(key, self.kind(self.url, self._options))

    def error(self, action: str, name: str, failure: Failure, tries: int = 1) -> StorageError:
        cause = without_secrets(failure.cause, self.url, self._options).rstrip(".")
        cause += f", after {tries} tries" if tries > 1 else ""
        return StorageError(f"cannot {action} {self.url.public(name)}: {cause}. {failure.remedy}.")

    async def back_off(self, action: str, name: str, failure: Failure, tries: int) -> None:
        """Wait before the next try, or raise StorageError, or FileNotFoundError for "read".

        Call it outside `except`, so that our error is not chained to one that shows credentials.
        """
        if action == "read" and failure.is_absence:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), self.url.public(name))
        retries = self._retries if failure.is_transient else 0
        if failure.status == 401 and self.url.scheme == "gs":
            retries = min(self._retries, _RETRIES_OF_A_TOKEN)
        elif not (self.has_answered or failure.status):  # More likely a wrong address.
            retries = min(retries, self.kind.retries_at_first_contact)
        if tries > retries:
            raise self.error(action, name, failure, tries)
        delay = min(_FIRST_DELAY * 2 ** min(tries - 1, 20), _LONGEST_DELAY) * jitter.uniform(0.5, 1)
        await asyncio.sleep(max(delay, min(failure.retry_after, _LONGEST_ASKED_DELAY)))

    async def retrying(
        self, action: str, name: str, request: Callable[[FileSystem, str], T]
    ) -> T | None:
        """The result of `request(file system, path)`. None if there is none to list or remove."""
        tries = 0
        while True:
            try:
                result = await self.service.call(self.url.key(name), request)
            except Exception as error:
                failure, tries = failure_of(error), tries + 1
            else:
                self.has_answered = True
                return result
            if failure.is_absence and action in ("list", "remove"):
                return None
            await self.back_off(action, name, failure, tries)

    def call(self, action: str, name: str, request: Callable[[FileSystem, str], T]) -> T | None:
        return event_loop.run(self.retrying(action, name, request))
