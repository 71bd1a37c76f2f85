"""What a converter is going to pack, held in a few bytes a sample."""

from __future__ import annotations

import functools
import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Generic, TypeVar

from recordio import RecordError, __version__, limits
from recordio._writing import Deferred, PackedList, failure, refused

from .recode import Recoder

Row = TypeVar("Row")  # It is kept as JSON, where an object stands for a refused sample.


@dataclass(kw_only=True)
class ListedSource(ABC, Generic[Row]):
    """A `recordio.Source` that lists a row for each sample, from which a worker loads it.

    A sample that is known to be bad stops the pack at once. With `keep_going` it keeps its place
    and fails in its turn, so that the report of skipped samples lists it.
    """

    names_are_paths: ClassVar[bool] = True  # Of files that can be read by themselves.

    keep_going: bool
    recode: Recoder = field(default_factory=Recoder)
    notes: list[str] = field(default_factory=list)  # For the summary.
    _rows: PackedList = field(default_factory=PackedList)
    _digest: str = ""

    @abstractmethod
    def name(self, row: Row) -> str:
        """Where the sample comes from, for errors and the report."""

    @abstractmethod
    def load(self, row: Row) -> Mapping[str, object]: ...

    def add(self, row: Row | dict[str, str], stamp: object = None) -> None:
        """`stamp` stands for the content that the row points to."""
        text = json.dumps(row)
        self._rows.append(text.encode())
        self.depends_on(text, stamp)

    def refuse(self, name: str, cause: object) -> None:
        if not self.keep_going:
            raise failure(name, RecordError(cause)) from None
        self.add({"name": name, "cause": str(cause)})

    def depends_on(self, *settings: object) -> None:
        """Make `source_id` change with these. It is a chain, as a hash cannot be pickled."""
        self._digest = hashlib.sha256(ascii((self._digest, settings)).encode()).hexdigest()

    def source_id(self) -> str:
        return source_id(self._digest, self.recode)

    def rows(self) -> Iterator[Row]:
        """The rows that were not refused."""
        return (json.loads(text) for text in self._rows if not text.startswith(b"{"))

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, index: int) -> Deferred:
        row = json.loads(self._rows[index])
        if type(row) is dict:
            return refused(row["name"], row["cause"])
        return Deferred(self.name(row), functools.partial(self.load, row))


def source_id(*parts: object) -> str:
    """A digest of `parts`, and of the release and limits that turn them into records."""
    return hashlib.sha256(ascii((__version__, limits, parts)).encode()).hexdigest()
