"""JSON Lines and xlsx files, whose cells have types of their own."""

from __future__ import annotations

import datetime
import itertools
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from recordio import RecordError
from recordio._common import Value
from recordio._format import Numbers
from recordio._tables import Cells

from ..spelling import ERROR_CELLS
from ..table_file import JSON_DECODER, TableFile, json_values
from .grid import Grid, filled_width
from .groups import Table
from .text import DTYPES, Row, TextSource

_SCALARS = {"bool", "int", "long", "float", "str"}
_WORDS = {"long": "int", "str": "text"}


class ObjectSource(TextSource):
    """A row is kept as the JSON of an object."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._kinds: dict[str, dict[str, str]] = {}  # By key, the first place of each kind.

    def rows(self, number: int) -> Iterator[Row]:
        file = self.files[number]
        for line, row in self._sheet_rows(file) if file.is_workbook else _json_rows(file):
            if not isinstance(row, dict):
                yield line, row
                continue
            for key, value in row.items():
                kinds = self._kinds.get(key) or self._kinds.setdefault(key, {})
                is_long = type(value) is int and abs(value) > 2**53
                kind = "long" if is_long else type(value).__name__
                if value is not None and kind not in kinds:
                    kinds[kind] = self._place(number, line)
            self.check_width(number, len(self._kinds))
            yield line, [json.dumps(row)]

    def _sheet_rows(self, file: TableFile) -> Iterator[tuple[int, dict[str, Value] | str]]:
        with file.worksheets() as sheets:
            filled = [it for it in sheets if any(map(filled_width, it.iter_rows(values_only=True)))]
            if len(filled) > 1:
                raise file.several_sheets(sheet.title for sheet in filled)
            rows = (row for sheet in filled for row in sheet.iter_rows(values_only=True))
            table = Grid(file.name, enumerate(rows, 1), self.flags.header, may_be_short=True)
            for line, cells in table:
                values = itertools.zip_longest(table.names, map(_sheet_value, cells))
                yield line, cells if isinstance(cells, str) else dict(values)
            self.notes += table.notes

    def _type(self, key: str) -> str:
        kinds = self._kinds[key].keys()
        if key not in self.flags.keep_text:
            if key == self.flags.verbatim:
                return "any"
            if len(kinds) < 2 or kinds == {"int", "long"}:
                return max(kinds, default="str")
            if kinds == {"int", "float"}:
                return "float"
        return "text" if kinds <= _SCALARS else "json"

    def scan(self, *arguments: Any) -> None:
        super().scan(*arguments)
        self._types = {key: self._type(key) for key in self._kinds}
        for key, kind in self._types.items():
            if kind in ("text", "json") and key not in self.flags.keep_text:
                found = (f"{_WORDS.get(k, k)} in {at}" for k, at in self._kinds[key].items())
                self.notes.append(
                    f"Warning: {key} is kept as {'JSON ' * (kind == 'json')}text, because its "
                    f"types differ: {' and '.join(found)}."
                )

    def typed(self, table: Table) -> dict[str, Cells]:
        rows = [json.loads(text) for (text,) in table["texts"].to_pylist()]
        return {
            key: _cells([it.get(key) for it in rows], kind) for key, kind in self._types.items()
        }

    @property
    def dtypes(self) -> dict[str, np.dtype[Any] | None]:
        return {key: DTYPES.get(self._type(key)) for key in self._kinds}


def _cells(values: list[Value], kind: str) -> Cells:
    if kind in DTYPES and None not in values:
        return np.array(values, DTYPES[kind]).view(Numbers)
    if kind == "float":
        return [None if value is None else float(value) for value in values]
    if kind in ("text", "json"):
        kept = (type(None), str) if kind == "text" else type(None)
        return [it if isinstance(it, kept) else json.dumps(it, ensure_ascii=False) for it in values]
    return values


def _sheet_value(cell: object) -> object:
    """Dates become text, as in a CSV file."""
    if isinstance(cell, datetime.datetime) and cell.time() == datetime.time():
        cell = cell.date()
    if isinstance(cell, str):
        return None if cell.lower() in ERROR_CELLS else cell or None
    return cell if isinstance(cell, int | float | None) else str(cell)


def _json_rows(file: TableFile) -> Iterator[tuple[int, dict[str, Value] | str]]:
    values = _values(file)
    first = list(itertools.islice(values, 2))
    if len(first) == 1 and isinstance(only := first[0][1], dict) and ".jsonl" not in file.name:
        if not any(isinstance(value, list | dict) for value in only.values()):
            yield first[0]
            return
        raise RecordError(
            f"{file.name} is one JSON object, which may be a row or a whole table. Save a row on "
            'each line of a .jsonl file, as pandas does with orient="records", lines=True.'
        )
    for line, value in itertools.chain(first, values):
        for row in value if isinstance(value, list) else [value]:
            problem = str(row) if isinstance(row, RecordError) else f"{row!r:.40} is no JSON object"
            yield line, row if isinstance(row, dict) else problem


def _values(file: TableFile) -> Iterator[tuple[int, Value]]:
    """If a line near the start is a whole object, each line is one, and may be bad by itself."""
    start = [line.strip() for line in itertools.islice(file.lines(), 3)]
    if not any(line[:1] + line[-1:] == "{}" for line in start) or "".join(start)[:1] == "[":
        yield from json_values(file.name, file.lines())
        return
    for number, line in enumerate(file.lines(), 1):
        if line.strip() and not line.lstrip().startswith(("#", "//")):
            try:
                yield number, JSON_DECODER.decode(line.rstrip().removesuffix(","))
            except (ValueError, RecursionError) as error:
                yield number, RecordError(f"it is invalid JSON ({getattr(error, 'msg', error)})")
