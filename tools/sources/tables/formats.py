"""Each kind of file that holds a table, as numbered rows of cells."""

from __future__ import annotations

import contextlib
import csv
import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any, BinaryIO

from recordio import RecordError
from recordio._common import require
from recordio._image import formats

from ..files import STREAM_ERRORS
from . import json_rows
from .text_file import read_lines

Row = tuple[int, list[Any]]  # Its number, and its cells. Row 0 has the keys of JSON or Parquet.

SAMPLE_ROWS = 200
WORKBOOK, PARQUET = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), b"PAR1"  # How the files start.
DELIMITERS = (",", "\t", ";", "|")
PAIR, WORDS = "a space", "spaces"  # A list's line is a path and the rest, or a cell for each word.

_SUFFIX = "|".join(map(re.escape, formats.SUFFIXES))
_PATH_THEN_REST = re.compile(rf'([^"].{{0,4096}}?(?:{_SUFFIX}))\s+(\S.*)', re.IGNORECASE)
_WORD_THEN_REST = re.compile(r'([^"\s]+)\s+(.+)')
_WORD = re.compile(r'"([^"]*)"|(\S+)')
_JSON_START = re.compile(r'\s*(\[\s*)*(\{\s*["\'}]|\[\s*("|[0-9]+\s*,))')


@dataclass
class Sheet:
    """One way to read a file. It has no blank rows, and no empty cells at the end of a row."""

    sample: list[Row]
    rows_from: Callable[[int], Iterator[Row]]
    unit: str  # What a row's number counts.
    delimiter: str | None  # None where the values have types.
    title: str = ""  # In a workbook.


@dataclass
class TableFile:
    name: str
    opener: Callable[[], BinaryIO]
    encoding: str | None

    def magic(self) -> bytes:
        with self._open() as stream:
            return stream.read(4)

    def sheets(self) -> list[Sheet]:
        """Each sheet of a workbook, or text as each delimiter would part it."""
        if (magic := self.magic()) in (*WORKBOOK, PARQUET):
            return _parquet(self) if magic == PARQUET else _workbook(self)
        start = (line[:99] for line in islice(self.lines(), SAMPLE_ROWS))
        if _JSON_START.match("".join(line for line in start if not line.startswith(("#", "//")))):
            return [_sheet(*json_rows.read(self.name, self.lines))]
        return [self.parted_at(delimiter) for delimiter in (*DELIMITERS, PAIR, WORDS)]

    def parted_at(self, delimiter: str) -> Sheet:
        def rows(start: int, stop: int | None = None) -> Iterator[Row]:
            lines = islice(self.lines(), start - 1, stop)
            if delimiter in (PAIR, WORDS):
                return _list_rows(lines, start, delimiter == PAIR)
            # A sample may have the wrong delimiter, or end inside a cell.
            return _csv_rows(self.name, lines, start, delimiter, strict=stop is None)

        return Sheet(list(rows(1, SAMPLE_ROWS)), rows, "line", delimiter)

    def lines(self) -> Iterator[str]:
        with self._open() as stream:
            yield from read_lines(stream, self.name, self.encoding)

    @contextlib.contextmanager
    def _open(self) -> Iterator[BinaryIO]:
        with self.opener() as stream:
            try:
                yield stream
            except STREAM_ERRORS as error:
                cause = f"is cut short or damaged ({error})"
                raise RecordError(f"{self.name} {cause}. Fetch or save it again.") from None


def _sheet(
    rows: Callable[[], Iterable[Row]], unit: str, delimiter: str | None = None, title: str = ""
) -> Sheet:
    def rows_from(start: int) -> Iterator[Row]:
        return (row for row in rows() if row[0] >= start)

    return Sheet(list(islice(rows(), SAMPLE_ROWS)), rows_from, unit, delimiter, title)


def _csv_rows(
    file: str, lines: Iterable[str], start: int, delimiter: str, strict: bool
) -> Iterator[Row]:
    csv.field_size_limit(2**31 - 1)
    lines = (line.rstrip(" \n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    number = start
    try:
        for cells in map(_trimmed, reader):
            if cells:
                yield number, cells
            number = start + reader.line_num
    except csv.Error as error:
        raise RecordError(
            f"{file}, line {number}: its quotes do not pair up ({error}). Put a cell that "
            "holds a quote in quotes, and double the inner one."
        ) from None


def _list_rows(lines: Iterable[str], start: int, is_pair: bool) -> Iterator[Row]:
    """Lines such as `path label`. A path that ends in an image's suffix may hold spaces."""
    for number, line in enumerate(map(str.strip, lines), start):
        match = _PATH_THEN_REST.fullmatch(line) or _WORD_THEN_REST.fullmatch(line)
        cells, rest = ([match[1]], match[2]) if match else ([], line)
        if match and is_pair and not rest.startswith('"'):
            cells.append(rest)
        else:
            cells += (quoted.strip() or bare for quoted, bare in _WORD.findall(rest))
        if cells:
            yield number, cells


def _trimmed(row: Iterable[Any]) -> list[str]:
    cells = ["" if cell is None else str(cell).strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _workbook(file: TableFile) -> list[Sheet]:
    openpyxl, sheets = require("openpyxl", "tables"), []
    try:
        with file.opener() as stream, warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of styles and the like, which are not read.
            for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs state too few rows.
                rows = enumerate(map(_trimmed, sheet.iter_rows(values_only=True)), 1)
                if filled := [row for row in rows if row[1]]:
                    sheets.append(_sheet(filled.copy, "row", "\t", sheet.title))
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise RecordError(
            f"{file.name} is a spreadsheet or a ZIP archive, but no readable xlsx file ({error}). "
            "Save it as xlsx or CSV, or unzip it."
        ) from None
    return sheets or [_sheet(list, "row")]


def _parquet(file: TableFile) -> list[Sheet]:
    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")

    def as_text(value: Any) -> str:  # Of dates, decimals and whatever else JSON lacks.
        return value.decode() if isinstance(value, bytes) else str(value)

    def items() -> Iterator[tuple[int, Any]]:
        try:
            with file.opener() as stream:
                table = parquet.ParquetFile(stream)
                # Of an index that counts in even steps, pandas saves only the start and the step.
                indexes = (table.schema_arrow.pandas_metadata or {}).get("index_columns", ())
                counters = [each for each in indexes if isinstance(each, dict) and each["name"]]
                batches = table.iter_batches(1024, use_threads=False)
                texts = (json.dumps(batch.to_pylist(), default=as_text) for batch in batches)
                for n, row in enumerate(chain.from_iterable(map(json.loads, texts))):
                    yield (
                        n + 1,
                        {str(c["name"]): c["start"] + n * c["step"] for c in counters} | row,
                    )
        except UnicodeDecodeError:
            raise RecordError(f"{file.name} has a column of bytes. Save it without that.") from None
        except (arrow.ArrowException, *STREAM_ERRORS, ValueError, OverflowError, KeyError) as error:
            raise RecordError(
                f"{file.name} is no readable Parquet file ({error}). Save it anew."
            ) from None

    return [_sheet(json_rows.as_rows(file.name, items, "row"), "row")]


def only_sheet(file: TableFile, sheets: list[Sheet]) -> Sheet:
    if len(sheets) > 1:
        titles = ", ".join(sheet.title for sheet in sheets)
        raise RecordError(f"{file.name} has several sheets ({titles}). Save the right one alone.")
    return sheets[0]
