"""The rows of a table as a source of samples."""

import functools
import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np

from recordio._common import Array, RecordError
from recordio._format import MALFORMED
from recordio._tables import Cells, cells_of, classes_in, forms_in, pyarrow
from recordio._writing.columns import records_in
from recordio._writing.files import read_whole
from recordio._writing.source import FATAL, Deferred

Table = Any  # Arrow's.


class TableSource(ABC):
    """Rows are read and converted many at a time, and one by one only to find a bad one."""

    classes: Sequence[str] = ()
    _last: tuple[Sequence[int], Table, dict[str, Cells] | None] | None = None

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def take(self, indices: Sequence[int]) -> Table: ...

    @abstractmethod
    def columns(self, table: Table) -> dict[str, Cells]:
        """Raises if any row is bad."""

    def places(self, table: Table, indices: Sequence[int]) -> list[str]:
        return [f"row {index}" for index in indices]

    def _converted(self, indices: Sequence[int]) -> tuple[Table, dict[str, Cells] | None]:
        """Keeps the last result, since `as_records` follows a failed `as_columns`."""
        if self._last is None or self._last[0] != indices:
            table = self.take(indices)
            try:
                self._last = indices, table, self.columns(table)
            except FATAL:
                raise
            except RecordError:
                self._last = indices, table, None
        return self._last[1:]

    def as_columns(self, indices: Sequence[int]) -> dict[str, Array] | None:
        columns = self._converted(indices)[1]
        are_arrays = columns and all(isinstance(cells, np.ndarray) for cells in columns.values())
        return cast("dict[str, Array]", columns) if are_arrays else None

    def as_records(self, indices: Sequence[int]) -> Iterator[Deferred]:
        table, columns = self._converted(indices)
        records = list(records_in(columns or {}))
        for row, place in enumerate(self.places(table, indices)):
            alone = functools.partial(self._record, table, row)
            yield Deferred(place, records[row].copy if records else alone)

    def _record(self, table: Table, row: int) -> Mapping[str, object]:
        return next(records_in(self.columns(table.slice(row, 1))), {})

    def __getitem__(self, index: int) -> Deferred:
        return next(self.as_records([index]))


class ArrowSource(TableSource):
    """A table whose schema gives the types. Paths in its cells start from `folder`."""

    def __init__(self, name: str, schema: Any, folder: str = "") -> None:
        if len(set(schema.names)) < len(schema.names):
            twice = max(schema.names, key=schema.names.count)
            raise RecordError(f"{name} has two columns called {twice!r}. Rename one of them.")
        self.schema, self.forms, self._folder = schema, forms_in(schema), folder
        self.classes = next(iter(classes_in(schema).values()), [])

    def columns(self, table: Table) -> dict[str, Cells]:
        columns = {}
        for name, form in self.forms.items():
            try:
                columns[name] = cells_of(table[name], form, self._read_file)
            except FATAL:
                raise
            except (RecordError, OSError, RecursionError, *MALFORMED) as error:
                kind = type(error) if isinstance(error, RecordError) else RecordError
                raise kind(f"column {name!r}: {error}") from None
        return columns

    def _read_file(self, path: str) -> bytes:
        return read_whole(os.path.join(self._folder, path))


def with_index(table: Table, schema: Any, first: int) -> Table:
    """Of a named index that counts in even steps, pandas saves only the start and the step."""
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        is_counter = isinstance(index, dict) and index["name"]
        if is_counter and str(index["name"]) not in table.column_names:
            numbers = index["start"] + index["step"] * np.arange(first, first + len(table))
            table = table.append_column(str(index["name"]), [numbers])
    return table


class _InMemory(ArrowSource):
    def __init__(self, table: Table) -> None:
        super().__init__("the table", table.schema)
        self._table = table

    def __len__(self) -> int:
        return len(self._table)

    def take(self, indices: Sequence[int]) -> Table:
        # Table.take would first join all the table's chunks.
        runs = np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1)
        return pyarrow().concat_tables(self._table.slice(run[0], len(run)) for run in runs)


class _HuggingFace(ArrowSource):
    def __init__(self, dataset: Any) -> None:
        shown = dataset.select_columns(dataset.format["columns"])
        super().__init__("the dataset", shown.features.arrow_schema)
        self._dataset = shown.with_format("arrow")

    def __len__(self) -> int:
        return len(self._dataset)

    def take(self, indices: Sequence[int]) -> Table:
        return self._dataset[list(indices)]


def _is(value: object, module: str, name: str) -> bool:
    return type(value) is getattr(sys.modules.get(module), name, None)


def as_source(dataset: Any) -> Any:
    """A Source for another library's table, or else the dataset itself."""
    if _is(dataset, "datasets", "DatasetDict"):
        raise TypeError(f"pack one split at a time, such as dataset[{next(iter(dataset), '')!r}]")
    # With a format or a transform, the user has chosen what the samples are.
    if _is(dataset, "datasets", "Dataset") and dataset.format["type"] is None:
        return dataset if dataset.format["output_all_columns"] else _HuggingFace(dataset)
    if isinstance(dataset, getattr(sys.modules.get("pandas"), "DataFrame", ())):
        try:
            table = pyarrow().Table.from_pandas(dataset)
        except (*MALFORMED, NotImplementedError) as error:
            raise RecordError(
                f"the DataFrame makes no Arrow table: {error}. Give each column one type and its "
                'own name, or pack frame.to_dict("records").'
            ) from None
        return _InMemory(with_index(table, table.schema, 0))
    is_arrow = _is(dataset, "pyarrow", "Table") or _is(dataset, "pyarrow", "RecordBatch")
    return _InMemory(pyarrow().table(dataset)) if is_arrow else dataset
