"""Each kind of file that holds a table, as numbered rows of cells."""

from __future__ import annotations

import contextlib
import csv
import io
import json
import re
import warnings
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from recordio import RecordError, limits
from recordio._common import require
from recordio._image import formats

from ..files import STREAM_ERRORS, InputFile, decompressor_of
from ..spelling import TextCell
from . import json_rows
from .json_rows import Row

SAMPLE_ROWS = 200
WORKBOOK, PARQUET = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), b"PAR1"  # How the files start.
DELIMITERS = (",", "\t", ";", "|")
PAIR, WORDS = "a space", "spaces"  # A list's line is a path and the rest, or a cell for each word.

_ZSTD = b"\x28\xb5\x2f\xfd"
_SUFFIX = "|".join(map(re.escape, formats.SUFFIXES))
_PATH_THEN_REST = re.compile(rf'([^"].{{0,4096}}?(?:{_SUFFIX}))\s+(\S.*)', re.IGNORECASE)
_WORD_THEN_REST = re.compile(r'([^"\s]+)\s+(.+)')
_WORD = re.compile(r'"([^"]*)"|(\S+)')
_JSON_START = re.compile(r'\s*(\[\s*)*(\{\s*["\'}]|\[\s*("|[0-9]+\s*,))')
_UNDECODED = re.compile("[\udc80-\udcff]")
_FENCE = re.compile(r"```\w*\s*")


@dataclass
class Sheet:
    """One way to read a file. It has no blank rows, and no empty cells at the end of a row."""

    sample: list[Row]
    rows_from: Callable[[int], Iterator[Row]]
    unit: str  # What a row's number counts.
    delimiter: str | None  # None where the values have types.
    title: str = ""  # In a workbook.


class TableFile:
    def __init__(self, file: InputFile, encoding: str | None) -> None:
        self.name, self._file, self.encoding = file.name, file, encoding
        start = file.start()
        file.decompressor = _open_zstd if start.startswith(_ZSTD) else decompressor_of(start)
        try:
            self.magic = file.start()[:4]
        except STREAM_ERRORS as error:
            raise self._damaged(error) from None
        self._encoding = encoding or json.detect_encoding(self.magic)
        self.is_workbook = self.magic in WORKBOOK

    @property
    def starts_as_json(self) -> bool:
        start = (line[:99] for line in islice(self.lines(), SAMPLE_ROWS))
        text = "".join(line for line in start if not line.startswith(("#", "//")))
        return bool(_JSON_START.match(text))

    def sheets(self) -> list[Sheet]:
        """Each sheet of a workbook, or text as each delimiter would part it."""
        if self.is_workbook:
            return self._workbook()
        if self.magic == PARQUET:
            return [_sheet(json_rows.as_rows(self.name, self._parquet_rows, "row"), "row")]
        if self.starts_as_json:
            return [_sheet(*json_rows.read(self.name, self.lines))]
        return list(map(self.parted_at, (*DELIMITERS, PAIR, WORDS)))

    def only_sheet(self, sheets: list[Sheet]) -> Sheet:
        if len(sheets) > 1:
            titles = ", ".join(sheet.title for sheet in sheets)
            raise RecordError(f"{self.name} has several sheets ({titles}). Save one by itself.")
        return sheets[0]

    def parted_at(self, delimiter: str) -> Sheet:
        def rows(start: int, stop: int | None = None) -> Iterator[Row]:
            lines = islice(self.lines(), start - 1, stop)
            if delimiter in (PAIR, WORDS):
                return _list_rows(lines, start, delimiter == PAIR)
            # A sample may have the wrong delimiter, or end inside a cell.
            return self._csv_rows(lines, start, delimiter, strict=stop is None)

        return Sheet(list(rows(1, SAMPLE_ROWS)), rows, "line", delimiter)

    def lines(self) -> Iterator[str]:
        """With any line ending as "\\n"."""
        advice = f"is not {self._encoding} text. Name its encoding, as in --encoding cp1252 or gbk."
        is_fenced, limit = False, limits.record_bytes
        try:
            with io.TextIOWrapper(self._file.open(), self._encoding, "surrogateescape") as text:
                for number, line in enumerate(iter(lambda: text.readline(limit), ""), 1):
                    if "\0" in line or (not line.isascii() and _UNDECODED.search(line)):
                        start = line.strip()[:60]
                        raise RecordError(f"{self.name}, line {number}: {start!r} {advice}")
                    if len(line) == limit:
                        raise RecordError(
                            f"{self.name}, line {number}: it reaches the limit of {limit:,} "
                            "characters. Give each row a line of its own."
                        )
                    # Joined files have a mark at each seam, and DOS ended a file with Ctrl-Z.
                    line = line.lstrip("\ufeff").rstrip("\x1a")
                    if (number == 1 or is_fenced) and _FENCE.fullmatch(line):  # From Markdown.
                        line, is_fenced = "\n", True
                    yield line
        except UnicodeError:
            raise RecordError(f"{self.name} {advice}") from None
        except STREAM_ERRORS as error:
            raise self._damaged(error) from None

    def _damaged(self, error: Exception) -> RecordError:
        return RecordError(f"{self.name} is cut short or damaged ({error}). Fetch or save it anew.")

    def _csv_rows(self, lines: Iterable[str], start: int, mark: str, strict: bool) -> Iterator[Row]:
        csv.field_size_limit(2**31 - 1)
        lines = (line.rstrip(" \n") + "\n" for line in lines)
        reader = csv.reader(lines, delimiter=mark, skipinitialspace=True, strict=strict)
        number = start
        try:
            for cells in map(_trimmed, reader):
                if cells:
                    yield number, cells
                number = start + reader.line_num
        except csv.Error as error:
            raise RecordError(
                f"{self.name}, line {number}: its quotes do not pair up ({error}). Put a cell that "
                "holds a quote in quotes, and double the inner one."
            ) from None

    def _workbook(self) -> list[Sheet]:
        sheets = []
        with self.worksheets() as worksheets:
            for sheet in worksheets:
                rows = enumerate(map(_workbook_cells, sheet.iter_rows(values_only=True)), 1)
                if filled := [row for row in rows if row[1]]:
                    sheets.append(_sheet(filled.copy, "row", "\t", sheet.title))
        return sheets or [_sheet(list, "row")]

    @contextlib.contextmanager
    def worksheets(self) -> Iterator[list[Any]]:
        openpyxl = require("openpyxl", "tables")
        try:
            with self._file.open() as stream, warnings.catch_warnings():
                warnings.simplefilter("ignore")  # Of styles and the like, which are not read.
                size = sum(member.file_size for member in zipfile.ZipFile(stream).infolist())
                if size > limits.record_bytes:
                    raise RecordError(
                        f"{self.name} expands to {size:,} bytes, which is over the limit of "
                        f"{limits.record_bytes:,} for a workbook. Save it as CSV."
                    )
                sheets = openpyxl.load_workbook(stream, True, data_only=True).worksheets
                for sheet in sheets:
                    sheet.reset_dimensions()  # Some programs state too few rows.
                yield sheets
        except RecordError:
            raise
        except Exception as error:  # openpyxl passes on whatever its parsers raise.
            raise RecordError(
                f"{self.name} is a spreadsheet or a ZIP archive, but no readable xlsx file "
                f"({error}). Save it as xlsx or CSV, or unzip it."
            ) from None

    def _parquet_rows(self) -> Iterator[tuple[int, object]]:
        arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
        try:
            with self._file.open() as stream:
                table = parquet.ParquetFile(stream)
                # Of an index that counts in even steps, pandas saves only the start and the step.
                indexes = (table.schema_arrow.pandas_metadata or {}).get("index_columns", ())
                counters = [each for each in indexes if isinstance(each, dict) and each["name"]]
                batches = table.iter_batches(1024, use_threads=False)
                texts = (json.dumps(batch.to_pylist(), default=_as_text) for batch in batches)
                for n, row in enumerate(chain.from_iterable(map(json.loads, texts))):
                    index = {str(c["name"]): c["start"] + n * c["step"] for c in counters}
                    yield n + 1, index | row
        except UnicodeDecodeError:
            raise RecordError(f"{self.name} has a column of bytes. Save it without that.") from None
        except (arrow.ArrowException, *STREAM_ERRORS, ValueError, OverflowError, KeyError) as error:
            cause = f"is no readable Parquet file ({error})"
            raise RecordError(f"{self.name} {cause}. Save it anew.") from None


def _open_zstd(file: object, mode: str) -> io.BufferedReader:
    return io.BufferedReader(require("pyarrow", "tables").input_stream(file, "zstd"))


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
