"""Records that are given as columns."""

from collections.abc import Iterator, Mapping

import numpy as np

from recordio._common import Indices, Record, RecordError, Value
from recordio._format import Encoder, Fields, Numbers, as_array, frames_of_arrays, joined_fields

Run = tuple[bytes, Indices | None]  # One frame, or several and their sizes.


def rows_in(columns: Mapping[str, Value]) -> int:
    if not isinstance(columns, Mapping) or not columns:
        found = type(columns).__name__
        raise RecordError(
            f"a batch is a dict with at least one column, as dict(table) is, not this {found}"
        )
    for name, column in columns.items():
        if not isinstance(column, list | tuple | range) and getattr(column, "ndim", 0) == 0:
            raise RecordError(
                f"column {name!r} is a {type(column).__name__}; give a list or a NumPy array, with "
                "a value for each record"
            )
    lengths = {name: len(column) for name, column in columns.items()}
    if len(set(lengths.values())) > 1:
        raise RecordError(
            f"the columns' lengths differ: {lengths}. Give each a value for each record"
        )
    return max(lengths.values())


def by_position(column: Value) -> Value:
    """A list or an array, with None for a gap. A pandas Series would take [] to mean a label."""
    if isinstance(column, np.ma.MaskedArray) and column.ndim == 1:
        return [None if value is np.ma.masked else value for value in column]
    if isinstance(column, list | tuple | range | np.ma.MaskedArray | Numbers):
        return column
    if hasattr(column, "isna") and (
        column.dtype == object or not isinstance(column.dtype, np.dtype)
    ):
        pairs = zip(column.astype(object), column.isna(), strict=True)
        return [None if is_gap else value for value, is_gap in pairs]
    try:
        return as_array(column)
    except (TypeError, ValueError, RuntimeError) as error:  # Such as a tensor on a GPU.
        raise RecordError(f"cannot make a NumPy array of a column: {error}") from None


def records_in(columns: Mapping[str, Value]) -> Iterator[Record]:
    lists = [column.tolist() if type(column) is Numbers else column for column in columns.values()]
    return (dict(zip(columns, row, strict=True)) for row in zip(*lists, strict=True))


def frame_of(
    encoder: Encoder, record: Mapping[str, object], known: Fields, number: int
) -> tuple[bytes, Fields]:
    """The record's frame, and the dataset's fields once it has this record."""
    try:
        frame, fields = encoder.encode(record)
        return frame, joined_fields(known, fields)
    except RecordError as error:
        raise type(error)(f"record {number}: {error}") from None


def frames_of_columns(
    encoder: Encoder, columns: Mapping[str, Value], fields: Fields, first: int
) -> tuple[list[Run], Fields]:
    """As `frame_of`, for each row of columns that `by_position` gave."""
    try:
        if run := frames_of_arrays(encoder, columns):
            return [(run.data, run.sizes)], joined_fields(fields, run.fields)
    except RecordError as error:
        raise type(error)(f"record {first}: {error}") from None
    runs: list[Run] = []
    for number, record in enumerate(records_in(columns), first):
        frame, fields = frame_of(encoder, record, fields, number)
        runs.append((frame, None))
    return runs, fields
