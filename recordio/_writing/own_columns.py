"""Writes the files of a derived dataset: its columns, and its lists of record numbers."""

from __future__ import annotations

import contextlib
import uuid
from typing import NamedTuple

import numpy as np

from recordio._common import Indices, RecordError, Value
from recordio._format import (
    LABEL_FIELDS,
    NONE,
    WORK_FOLDER,
    Encoder,
    Fields,
    Numbers,
    OwnColumn,
    Shard,
    joined_type,
    numbers_file,
    present_type,
)
from recordio._storage import Folder
from recordio._writing.columns import by_position, frames_of_columns, rows_in
from recordio._writing.cutting import DEFAULT_SHARD_SIZE, parse_size
from recordio._writing.labels import check_labels
from recordio._writing.shard import ShardWriter

_CHUNK_BYTES = 4 << 20
_PLAIN_KINDS = {"int": "iu", "float": "f", "bool": "b"}


class Partly(NamedTuple):
    """A column with values for some records only, in ascending order. The rest keep theirs."""

    rows: Indices
    values: Value


def write_numbers(folder: Folder, numbers: Indices) -> str:
    name, data = numbers_file(numbers)
    folder.write(name, data, WORK_FOLDER)
    return name


def write_column(
    folder: Folder, name: str, given: Value, count: int, fields: Fields, classes: list[str]
) -> OwnColumn:
    """Writes the values of `count` records, and sets the field's type in `fields`."""
    rows, values = given if isinstance(given, Partly) else (None, given)
    if (length := rows_in({name: values})) != (count if rows is None else len(rows)):
        raise ValueError(f"column {name!r} has {length:,} values for {count:,} kept records")
    values, old = by_position(values), fields.get(name, NONE)
    if type(values) is np.ndarray and values.ndim == 1:  # A label that was an int stays one.
        is_plain = values.dtype.kind in _PLAIN_KINDS.get(present_type(old), "")
        values = values.view(Numbers) if is_plain else values
    if name in LABEL_FIELDS and classes:
        check_labels(values, len(classes))
    column = _shards_of(folder, name, values)
    if rows is None or length == count:
        fields[name] = column.type
        return column
    if (both := joined_type(old, column.type)) is None:
        raise RecordError(f"field {name!r} is {old}, so some of its values cannot be {column.type}")
    fields[name] = both
    return column._replace(rows=write_numbers(folder, rows))


def _shards_of(folder: Folder, name: str, values: Value) -> OwnColumn:
    fields: Fields = {}
    shards: list[Shard] = []
    stem, start, step = f"column-{uuid.uuid4().hex[:12]}", 0, 1
    while start < len(values):
        with contextlib.closing(ShardWriter(folder, f"{stem}-{len(shards):05d}")) as writer:
            room = parse_size(DEFAULT_SHARD_SIZE)
            while start < len(values) and room > 0:
                chunk = {name: values[start : start + step]}
                runs, fields = frames_of_columns(Encoder(), chunk, fields, start)
                for run in runs:
                    writer.add(*run)
                size = sum(len(frames) for frames, _ in runs)
                start, room = start + step, room - size
                step = max(1, min(2 * step, _CHUNK_BYTES * step // size))
            shards.append(writer.commit())
    return OwnColumn(None, fields.get(name, NONE), shards)
