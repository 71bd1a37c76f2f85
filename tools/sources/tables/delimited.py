"""CSV and TSV files, in which each column gets the one type that fits all its cells."""

from __future__ import annotations

import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from recordio._format import Numbers
from recordio._tables import Cells, pyarrow

from ..column import Column, is_missing
from ..table_file import DELIMITERS, SAMPLE_ROWS, TableFile
from . import grid
from .groups import Table
from .text import DTYPES, Row, TextSource

# Most cells are told by one of these, without a call of Python for each.
_INTEGER, _LONG = r"^(0|-?[1-9][0-9]{0,14})$", r"^\s*-?[1-9][0-9]{15,99}\s*$"
_FRACTION = r"^-?(0|[1-9][0-9]*)\.([0-9]{1,2}|[0-9]{4,})(e[+-][0-9]{1,3})?$"


@dataclass
class _Column(Column):
    """A gap is None, so it does not make a column of whole numbers one of floats."""

    is_plain: bool = True  # Whether Arrow reads its numbers as we do.

    def see_all(self, cells: Any) -> None:
        match = pyarrow("compute").match_substring_regex
        for pattern in (_FRACTION, _INTEGER, _LONG):
            if "str" in self.examples or not len(cells):
                return
            fits = match(cells, pattern)
            if fits.true_count and pattern is _LONG:
                self.examples.setdefault("long", cells.filter(fits)[0].as_py())
                self.is_plain = False
            elif fits.true_count:
                self.see(cells[fits.index(True).as_py()].as_py())
            cells = cells.filter(pyarrow("compute").invert(fits))
        for cell in cells.unique().to_pylist():
            if not is_missing(cell) and "str" not in self.examples:
                self.see(cell.strip())
            self.is_plain &= (
                cell.replace(".", "", 1).removeprefix("-").isdecimal() and cell.isascii()
            )

    @property
    def kind(self) -> str:
        return self.type if self.examples else "str"

    def values(self, cells: Any) -> Cells:
        if self.kind == "str":
            return [cell or None for cell in cells.to_pylist()]
        if self.is_plain and not cells.null_count:
            numbers = cells.cast("int64" if self.kind == "int" else "float64").to_numpy()
            return np.asarray(numbers).view(Numbers)
        return [
            None if is_missing(it or "") else self.value(it.strip()) for it in cells.to_pylist()
        ]


class DelimitedSource(TextSource):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._columns: dict[str, _Column] = {}
        self._places: dict[str, Any] = {}  # For each column, its place in each file, or -1.

    def rows(self, number: int) -> Iterator[Row]:
        file = self.files[number]
        delimiter = self.flags.delimiter or self._delimiter(file)
        filled = [row for row in self._parsed(file, delimiter) if grid.filled_width(row[1])]
        first = filled[grid.header_place(filled)][1] if filled else []
        is_padded = any(cell != cell.strip() for cell in first)  # Else a cell's spaces are text.
        rows = self._parsed(file, delimiter, None, is_padded)
        table = grid.Grid(file.name, rows, self.flags.header)
        self.check_width(number, len({*self._columns, *table.names}))
        for place, name in enumerate(table.names):
            column = self._columns.setdefault(name, _Column(name, delimiter))
            self._places.setdefault(name, np.full(len(self.files), -1))[number] = place
            if name in (*self.flags.keep_text, *self.flags.likely_text):
                column.examples["str"] = ""
        yield from table
        self.notes += table.notes

    def _parsed(
        self, file: TableFile, delimiter: str, stop: int | None = SAMPLE_ROWS, padded: bool = False
    ) -> Iterator[grid.Row]:
        remedy = "Mend it, or give --no-quotes if quotes in this file are plain text."
        return file.csv_rows(
            delimiter, remedy, stop=stop, is_padded=padded, has_quotes=self.flags.quotes
        )

    def _delimiter(self, file: TableFile) -> str:
        """The one that parts the most rows alike. That of the file's suffix wins a tie."""
        usual = "\t" if ".tsv" in file.name.lower() else ","

        def fit(delimiter: str) -> tuple[int, bool]:
            widths = [len(cells) for _, cells in self._parsed(file, delimiter) if cells]
            width = statistics.median_high(widths or [0])
            return widths.count(width) if width > 1 else 0, delimiter == usual

        return max(DELIMITERS, key=fit)

    def _texts(self, table: Table) -> Iterator[tuple[_Column, Any]]:
        rows, files = table["texts"].combine_chunks(), table["file"].to_numpy()
        starts, cells = rows.offsets.to_numpy()[:-1], rows.values
        for name, column in self._columns.items():
            places = self._places[name][files]
            yield column, cells.take(pyarrow().array(starts + places, mask=places < 0))

    def see(self, table: Table) -> None:
        for column, cells in self._texts(table):
            column.see_all(cells.drop_null())

    def typed(self, table: Table) -> dict[str, Cells]:
        return {column.name: column.values(cells) for column, cells in self._texts(table)}

    def scan(self, *arguments: Any) -> None:
        super().scan(*arguments)
        doubtful = (it for name, it in self._columns.items() if name not in self.flags.keep_text)
        self.notes += [note for column in doubtful for note in column.notes]

    @property
    def dtypes(self) -> dict[str, np.dtype[Any] | None]:
        return {name: DTYPES.get(column.kind) for name, column in self._columns.items()}
