"""What is small about a field of many records: its shapes, and its numbers or short texts."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordio._common import Array, Indices, Value
from recordio._format.blocks import Piece
from recordio._format.codec_plain import to_bytes
from recordio._format.dtypes import is_number
from recordio._format.field_view import FieldView, field_views
from recordio._format.records import features_in
from recordio._format.values import decode_value
from recordio._image import Image
from recordio.ofrecord_pb2 import Encoding

_LONGEST_TEXT, _ROWS_AT_ONCE = 255, 1 << 16
_SMALL_KINDS = Encoding.STR, Encoding.BOOL, Encoding.INT, Encoding.FLOAT, Encoding.SCALAR


class Column(NamedTuple):
    """All but `present` have a row only for each value that is not None."""

    present: NDArray[np.bool_]
    shapes: Indices | None = None  # None where they differ in rank.
    numbers: Array | None = None
    text_sizes: NDArray[np.uint8] | None = None
    text: NDArray[np.uint8] | None = None  # The UTF-8 of all rows, end to end.


def shape_of(value: Value) -> tuple[int, ...]:
    if isinstance(value, Image):
        return value.height, value.width
    return (len(value),) if isinstance(value, list) else getattr(value, "shape", ())


def joined_columns(columns: Sequence[Column]) -> Column:
    def joined(parts: Sequence[Array | None]) -> Array | None:
        whole = [part for part in parts if part is not None]
        is_alike = len(whole) == len(parts) and len({part.shape[1:] for part in whole}) == 1
        return np.concatenate(whole) if is_alike else None

    _, *parts = zip(*([each for each in columns if each.present.any()] or columns), strict=True)
    return Column(np.concatenate([each.present for each in columns]), *map(joined, parts))


def taken(column: Column, records: Indices) -> Column:
    """The column of these records alone."""
    present = column.present[records]
    rows = (np.cumsum(column.present) - 1)[records[present]]
    shapes, numbers, sizes = (None if part is None else part[rows] for part in column[1:4])
    if sizes is None or column.text is None or column.text_sizes is None:
        return Column(present, shapes, numbers)
    starts = (np.cumsum(column.text_sizes, dtype=np.int64) - column.text_sizes)[rows]
    texts = []
    for at in range(0, len(rows), _ROWS_AT_ONCE):  # Each byte's index takes eight bytes.
        own, firsts = sizes[at : at + _ROWS_AT_ONCE], starts[at : at + _ROWS_AT_ONCE]
        shifts = np.repeat(firsts - np.cumsum(own, dtype=np.int64) + own, own)
        texts.append(column.text[shifts + np.arange(len(shifts))])
    return Column(present, shapes, numbers, sizes, np.concatenate([column.text[:0], *texts]))


def columns_in(buffer: Piece, messages: Indices, names: Sequence[str]) -> list[Column]:
    """Of the messages at these places in the buffer. Raises KeyError, or one of MALFORMED."""
    if views := field_views(buffer, messages, names):
        return [_of_view(view) or column_of(view.values()) for view in views]
    records = [features_in(bytes(buffer[start:end])) for start, end in messages.tolist()]
    return [column_of([decode_value(each[name], None) for each in records]) for name in names]


def column_of(values: Sequence[Value]) -> Column:
    present = np.array([value is not None for value in values], bool)
    values = [value for value in values if value is not None]
    shapes = list(map(shape_of, values))
    if len(set(map(len, shapes))) != 1:
        return Column(present)
    column, kinds = Column(present, np.array(shapes, np.int64)), set(map(type, values))
    if kinds == {str}:
        texts = list(map(to_bytes, values))
        if max(map(len, texts)) <= _LONGEST_TEXT:
            sizes = np.array(list(map(len, texts)), np.uint8)
            return column._replace(text_sizes=sizes, text=np.frombuffer(b"".join(texts), np.uint8))
    elif kinds == {int} and not -(2**63) <= min(values) <= max(values) < 2**63:
        return column
    elif all(issubclass(kind, int | float | np.generic) for kind in kinds):
        numbers = np.array(values)
        return column._replace(numbers=numbers if is_number(numbers.dtype) else None)
    return column


def _of_view(view: FieldView) -> Column | None:
    """What `column_of` would give, or None where only the decoded values can tell."""
    if view.form is None:
        return None
    counts = view.rows["count"]
    if not (present := counts >= 0).any():
        return Column(present)
    column = Column(present, view.rows["shape"][present, : view.form.rank])
    if view.form.is_list or view.form.kind not in _SMALL_KINDS:
        return column
    if view.form.kind != Encoding.STR:
        numbers = view.numbers(np.empty, may_pad=False)
        return None if numbers is None else column._replace(numbers=numbers[present])
    # A compressed text is longer than its block, and a few bytes shorter than its `lz4_size`.
    if max(counts.max(), view.rows["lz4_size"].max() - 16) > _LONGEST_TEXT:
        return column
    rows = np.empty((len(counts), counts.max()), np.uint8)
    if view.rows["lz4_size"].any() or not view.form.list or not view.copy_into(rows):
        return None
    text = rows[np.arange(rows.shape[1]) < counts[:, None]]
    return column._replace(text_sizes=counts[present].astype(np.uint8), text=text)
