"""Tables that give an image several labels."""

from __future__ import annotations

import contextlib
import json
import re

from recordio import RecordError

from .headings import ROW_NUMBER, columns_called
from .json_rows import Row
from .layout import NONE, LabelTable

_ITEM = re.compile(r"""'([^']*)'|"([^"]*)"|([^\s,]+)""")


def gather_labels(table: LabelTable, path: int, label: int | None) -> list[Row]:
    """One row for each image, with a list in its label cell."""
    if label is None:
        raise RecordError(f"{table.file} has no labels. Name their column with --label-column.")
    fields = {*range(len(table.names))} - {path, label} - columns_called(ROW_NUMBER, table.names)
    images: dict[object, Row] = {}
    groups: dict[int, list[object]] = {}  # An image's label cells, by the number of its first row.
    for number, cells in table.rows():
        key = table.paths.file_of(cells[path]) or number
        earlier, first = images.setdefault(key, (number, cells))
        groups.setdefault(earlier, []).append(_as_list(cells[label]))
        if other := [n for n in fields if repr(cells[n]) != repr(first[n])]:
            raise RecordError(
                f"{table.place(number)}: it has the image of {table.sheet.unit} {earlier}, "
                f"but another {table.listed(other[:1])}. Remove that column, or join the rows."
            )
    separator = table.flags.label_separator or _separator(table.file, list(groups.values()))
    if separator != NONE:
        table.notes.append(f"The labels in a cell are parted at {separator!r}.")
    rows: list[Row] = []
    for number, cells in images.values():
        names = [name for cell in groups[number] for name in _split(cell, separator)]
        rows.append((number, [*cells[:label], names, *cells[label + 1 :]]))
    if not any(cells[label] for _, cells in rows):
        raise RecordError(f"{table.file}: column {table.listed([label])} is empty. Add the labels.")
    return rows


def _as_list(cell: object) -> object:
    """In CSV, pandas writes a list as "['a', 'b']", and an array as "['a' 'b']"."""
    if not isinstance(cell, str) or cell[:1] + cell[-1:] not in ("[]", "()", "{}"):
        return cell
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(cell)
    return ["".join(item) for item in _ITEM.findall(cell[1:-1])]


def _separator(file: str, groups: list[list[object]]) -> str:
    texts = {cell for group in groups for cell in group if isinstance(cell, str)}
    marks = [mark for mark in ",;|" if any(mark in text for text in texts)]
    # A stray comma must not outweigh the spaces of all the other cells.
    marked = {text for text in texts if any(mark in text for mark in marks)}
    if sum(len(text.split()) > 1 for text in texts - marked) >= max(len(marked), 1):
        marks.append(" ")
    if len(marks) + any(len(group) > 1 for group in groups) > 1:
        raise RecordError(
            f"{file}: it is not clear whether {' or '.join(map(repr, marks))} parts two labels or "
            f"belongs to a name. Give --label-separator {marks[0]!r}, another, or {NONE}."
        )
    return marks[0] if marks else NONE


def _split(cell: object, separator: str) -> list[object]:
    if not isinstance(cell, str):
        return cell if isinstance(cell, list) else [cell]
    parts = [cell] if separator == NONE else cell.split(separator.strip(" ") or None)
    return [part for part in parts if part.strip()]
