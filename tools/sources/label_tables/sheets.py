"""The ways in which a file may be read as numbered rows of cells."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from recordio import RecordError
from recordio._image import formats
from recordio._tables import pyarrow
from recordio._writing import with_index

from ..files import STREAM_ERRORS
from ..spelling import TextCell
from ..table_file import DELIMITERS, PARQUET, SAMPLE_ROWS, TableFile
from . import json_rows
from .json_rows import Row

PAIR, WORDS = "a space", "spaces"  # A list's line is a path and the rest, or a cell for each word.

_SUFFIX = "|".join(map(re.escape, formats.SUFFIXES))
_PATH_THEN_REST = re.compile(rf'([^"].{{0,4096}}?(?:{_SUFFIX}))\s+(\S.*)', re.IGNORECASE)
_WORD_THEN_REST = re.compile(r'([^"\s]+)\s+(.+)')
_WORD = re.compile(r'"([^"]*)"|(\S+)')
_QUOTING = "Put a cell that holds a quote in quotes, and double the inner one."


@dataclass
class Sheet:
    """One way to read a file. It has no blank rows, and no empty cells at the end of a row."""

    sample: list[Row]
    rows_from: Callable[[int], Iterator[Row]]
    unit: str  # What a row's number counts.
    delimiter: str | None  # None where the values have types.
    title: str = ""  # In a workbook.


def sheets_of(file: TableFile) -> list[Sheet]:
    """Each sheet of a workbook, or text as each delimiter would part it."""
    if file.is_workbook:
        return _workbook(file)
    if file.magic == PARQUET:
        return [_sheet(json_rows.as_rows(file.name, lambda: _parquet_rows(file), "row"), "row")]
    if file.starts_as_json:
        return [_sheet(*json_rows.read(file.name, file.lines))]
    return [parted_at(file, delimiter) for delimiter in (*DELIMITERS, PAIR, WORDS)]


def only_sheet(file: TableFile, sheets: list[Sheet]) -> Sheet:
    if len(sheets) > 1:
        raise file.several_sheets(sheet.title for sheet in sheets)
    return sheets[0]


def parted_at(file: TableFile, delimiter: str) -> Sheet:
    def rows(start: int, stop: int | None = None) -> Iterator[Row]:
        if delimiter in (PAIR, WORDS):
            return _list_rows(islice(file.lines(), start - 1, stop), start, delimiter == PAIR)
        parsed = file.csv_rows(delimiter, _QUOTING, start=start, stop=stop, is_padded=True)
        return ((number, _trimmed(cells)) for number, cells in parsed if any(cells))

    return Sheet(list(rows(1, SAMPLE_ROWS)), rows, "line", delimiter)


def _workbook(file: TableFile) -> list[Sheet]:
    sheets = []
    with file.worksheets() as worksheets:
        for sheet in worksheets:
            rows = enumerate(map(_workbook_cells, sheet.iter_rows(values_only=True)), 1)
            if filled := [row for row in rows if row[1]]:
                sheets.append(_sheet(filled.copy, "row", "\t", sheet.title))
    return sheets or [_sheet(list, "row")]


def _parquet_rows(file: TableFile) -> Iterator[tuple[int, object]]:
    arrow, done = pyarrow(), 0
    try:
        with file.input.open() as stream:
            parquet = pyarrow("parquet").ParquetFile(stream)
            for batch in parquet.iter_batches(1024, use_threads=False):
                rows = with_index(arrow.table(batch), parquet.schema_arrow, done).to_pylist()
                yield from enumerate(json.loads(json.dumps(rows, default=_as_text)), done + 1)
                done += len(rows)
    except UnicodeDecodeError:
        raise RecordError(f"{file.name} has a column of bytes. Save it without that.") from None
    except (arrow.ArrowException, *STREAM_ERRORS, ValueError, OverflowError, KeyError) as error:
        cause = f"is no readable Parquet file ({error})"
        raise RecordError(f"{file.name} {cause}. Save it anew.") from None


def _as_text(value: object) -> str:
    """Of dates, decimals and whatever else JSON lacks."""
    return value.decode() if isinstance(value, bytes) else str(value)


def _sheet(
    rows: Callable[[], Iterable[Row]], unit: str, delimiter: str | None = None, title: str = ""
) -> Sheet:
    sample = list(islice(rows(), SAMPLE_ROWS))
    return Sheet(sample, lambda n: (row for row in rows() if row[0] >= n), unit, delimiter, title)


def _list_rows(lines: Iterable[str], start: int, is_pair: bool) -> Iterator[Row]:
    """Lines such as `path label`. A path that ends in an image's suffix may hold spaces."""
    for number, line in enumerate(map(str.strip, lines), start):
        match = _PATH_THEN_REST.fullmatch(line) or _WORD_THEN_REST.fullmatch(line)
        path, rest = ([match[1]], match[2]) if match else ([], line)
        if match and is_pair and not rest.startswith('"'):
            yield number, [*path, rest]
        elif line:
            yield number, [*path, *(quoted.strip() or bare for quoted, bare in _WORD.findall(rest))]


def _workbook_cells(row: Sequence[object]) -> list[str]:
    pairs = zip(row, _trimmed(row), strict=False)
    return [TextCell(text) if isinstance(cell, str) else text for cell, text in pairs]


def _trimmed(row: Iterable[object]) -> list[str]:
    cells = ["" if cell is None else str(cell).strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells
