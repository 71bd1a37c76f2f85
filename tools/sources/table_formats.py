"""The rows of each kind of file that holds a table."""

from __future__ import annotations

import csv
import itertools
import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

from loader.dataset._walk import has_image_suffix
from recordio import RecordError
from recordio._extras import require
from recordio._formats import SUFFIXES

Row = tuple[int, Any]  # Its number, and its cells in a list or, by name, in a dict.

SPREADSHEET, PARQUET = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"), b"PAR1"  # How the files start.
SPACES = " "
INDEX = "__index_level_0__"  # What Parquet calls the index of a pandas table.

_SUFFIX = "|".join(map(re.escape, SUFFIXES))
_PATH_THEN_REST = re.compile(rf'([^"].{{0,4096}}?(?:{_SUFFIX}))\s+(\S.*)', re.IGNORECASE)
_WORD = re.compile(r'"([^"]*)"|(\S+)')


class Unquoted(str):
    """R writes a missing value as NA, and the text "NA" in quotes."""


def split_lines(
    file: str, lines: Iterable[str], delimiter: str, start: int = 1, *, strict: bool = True
) -> Iterator[Row]:
    """The rows that are not blank, without the empty cells that end them."""
    csv.field_size_limit(2**31 - 1)
    lines, copies = itertools.tee(line.rstrip(" \n") + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)
    done = 0
    try:
        for row in reader:
            text = "".join(itertools.islice(copies, reader.line_num - done))
            if cells := _marked(_trimmed(row), text):
                yield start + done, cells
            done = reader.line_num
    except csv.Error as error:
        raise RecordError(
            f"{file}, line {start + done}: its quotes do not pair up ({error}). Put a cell that "
            "holds a quote in quotes, and double the inner one."
        ) from None


def split_words(line: str, *, pair: bool = False) -> list[str]:
    """The cells of a `path label` line. A path may hold spaces, and so may a `pair`'s label."""
    line = line.strip()
    match = _PATH_THEN_REST.fullmatch(line) or (pair and re.fullmatch(r'([^"\s]+)\s+(.+)', line))
    path, rest = ([match[1]], match[2]) if match else ([], line)
    if match and pair and not rest.startswith('"'):
        return _marked([*path, rest], line)
    return _marked([*path, *(quoted.strip() or bare for quoted, bare in _WORD.findall(rest))], line)


def _trimmed(row: Iterable[Any]) -> list[str]:
    cells = ["" if cell is None else str(cell).strip() for cell in row]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _marked(cells: list[str], text: str) -> list[str]:
    if cells.count("NA") <= text.count('"NA"'):
        return cells
    return [Unquoted(cell) if cell == "NA" else cell for cell in cells]


def sheet_rows(
    stream: BinaryIO, file: str, is_wanted: Callable[[list[Row]], bool] = bool
) -> list[Row]:
    """The cells of a workbook's one wanted sheet, as text."""
    openpyxl, sheets = require("openpyxl", "tables"), {}
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Of styles and the like, which are not read.
            for sheet in openpyxl.load_workbook(stream, read_only=True, data_only=True).worksheets:
                sheet.reset_dimensions()  # Some programs state too few rows.
                rows = enumerate(map(_trimmed, sheet.iter_rows(values_only=True)), 1)
                if filled := [row for row in rows if row[1]]:
                    sheets[sheet.title] = filled
    except Exception as error:  # openpyxl passes on whatever its parsers raise.
        raise RecordError(
            f"{file} is a spreadsheet or a ZIP archive, but no readable xlsx file ({error}). "
            "Save it as xlsx or CSV, or unzip it."
        ) from None
    sheets = {title: rows for title, rows in sheets.items() if is_wanted(rows)} or sheets
    if len(sheets) > 1:
        raise RecordError(
            f"{file} has several sheets ({', '.join(sheets)}). Save the one that you mean alone."
        )
    return next(iter(sheets.values()), [])


def parquet_rows(stream: BinaryIO, file: str) -> Iterator[Row]:
    def as_text(value: Any) -> str:  # Of dates, decimals and whatever else JSON lacks.
        return value.decode() if isinstance(value, bytes) else str(value)

    arrow, parquet = require("pyarrow", "tables"), require("pyarrow.parquet", "tables")
    try:
        batches = parquet.ParquetFile(stream).iter_batches(1024, use_threads=False)
        texts = (json.dumps(batch.to_pylist(), default=as_text) for batch in batches)
        yield from enumerate(itertools.chain.from_iterable(map(json.loads, texts)), 1)
    except UnicodeDecodeError:
        raise RecordError(f"{file} has a column of bytes. Save it without that one.") from None
    except (arrow.ArrowException, OSError, ValueError, OverflowError) as error:
        raise RecordError(f"{file} is no readable Parquet file ({error}). Save it anew.") from None


def json_values(file: str, lines: Iterator[str]) -> Iterator[tuple[int, Any]]:
    """The value on each line, until one that spans lines; from there the text is read whole."""
    decoder = json.JSONDecoder(object_pairs_hook=_object)
    number = 0
    try:
        for number, line in enumerate(lines, 1):
            if line.strip() and not line.lstrip().startswith(("#", "//")):
                try:
                    yield number, decoder.decode(line)
                except json.JSONDecodeError:
                    break
        else:
            return
        text, position = line + "".join(lines), 0
        while start := re.compile(r"[^\s,]").search(text, position):
            number += text.count("\n", position, start.start())
            value, position = decoder.raw_decode(text, start.start())
            yield number, value
            number += text.count("\n", start.start(), position)
    except RecordError:
        raise
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise RecordError(f"{file}, from line {number}: invalid JSON ({cause}). Mend it.") from None


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for key, value in pairs:
        if key in result:
            raise ValueError(f"the key {key!r} is repeated")
        result[key] = value
    return result


def json_rows(value: Any, is_heading: Callable[[str], bool]) -> list[Any]:
    """The rows in a JSON value, which may have any of the forms that pandas writes."""
    match value:
        case [list() | dict(), *_]:
            return [row for item in value for row in _by_path(item)]
        case list() if all(has_image_suffix(str(item)) for item in value):
            return [[path] for path in value]
        case {"schema": dict(), "data": list(rows)} if _are(dict, rows):
            return [{INDEX if k == "index" else k: row[k] for k in row} for row in rows]
        case {"columns": list(names), "data": list(rows)} if _are(list, rows, len(names)):
            rows = [dict(zip(map(str, names), row, strict=True)) for row in rows]
            index = value.get("index")
            return (
                _indexed(zip(index, rows, strict=True)) if _are(list, [index], len(rows)) else rows
            )
        case dict() if value and _are(dict, value.values()):
            inner = dict.fromkeys(key for cells in value.values() for key in cells)
            if any(map(is_heading, inner)) or all(map(has_image_suffix, value)):
                return _indexed(value.items())
            return _indexed((key, {name: value[name].get(key) for name in value}) for key in inner)
        case dict() if _are(list, value.values()) and not any(map(has_image_suffix, value)):
            if len(value) == 1:  # Such as {"annotations": [...]}.
                return json_rows(next(iter(value.values())), is_heading)
            if len(set(map(len, value.values()))) == 1:
                return [
                    dict(zip(value, row, strict=True)) for row in zip(*value.values(), strict=True)
                ]
    return _by_path(value)


def _are(kind: type[Any], values: Iterable[Any], length: int | None = None) -> bool:
    return all(isinstance(value, kind) and length in (None, len(value)) for value in values)


def _indexed(rows: Iterable[tuple[Any, dict[str, Any]]]) -> list[Any]:
    return [{**row, INDEX: key} for key, row in rows]


def _by_path(item: Any) -> list[Any]:
    if isinstance(item, dict) and all(map(has_image_suffix, item)):  # OneFlow's {"a.jpg": 3}.
        return [{"path": path, "label": label} for path, label in item.items()]
    return [item]
