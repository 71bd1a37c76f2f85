"""What a converter is going to pack, held in a few bytes a sample."""

from __future__ import annotations

import functools
import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

from recordio import RecordError, __version__, limits
from recordio._writing import Deferred, PackedList, failure, refused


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
    """A `recordio.Source` of the samples in a listing."""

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
            return refused(row["name"], row["cause"])
        return Deferred(self.name(row), functools.partial(self.load, row))


def source_id(*parts: object) -> str:
    """A digest of `parts`, and of the release and limits that turn them into records."""
    return hashlib.sha256(ascii((__version__, limits, parts)).encode()).hexdigest()
