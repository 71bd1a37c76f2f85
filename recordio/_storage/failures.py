"""Sorts what the network libraries raise into what may pass and what will not."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Iterator
from typing import NamedTuple

_TRANSIENT_STATUSES = {408, 425, 429, 500, 502, 503, 504, *range(520, 525)}
_TRANSIENT_CODES = {"RequestTimeout", "ConditionalRequestConflict", "InternalError", "BadDigest"}
# By name, since which libraries are installed depends on the service.
_TRANSIENT_TYPES = {
    "ClientConnectionError",
    "ClientPayloadError",
    "ClientResponseError",  # With no status of the server's, it means a garbled reply.
    "ConnectionError",
    "HTTPClientError",
    "IncompleteReadError",
    "ProxyError",
    "ResponseParserError",
    "TransportError",
}
_REMEDIES = {
    401: "Check the credentials",
    403: "Check the URL, the credentials and their rights",
    404: "Check the URL, and that the bucket exists",
}


class StatusError(Exception):
    def __init__(self, status: int) -> None:
        super().__init__(status)
        self.status = status


class BadReplyError(Exception):
    """A reply that is cut short, or is not what was asked for. The next may be right."""


class RefusedReplyError(Exception):
    """A reply that cannot be used, however often it is asked for."""


class Failure(NamedTuple):
    cause: str  # May hold credentials.
    is_transient: bool
    status: int | None = None
    code: str = ""  # The service's own name for it.

    @property
    def remedy(self) -> str:
        if self.is_transient:
            return "Check the address, the network and the server"
        return _REMEDIES.get(self.status or 0, "Check the URL, storage_options and the credentials")


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):
        if error is not None:
            yield error
            error = error.__cause__ or error.__context__


def _status_of(error: BaseException) -> tuple[int | None, str]:
    if isinstance(error, StatusError):
        return error.status, ""
    if isinstance(response := getattr(error, "response", None), dict):  # From botocore.
        status = response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        code = str(response.get("Error", {}).get("Code") or "")
        return status, code if code.isalpha() else ""
    if type(error).__name__ == "HttpError":  # From gcsfs.
        return getattr(error, "code", None), ""
    return None, ""


def failure_of(error: Exception) -> Failure:
    if isinstance(error, BadReplyError | RefusedReplyError):
        return Failure(str(error), isinstance(error, BadReplyError))
    chain = list(_chain(error))
    for status, code in map(_status_of, chain):
        if status:
            # The server's own words are left out: they may repeat a key or a signature.
            cause = f"the server answered {status} {code}".strip()
            is_transient = status in _TRANSIENT_STATUSES or code in _TRANSIENT_CODES
            return Failure(cause, is_transient, status, code)
    if any(isinstance(link, TimeoutError | asyncio.TimeoutError) for link in chain):
        return Failure("the server did not answer in time", True)
    types = {base.__name__ for link in chain for base in type(link).__mro__}
    is_transient = bool(types & _TRANSIENT_TYPES) and "CertificateError" not in "".join(types)
    cause = f"{type(error).__name__}: {error}"
    for link in chain:
        if isinstance(link, ConnectionError) and link.errno:
            cause = f"{cause} ({os.strerror(link.errno)})"
            break
    return Failure(cause, is_transient)
