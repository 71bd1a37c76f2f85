"""Tables that give an image several labels."""

from __future__ import annotations

import contextlib
import json
import re
from typing import Any

from recordio import RecordError

from .formats import Row
from .headings import ROW_NUMBER, columns_called
from .layout import Table

NO_SEPARATOR = "none"

_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,]+)""")


def gather_labels(
    table: Table, path: int, label: int | None, separator: str | None
) -> tuple[list[Row], str]:
    """One row for each image, with a list in its label cell, and how the summary says so."""
    if label is None:
        raise RecordError(f"{table.file} has no labels. Name their column with --label-column.")
    varying = {path, label, *columns_called(ROW_NUMBER, table.names)}
    fields = [n for n in range(len(table.names)) if n not in varying]
    images: dict[object, Row] = {}
    for number, cells in table.rows():
        cells = [*cells[:label], [_as_list(cells[label])], *cells[label + 1 :]]
        key = table.paths.file_of(cells[path]) or number
        earlier, first = images.setdefault(key, (number, cells))
        if first is not cells:
            first[label] += cells[label]
            if other := [n for n in fields if repr(cells[n]) != repr(first[n])]:
                raise RecordError(
                    f"{table.place(number)}: it has the image of {table.sheet.unit} {earlier}, "
                    f"but another {table.listed(other[:1])}. Remove that column, or join the rows."
                )
    groups = [cells[label] for _, cells in images.values()]
    separator = separator or _separator(table.file, groups)
    for group in groups:
        group[:] = [name for cell in group for name in _split(cell, separator)]
    if not any(groups):
        raise RecordError(f"{table.file}: column {table.listed([label])} is empty. Add the labels.")
    return list(images.values()), "" if separator == NO_SEPARATOR else f", parted at {separator!r}"


def distinct_labels(names: list[str]) -> list[str]:
    marks = {"0", "1", "0.0", "1.0", "True", "False"}
    if marks >= {*names} and (len(names) > len({*names}) or {"True", "False"} & {*names}):
        raise RecordError("its labels are a yes or no for each class; list the classes instead")
    return list(dict.fromkeys(names))


def _as_list(cell: Any) -> Any:
    """In CSV, pandas writes a list as "['a', 'b']", and an array as "['a' 'b']"."""
    if not isinstance(cell, str) or cell[:1] + cell[-1:] not in ("[]", "()", "{}"):
        return cell
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell)
    return ["".join(item) for item in _ITEM.findall(cell[1:-1])]


def _separator(file: str, groups: list[list[Any]]) -> str:
    texts = {cell for group in groups for cell in group if isinstance(cell, str)}
    marks = [mark for mark in ",;|" if any(mark in text for text in texts)]
    # A stray comma must not outweigh the spaces of all the other cells.
    marked = {text for text in texts if any(mark in text for mark in marks)}
    if sum(len(text.split()) > 1 for text in texts - marked) >= max(len(marked), 1):
        marks.append(" ")
    if len(marks) + any(len(group) > 1 for group in groups) > 1:
        raise RecordError(
            f"{file}: it is not clear whether {' or '.join(map(repr, marks))} parts two labels or "
            f"belongs to a name. Give --label-separator {marks[0]!r}, another, or {NO_SEPARATOR}."
        )
    return marks[0] if marks else NO_SEPARATOR


def _split(cell: Any, separator: str) -> list[Any]:
    if not isinstance(cell, str):
        return cell if isinstance(cell, list) else [cell]
    parts = [cell] if separator == NO_SEPARATOR else cell.split(separator.strip(" ") or None)
    return list(filter(str.strip, parts))
