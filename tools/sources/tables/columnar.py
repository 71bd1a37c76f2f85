"""Parquet and Arrow files."""

from __future__ import annotations

import bisect
import contextlib
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from recordio import RecordError, StorageError, limits
from recordio._tables import classes_in, forms_in, is_list, pyarrow
from recordio._writing import ArrowSource, with_index

from ..files import STREAM_ERRORS, InputFile, Scratch
from ..table_file import ARROW_STREAM, PARQUET
from .groups import Groups, Spill, Table

_BATCH_BYTES, _BATCH_ROWS = 2 << 20, 8192


@contextlib.contextmanager
def _naming(file: InputFile) -> Iterator[None]:
    """Rows that cannot be read cannot be counted as skipped either, so this stops any pack."""
    try:
        yield
    except (pyarrow().ArrowException, *STREAM_ERRORS, ValueError, LookupError) as error:
        cause = str(error).strip().rstrip(".")
        raise StorageError(
            f"{file.name} is cut short or damaged ({cause}). Fetch or save it anew."
        ) from None


class _Files(Groups):
    """A group is a row group of Parquet, or a whole Arrow file."""

    def __init__(self, files: Sequence[InputFile]) -> None:
        super().__init__()
        self._groups: list[tuple[InputFile, int | None, int]] = []  # With its first row there.
        self.first_rows, self.schemas = [], []
        self._opened: tuple[int, InputFile, Any] | None = None
        for file in files:
            self.first_rows.append(self.starts[-1])
            with _naming(file):
                schema, sizes = self._survey(file)
                self.schemas.append(with_index(_empty(schema), schema, 0).schema)
            for number, rows in sizes:
                self._groups.append((file, number, self.starts[-1] - self.first_rows[-1]))
                self.starts.append(self.starts[-1] + rows)
        self.schema = _joined_schema(files, self.schemas)

    def __getstate__(self) -> dict[str, object]:
        return {**super().__getstate__(), "_opened": None}

    def _survey(self, file: InputFile) -> tuple[Any, list[tuple[int | None, int]]]:
        if not file.start().startswith(PARQUET):
            with _arrow_batches(file) as (schema, batches):
                return schema, [(None, sum(map(len, batches)))]
        parquet = self._parquet(file)
        groups = list(map(parquet.metadata.row_group, range(parquet.num_row_groups)))
        if any(
            group.total_byte_size > limits.record_bytes * group.num_rows > 0 for group in groups
        ):
            raise RecordError(
                f"{file.name} has rows of over {limits.record_bytes:,} bytes, which is the limit "
                "for a record. Split them."
            )
        return parquet.schema_arrow, [(n, group.num_rows) for n, group in enumerate(groups)]

    def _parquet(self, file: InputFile) -> Any:
        """The last one stays open, since its footer may describe thousands of groups."""
        if self._opened is None or self._opened[:2] != (os.getpid(), file):
            options = {"buffer_size": 1 << 16, "pre_buffer": False}
            parquet = pyarrow("parquet").ParquetFile(
                file.open(), page_checksum_verification=True, **options
            )
            self._opened = os.getpid(), file, parquet
        return self._opened[2]

    def batches(self, group: int) -> Iterator[Table]:
        file, number, first = self._groups[group]
        with _naming(file), contextlib.ExitStack() as stack:
            if number is None:
                schema, batches = stack.enter_context(_arrow_batches(file))
            else:
                parquet = self._parquet(file)
                schema, about = parquet.schema_arrow, parquet.metadata.row_group(number)
                fitting = _BATCH_BYTES * about.num_rows // max(about.total_byte_size, 1)
                step = min(max(fitting, 1), _BATCH_ROWS)
                batches = parquet.iter_batches(step, [number], use_threads=False)
            for batch in batches:
                batch.validate(full=True)
                yield self._conformed(file, with_index(pyarrow().table(batch), schema, first))
                first += len(batch)

    def _conformed(self, file: InputFile, table: Table) -> Table:
        if table.schema == self.schema:
            return table
        try:
            pieces = [_empty(self.schema), table]
            return pyarrow().concat_tables(pieces, promote_options="permissive")
        except pyarrow().ArrowException as error:
            raise StorageError(
                f"{file.name} does not fit the other files' types ({error}). Pack it by itself."
            ) from None


def _empty(schema: Any) -> Table:
    return pyarrow().Table.from_batches([], schema)  # `empty_table` fails on some extension types.


@contextlib.contextmanager
def _arrow_batches(file: InputFile) -> Iterator[tuple[Any, Iterator[Any]]]:
    ipc = pyarrow().ipc
    with file.open() as stream:
        if file.start().startswith(ARROW_STREAM):
            reader = ipc.open_stream(stream)
            yield reader.schema, iter(reader)
        else:
            reader = ipc.open_file(stream)
            yield reader.schema, map(reader.get_batch, range(reader.num_record_batches))


def _joined_schema(files: Sequence[InputFile], schemas: list[Any]) -> Any:
    """With every file's columns, in types that hold all their values."""
    arrow, joined = pyarrow(), schemas[0]
    for file, schema in zip(files[1:], schemas[1:], strict=True):
        if classes_in(schema) != classes_in(joined):
            raise RecordError(
                f"{file.name} has other class names than {files[0].name}. Pack each by itself, "
                "and join them with `recordio merge --label-field`."
            )
        try:
            joined = arrow.unify_schemas([joined, schema], promote_options="permissive")
        except arrow.ArrowException as error:
            raise RecordError(
                f"{file.name} does not fit the files before it ({error}). Pack it by itself."
            ) from None
        own, now = forms_in(schema), forms_in(joined)
        same = (name for name in own if schema.field(name).type == joined.field(name).type)
        if name := next((name for name in same if own[name] != now[name]), None):
            raise RecordError(
                f"the column {name!r} holds another kind of value in {file.name} than in "
                f"{files[0].name}. Pack each by itself."
            )
    return joined


class ColumnarSource(ArrowSource):
    def __init__(self, files: Sequence[InputFile], scratch: Scratch, for_shuffle: bool) -> None:
        for file in files:
            file.make_seekable(scratch)
        groups = _Files(files)
        super().__init__(files[0].name, groups.schema, os.path.dirname(files[0].name))
        self._names, self._first_rows = [file.name for file in files], groups.first_rows
        self._groups: Groups = groups
        if for_shuffle:
            batches = (each for n in range(len(groups.starts) - 1) for each in groups.batches(n))
            self._groups = Spill(batches, scratch, for_shuffle)
        kept, *dropped = classes_in(self.schema) or [""]
        self.notes = [f"The class names are those of {kept}, and not of {it}." for it in dropped]

    def __len__(self) -> int:
        return self._groups.starts[-1]

    def take(self, indices: Sequence[int]) -> Table:
        return self._groups.take(indices)

    def places(self, table: Table, indices: Sequence[int]) -> list[str]:
        files = [bisect.bisect_right(self._first_rows, index) - 1 for index in indices]
        pairs = zip(files, indices, strict=True)
        return [f"{self._names[n]}, row {index - self._first_rows[n]}" for n, index in pairs]

    @property
    def dtypes(self) -> dict[str, np.dtype[Any] | None]:
        return {field.name: _dtype(field.type) for field in self.schema}


def _dtype(kind: Any) -> np.dtype[Any] | None:
    """Of numbers, or of lists of them."""
    types = pyarrow().types
    while is_list(kind) or types.is_dictionary(kind):
        kind = kind.value_type
    is_number = types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind)
    return pyarrow().array([], kind).to_numpy(zero_copy_only=False).dtype if is_number else None
