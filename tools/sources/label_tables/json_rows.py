"""The rows of a table in JSON, in any of the forms that pandas and OneFlow write."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from loader._files import has_image_suffix
from recordio import RecordError

from ..spelling import folded
from ..table_file import json_values
from .headings import ID, LABEL, PATH, columns_called

Row = tuple[int, Sequence[object]]  # Its number, and its cells. Row 0 has the keys of objects.
Json = Any
Numbered = Callable[[], Iterator[tuple[int, Json]]]  # Each call starts again.

INDEX = "__index_level_0__"  # What Parquet calls the index of a pandas table.


def read(file: str, lines: Callable[[], Iterator[str]]) -> tuple[Numbered, str]:
    """The rows, and what their numbers count: the lines of JSON Lines, or the rows of one value."""

    def by_line() -> Iterator[tuple[int, Json]]:
        return (
            (line, item) for line, value in json_values(file, lines()) for item in _items(value)
        )

    first = list(islice(json_values(file, lines()), 2))
    if len(first) != 1:
        return as_rows(file, by_line, "line"), "line"
    items = _items(first[0][1])
    return as_rows(file, lambda: enumerate(items, 1), "row"), "row"


def as_rows(file: str, items: Numbered, unit: str) -> Numbered:
    """Lists are rows already. Objects become a row 0 of their keys, and rows of their values."""
    names: dict[str, str] = {}  # By their folded form, as first spelled.
    kind: type = list if isinstance(next(items(), (0, None))[1], list) else dict
    for number, item in items():
        if not isinstance(item, kind):
            raise RecordError(
                f"{file}, {unit} {number}: the rows must all be objects, such as "
                '{"path": "a.jpg", "label": "cat"}, or all be lists.'
            )
        for name in item if isinstance(item, dict) else ():
            names.setdefault(folded(name), name.strip())
        if len(names) > 1000:
            raise RecordError(f"{file} has over 1,000 keys. Give its rows the same ones.")

    def rows() -> Iterator[Row]:
        yield 0, list(names.values())
        for number, item in items():
            cells = {folded(name): value for name, value in item.items()}
            if len(cells) < len(item):
                raise RecordError(f"{file}, {unit} {number}: two keys differ only in letter case.")
            yield number, [cells.get(name) for name in names]

    return items if kind is list else rows


def _items(value: Json) -> list[Json]:
    """The rows in a JSON value, each an object or a list."""
    match value:
        case [list() | dict(), *_]:
            return [row for item in value for row in _by_path(item)]
        case list() if all(has_image_suffix(str(item)) for item in value):
            return [[path] for path in value]
        case {"schema": dict(), "data": list(rows)} if _are(dict, rows):
            return [{INDEX if k == "index" else k: row[k] for k in row} for row in rows]
        case {"columns": list(names), "data": list(rows)} if _are(list, rows, len(names)):
            rows = [dict(zip(map(str, names), row, strict=True)) for row in rows]
            if _are(list, [value.get("index")], len(rows)):
                return _indexed(zip(value["index"], rows, strict=True))
            return rows
        case dict() if value and _are(dict, value.values()):
            inner = dict.fromkeys(key for cells in value.values() for key in cells)
            if columns_called(f"{PATH}|{ID}|{LABEL}", inner) or all(map(has_image_suffix, value)):
                return _indexed(value.items())
            return _indexed((key, {name: value[name].get(key) for name in value}) for key in inner)
        case dict() if _are(list, value.values()) and not any(map(has_image_suffix, value)):
            if len(value) == 1:  # Such as {"annotations": [...]}.
                return _items(*value.values())
            if len(set(map(len, value.values()))) == 1:
                lists = zip(*value.values(), strict=True)
                return [dict(zip(value, row, strict=True)) for row in lists]
    return _by_path(value)


def _are(kind: type[Json], values: Iterable[Json], length: int | None = None) -> bool:
    return all(isinstance(value, kind) and length in (None, len(value)) for value in values)


def _indexed(rows: Iterable[tuple[object, dict[str, object]]]) -> list[object]:
    return [{**row, INDEX: key} for key, row in rows]


def _by_path(item: object) -> list[object]:
    if isinstance(item, dict) and all(map(has_image_suffix, item)):  # OneFlow's {"a.jpg": 3}.
        return [{"path": path, "label": label} for path, label in item.items()]
    return [item]
