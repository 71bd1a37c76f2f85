"""Sorts what the network libraries raise into what may pass and what will not."""

import asyncio
import contextlib
import os
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import NamedTuple

_TRANSIENT_STATUSES = {408, 425, 429, 500, 502, 503, 504, *range(520, 525)}
_TRANSIENT_CODES = {"RequestTimeout", "InternalError", "BadDigest"}
# By name, since which libraries are installed depends on the service.
_TRANSIENT_TYPES = {
    "ClientConnectionError",
    "ClientPayloadError",
    "ClientResponseError",  # With no status of the server's, it means a garbled reply.
    "ConnectionError",
    "EOFError",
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
    501: "The store lacks this operation, so pack to a local folder and copy that",
}


class StatusError(Exception):
    def __init__(self, status: int, headers: Mapping[str, str]) -> None:
        super().__init__(status)
        self.status_code, self.headers = status, headers


class Failure(NamedTuple):
    cause: str  # May hold credentials.
    is_transient: bool
    status: int | None = None
    code: str = ""  # The service's own name for it.
    retry_after: float = 0  # Seconds.

    @property
    def is_absence(self) -> bool:
        return self.status == 404 and self.code not in ("NoSuchBucket", "ContainerNotFound")

    @property
    def remedy(self) -> str:
        if self.is_transient:
            return "Check the address, the network and the server"
        return _REMEDIES.get(self.status or 0, "Check the URL, storage_options and the credentials")


class ReplyError(Exception):
    """A reply that cannot be used. Unless `is_final`, the next may be right."""

    def __init__(self, cause: str, is_final: bool = False) -> None:
        self.failure = Failure(cause, not is_final)


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(8):
        if error is not None:
            yield error
            error = error.__cause__ or error.__context__


def _answer_in(error: BaseException) -> tuple[int | None, str, Mapping[str, str]]:
    """The server's status, error code and headers, wherever the library keeps them."""
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # From botocore.
        details, code = response.get("ResponseMetadata", {}), response.get("Error", {}).get("Code")
        return details.get("HTTPStatusCode"), code or "", details.get("HTTPHeaders", {})
    if type(error).__name__ == "HttpError":  # From gcsfs.
        return getattr(error, "code", None), "", {}
    reply = error if response is None else response
    headers = getattr(reply, "headers", None) or {}
    return getattr(reply, "status_code", None), headers.get("x-ms-error-code", ""), headers


def _seconds_asked(retry_after: str) -> float:
    with contextlib.suppress(ValueError):
        if retry_after.isdigit():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return 0


def failure_of(error: Exception) -> Failure:
    if isinstance(error, ReplyError):
        return error.failure
    chain = list(_chain(error))
    for status, code, headers in map(_answer_in, chain):
        if status and status >= 300:
            # The server's own words are left out: they may repeat a key or a signature.
            cause = f"the server answered {status} {code if code.isalpha() else ''}".strip()
            is_transient = status in _TRANSIENT_STATUSES or code in _TRANSIENT_CODES
            delay = _seconds_asked(headers.get("retry-after", ""))
            return Failure(cause, is_transient, status, code, delay)
    if any(isinstance(link, TimeoutError | asyncio.TimeoutError) for link in chain):
        return Failure("the server did not answer in time", True)
    if isinstance(error, NotImplementedError):
        return Failure("its file system cannot do that", False, 501)
    types = {base.__name__ for link in chain for base in type(link).__mro__}
    is_transient = bool(types & _TRANSIENT_TYPES) and "CertificateError" not in "".join(types)
    if isinstance(error, FileNotFoundError) and not is_transient:
        return Failure("it was not found", False, 404)
    cause = f"{type(error).__name__}: {error}"
    for link in chain:
        if isinstance(link, ConnectionError) and link.errno:
            cause = f"{cause} ({os.strerror(link.errno)})"
            break
    return Failure(cause, is_transient)
