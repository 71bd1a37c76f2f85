"""What a converter is going to pack, held in a few bytes a sample."""

from __future__ import annotations

import functools
import hashlib
import json
import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, NoReturn

from recordio import RecordError, __version__, limits
from recordio._packing.source import Deferred, failure

_BLOCK_ITEMS = 64


class PackedList:
    """A list of byte strings that hold no NUL, compressed in blocks."""

    def __init__(self) -> None:
        self._blocks: list[bytes] = []
        self._tail: list[bytes] = []

    def append(self, item: bytes) -> None:
        self._tail.append(item)
        if len(self._tail) == _BLOCK_ITEMS:
            self._blocks.append(zlib.compress(b"\0".join(self._tail), 1))
            self._tail = []

    def _block(self, number: int) -> list[bytes]:
        if number == len(self._blocks):
            return self._tail
        return zlib.decompress(self._blocks[number]).split(b"\0")

    def __len__(self) -> int:
        return len(self._blocks) * _BLOCK_ITEMS + len(self._tail)

    def __getitem__(self, index: int) -> bytes:
        return self._block(index // _BLOCK_ITEMS)[index % _BLOCK_ITEMS]

    def __iter__(self) -> Iterator[bytes]:
        for number in range(len(self._blocks) + 1):
            yield from self._block(number)


class Listing:
    """A row of JSON values for each sample, and a digest that changes whenever they do.

    A sample that is known to be bad stops the pack at once. With `keep_going` it keeps its place
    and fails in its turn, so that the report of skipped samples lists it.
    """

    def __init__(self, keep_going: bool) -> None:
        self._keep_going = keep_going
        self._rows = PackedList()
        self._digest = b""

    def add(self, row: list[Any], stamp: object = None) -> None:
        """`stamp` stands for the content that the row points to."""
        self._append(row, stamp)

    def refuse(self, name: str, cause: object) -> None:
        if not self._keep_going:
            raise failure(name, RecordError(cause)) from None
        self._append({"name": name, "cause": str(cause)}, None)

    def _append(self, row: Any, stamp: object) -> None:
        text = json.dumps(row).encode()
        self._rows.append(text)
        # A chain, since the state of a hash cannot be pickled.
        self._digest = hashlib.sha256(self._digest + text + repr(stamp).encode()).digest()

    def source_id(self, *settings: object) -> str:
        """Changes with the rows and with `settings`, the rest of what decides the records."""
        return source_id(self._digest, settings)

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Any:
        return json.loads(self._rows[index])

    def rows(self) -> Iterator[list[Any]]:
        """The rows that were not refused."""
        return (json.loads(text) for text in self._rows if text.startswith(b"["))


class ListedSource(ABC):
    """The samples of a listing, in the form that `recordio.pack` takes."""

    listing: Listing

    @abstractmethod
    def name(self, row: list[Any]) -> str:
        """Where the sample comes from, for errors and the report."""

    @abstractmethod
    def load(self, row: list[Any]) -> dict[str, Any]: ...

    def __len__(self) -> int:
        return len(self.listing)

    def __getitem__(self, index: int) -> Deferred:
        row = self.listing[index]
        if isinstance(row, dict):
            return Deferred(row["name"], functools.partial(_fail, row["cause"]))
        return Deferred(self.name(row), functools.partial(self.load, row))


def _fail(cause: str) -> NoReturn:
    raise RecordError(cause)


def source_id(*parts: object) -> str:
    """A digest of `parts`, and of the release and limits that turn them into records."""
    return hashlib.sha256(ascii((__version__, limits, parts)).encode()).hexdigest()
