"""All of a table's columns at once."""

from __future__ import annotations

import itertools

import numpy as np

from recordio import RecordError
from recordio._common import Value
from recordio._format import Numbers
from recordio._tables import Cells
from recordio._writing import TableSource

_ROWS_AT_ONCE = 1 << 16


def all_columns(source: TableSource, file: str) -> dict[str, Cells]:
    rows = range(len(source))
    tables = (source.take(rows[at : at + _ROWS_AT_ONCE]) for at in rows[::_ROWS_AT_ONCE])
    try:
        chunks = list(map(source.columns, tables))
    except RecordError as error:
        raise type(error)(f"{file}: {error}") from None
    return {name: _joined([chunk[name] for chunk in chunks]) for name in chunks[0]}


def _joined(pieces: list[Cells]) -> Cells:
    if all(isinstance(piece, np.ndarray) for piece in pieces):
        return np.concatenate(pieces).view(type(pieces[0]))
    return list(itertools.chain.from_iterable(map(as_list, pieces)))


def as_list(cells: Cells) -> list[Value]:
    return cells.tolist() if type(cells) is Numbers else list(cells)


def renamed(columns: dict[str, Cells], renamings: dict[str, str]) -> dict[str, Cells]:
    """`renamings` gives a column for each new name."""
    if unknown := [name for name in renamings.values() if name not in columns]:
        raise RecordError(f"--column: the table has no {unknown[0]!r}, only {list(columns)}.")
    others = {name: cells for name, cells in columns.items() if name not in renamings.values()}
    return others | {field: columns[name] for field, name in renamings.items()}
