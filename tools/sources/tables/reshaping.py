"""Embeds the files that a table's cells name, and stacks its columns of numbers."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from recordio import RecordError
from recordio._common import Array, Value
from recordio._tables import Cells
from recordio._writing import TableSource

from ..member_values import FileDecoder, check_total_size
from .groups import Table
from .opening import Rows


class Stack(NamedTuple):
    name: str
    dtype: np.dtype[Any] | None
    columns: list[str]


def parse_stack(text: str) -> Stack:
    head, _, columns = text.partition("=")
    name, _, dtype = head.partition(":")
    dtypes = [f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (8, 16, 32, 64)]
    if not (name and columns) or dtype not in {"", "bool", *dtypes} - {"float8"}:
        raise ValueError("write it as NAME=COLUMNS or NAME:DTYPE=COLUMNS, as in x:float32=a,b,c")
    return Stack(name, np.dtype(dtype) if dtype else None, columns.split(","))


def _chosen(patterns: Sequence[str], names: list[str], flag: str) -> list[str]:
    """Each pattern is a name, FIRST..LAST, or a name with wildcards."""
    chosen = []
    for pattern in patterns:
        first, _, last = pattern.partition("..")
        found = [pattern] if pattern in names else fnmatch.filter(names, pattern)
        if not found and first in names and last in names:
            found = names[names.index(first) : names.index(last) + 1]
        if not found:
            raise RecordError(f"{flag}: no column is {pattern!r}. Choose from {names!r:.400}.")
        chosen += found
    return list(dict.fromkeys(chosen))


class Edited(TableSource):
    """Another table's rows, with other `columns`."""

    def __init__(self, table: Rows | Edited) -> None:
        self._table, self.classes = table, table.classes
        self.notes: list[str] = table.notes

    def __len__(self) -> int:
        return len(self._table)

    def take(self, indices: Sequence[int]) -> Table:
        return self._table.take(indices)

    def places(self, table: Table, indices: Sequence[int]) -> list[str]:
        return self._table.places(table, indices)


class Reshaped(Edited):
    """Paths in the columns of `embed` start from `root`."""

    def __init__(
        self,
        table: Rows,
        stacks: Sequence[Stack],
        embed: Sequence[str],
        root: str,
        decode: FileDecoder,
    ) -> None:
        super().__init__(table)
        self._root, self._decode, names = root, decode, list(table.dtypes)
        self._embedded = _chosen(embed, names, "--embed")
        self._stacks = [it._replace(columns=_chosen(it.columns, names, "--stack")) for it in stacks]
        self._dtypes = [_dtype(stack, table) for stack in self._stacks]
        self._stacked = {name for stack in self._stacks for name in stack.columns}
        fields = [name for name in names if name not in self._stacked]
        fields += [stack.name for stack in stacks] + [f"{name}/path" for name in self._embedded]
        if len(set(fields)) < len(fields):
            twice = max(fields, key=fields.count)
            raise RecordError(f"two fields would be called {twice!r}. Rename one of them.")
        self.fields = fields

    def columns(self, table: Table) -> dict[str, Cells]:
        given = self._table.columns(table)
        columns = {name: cells for name, cells in given.items() if name not in self._stacked}
        for name in self._embedded:
            columns[f"{name}/path"] = given[name]
            columns[name] = [self._file(name, cell) for cell in given[name]]
        for stack, dtype in zip(self._stacks, self._dtypes, strict=True):
            may_round = stack.dtype is not None
            cells = given[stack.columns[0]]
            if len(stack.columns) == 1 and any(isinstance(cell, list) for cell in cells):
                columns[stack.name] = [
                    None if cell is None else _array(stack.columns[0], cell, dtype, may_round)
                    for cell in cells
                ]
            else:
                parts = [_array(name, given[name], dtype, may_round) for name in stack.columns]
                if any(part.ndim > 1 for part in parts):
                    raise RecordError("--stack takes columns of numbers, or one column of lists")
                columns[stack.name] = np.stack(parts, 1)
        return columns

    def _path(self, cell: str) -> str:
        path = os.path.join(self._root, cell)
        return path if os.path.lexists(path) else path.replace("\\", "/")

    def _file(self, column: str, cell: Value) -> Value:
        if cell is None:
            return None
        if isinstance(cell, list):
            check_total_size([self._path(path) for path in cell if isinstance(path, str)])
            return [self._file(column, path) for path in cell]
        if not isinstance(cell, str):
            raise RecordError(f"column {column!r} holds {cell!r:.40}, which is no path")
        path = self._path(cell)
        try:
            return self._decode(path)
        except OSError as error:
            cause = f"{error.strerror} (--root names the folder that paths start from)"
            raise RecordError(f"column {column!r}: {path}: {cause}") from None
        except RecordError as error:
            raise type(error)(f"column {column!r}: {path}: {error}") from None


def _array(column: str, cells: Cells, dtype: np.dtype[Any], may_round: bool) -> Array:
    """Gaps become NaN. A number changes only by rounding to floats that the user asked for."""
    if isinstance(cells, list) and dtype.kind == "f":
        cells = [np.nan if cell is None else cell for cell in cells]
    try:
        with np.errstate(all="raise", under="ignore"):
            given = np.asarray(cells)
            if given.dtype.kind in "biuf":
                array = given.astype(dtype)
                is_exact = np.array_equal(array.astype(given.dtype), given, equal_nan=True)
                is_exact = is_exact and np.array_equal(array < 0, given < 0)
                if is_exact or (may_round and dtype.kind == "f"):
                    return array
    except (ValueError, FloatingPointError):
        pass
    raise RecordError(
        f"{dtype} cannot hold {cells[0] if len(cells) == 1 else cells!r:.60} of column {column!r} "
        "(--stack NAME:float64=COLUMNS takes gaps, and rounds)"
    )


def _dtype(stack: Stack, table: Rows) -> np.dtype[Any]:
    dtypes = {name: table.dtypes[name] for name in stack.columns}
    if stack.dtype is not None:
        return stack.dtype
    if odd := [name for name, dtype in dtypes.items() if dtype is None]:
        raise RecordError(
            f"--stack: the column {odd[0]!r} is not one of plain numbers. Leave it out, or if "
            f"it holds lists of them, name their dtype, as in {stack.name}:int32={odd[0]}."
        )
    return np.result_type(*set(dtypes.values()))
