"""What CSV, JSON Lines and xlsx share: a scan that settles the types, and a copy to read from."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from recordio import RecordError
from recordio._common import with_bar
from recordio._tables import Cells, pyarrow
from recordio._writing import TableSource, failure

from ..archives import MAX_FIELDS
from ..files import Scratch
from ..table_file import TableFile
from .groups import Spill, Table

Row = tuple[int, Sequence[str] | str]  # Its number, and its texts or why it is bad.

DTYPES: dict[str, np.dtype[Any]] = {kind: np.dtype(kind) for kind in ("int", "float", "bool")}

_BATCH_CHARACTERS = 1 << 20


@dataclass
class TextFlags:
    """What the command line says of a table that has no schema."""

    encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    quotes: bool = True
    keep_text: tuple[str, ...] = ()
    likely_text: Sequence[str] = field(default=(), compare=False)  # A CSV file may lack these.
    verbatim: str | None = field(default=None, compare=False)  # Its cells keep their own types.


class TextSource(TableSource):
    def __init__(self, files: Sequence[TableFile], flags: TextFlags, keep_going: bool) -> None:
        self.files, self.flags, self._keep_going = files, flags, keep_going
        self.notes: list[str] = []

    @abstractmethod
    def rows(self, number: int) -> Iterator[Row]:
        """Of that file."""

    def see(self, table: Table) -> None:
        """Called with each batch of the scan."""

    @abstractmethod
    def typed(self, table: Table) -> dict[str, Cells]: ...

    @property
    @abstractmethod
    def dtypes(self) -> dict[str, np.dtype[Any] | None]:
        """For each column, that of its numbers."""

    def check_width(self, number: int, columns: int) -> None:
        if columns > MAX_FIELDS:
            raise RecordError(
                f"{self.files[number].name} has over {MAX_FIELDS:,} columns. Save its numbers as "
                "one array, for `recordio pack arrays`."
            )

    def scan(self, scratch: Scratch, for_shuffle: bool, progress: bool) -> None:
        numbers = with_bar(range(len(self.files)), "files scanned", progress)
        self._spill = Spill((it for n in numbers for it in self._batches(n)), scratch, for_shuffle)
        if unknown := sorted({*self.flags.keep_text} - {*self.dtypes}):
            raise RecordError(f"--keep-text: there is no {unknown[0]!r}, only {list(self.dtypes)}.")

    def _batches(self, number: int) -> Iterator[Table]:
        rows, size = [], 0
        for line, texts in self.rows(number):
            if isinstance(texts, str) and not self._keep_going:
                raise failure(self._place(number, line), RecordError(texts))
            rows.append((line, texts))
            size += sum(map(len, texts)) + 8 * len(texts)
            if size > _BATCH_CHARACTERS:
                yield self._batch(number, rows)
                rows, size = [], 0
        if rows:
            yield self._batch(number, rows)

    def _batch(self, number: int, rows: list[Row]) -> Table:
        arrow = pyarrow()
        problems = [texts if isinstance(texts, str) else None for _, texts in rows]
        cells = [None if isinstance(texts, str) else texts for _, texts in rows]
        columns = {
            "file": np.full(len(rows), number),
            "line": np.array([line for line, _ in rows]),
            "problem": arrow.array(problems, arrow.string()),
            "texts": arrow.array(cells, arrow.list_(arrow.large_string())),
        }
        table = arrow.table(columns)
        self.see(table.filter(table["problem"].is_null()) if any(problems) else table)
        return table

    def __len__(self) -> int:
        return self._spill.starts[-1]

    def take(self, indices: Sequence[int]) -> Table:
        return self._spill.take(indices)

    def columns(self, table: Table) -> dict[str, Cells]:
        if problems := table["problem"].drop_null().to_pylist():
            raise RecordError(problems[0])
        return self.typed(table)

    def _place(self, number: int, line: int) -> str:
        file = self.files[number]
        return f"{file.name}, {'row' if file.is_workbook else 'line'} {line}"

    def places(self, table: Table, indices: Sequence[int]) -> list[str]:
        return list(map(self._place, table["file"].to_pylist(), table["line"].to_pylist()))
