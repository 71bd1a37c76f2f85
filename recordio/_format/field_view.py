"""One field of many records, which native code sizes up and copies with no Python for each."""

from __future__ import annotations

import contextlib
import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import lz4.block
import numpy as np

from recordio._common import Array, Indices, Value, kernels, limits
from recordio._format import wire
from recordio._format.blocks import Piece
from recordio._format.codec_plain import to_bytes
from recordio._format.dtypes import DType, dtype_of
from recordio._format.records import MALFORMED, NATIVE_BUILDERS, decode_feature
from recordio._format.values import LZ4_BEST_RATIO
from recordio.ofrecord_pb2 import Encoding, Feature

Allocate = Callable[[tuple[int, ...], DType], Array]

# The struct Row of _c/field.h.
_ROW = np.dtype([("count", "i8"), ("lz4_size", "i8"), ("payload", "i8", 2), ("shape", "i8", 8)])
_BYTES_LIST, _DOUBLE_LIST, _INTEGER_LIST = 1, 3, 5
_PLAIN_DTYPES: dict[tuple[int, int], str] = {
    (Encoding.BOOL, _INTEGER_LIST): "|b1",
    (Encoding.INT, _INTEGER_LIST): "<i8",
    (Encoding.FLOAT, _DOUBLE_LIST): "<f8",
}
_AS_BYTES = Feature(encoding=Encoding(kind=Encoding.BYTES)).SerializeToString()


class Form(NamedTuple):
    kind: int
    rank: int
    is_list: bool
    dtype: bytes
    list: int  # Which of a feature's lists holds the values, or 0 where they cannot be copied.


class FieldView:
    """`form` is None where the values differ in rank or need the protobuf library."""

    def __init__(self, buffer: Piece, places: Indices) -> None:
        self._buffer, self._places = buffer, places
        self.rows = np.empty(len(places), _ROW)
        form = kernels.describe_field(buffer, places, self.rows)
        self.form = form and Form(*form)

    @functools.cached_property
    def has_gaps(self) -> bool:
        return bool(self.rows["count"].min() < 0)

    def values(self) -> list[Value]:
        """Raises one of MALFORMED."""
        values: list[Value] | None = kernels.field_values(
            self._buffer, self._places, NATIVE_BUILDERS
        )
        return values or [
            decode_feature(bytes(self._buffer[a:b])) for a, b in self._places.tolist()
        ]

    @functools.cached_property
    def dtype(self) -> DType | None:
        """That of a batch of the values, if they are numbers, or arrays or lists of numbers."""
        if not self.form or not self.form.list:
            return None
        if self.form.kind not in (Encoding.SCALAR, Encoding.ARRAY):
            text = _PLAIN_DTYPES.get((self.form.kind, self.form.list))
            return dtype_of(text) if text else None
        # Other dtypes may need ml_dtypes, which a record that is only copied does not.
        is_plain = re.match(rb"[<|][biufc]", self.form.dtype)
        with contextlib.suppress(*MALFORMED):
            return dtype_of(self.form.dtype.decode()) if is_plain else None
        return None

    def numbers(self, allocate: Allocate, may_pad: bool) -> Array | None:
        """The values as rows of an array, if they differ at most in their first axis.

        The rest of a short row, and the row of a None, stays as `allocate` gave it.
        """
        if not self.form or (dtype := self.dtype) is None or not (plain := self._inflated()):
            return None
        present = self.rows["count"] >= 0 if self.has_gaps else slice(None)
        shapes = self.rows["shape"][present, : self.form.rank]
        is_even = shapes.tobytes() == shapes[0].tobytes() * len(shapes)
        largest = shapes[0] if is_even else shapes.max(0)
        if not (is_even or (may_pad and (shapes[:, 1:] == largest[1:]).all())):
            return None
        unit = dtype.itemsize if self.form.list == _BYTES_LIST else 1
        sizes = math.prod(map(float, largest.tolist())) if is_even else shapes.prod(1, float)
        if 0 in largest.tolist() or (plain.rows["count"][present] != sizes * unit).any():
            return None
        out = allocate((len(self.rows), *largest.tolist()), dtype)
        return out if plain.copy_into(out) else None

    def copy_into(self, out: Array) -> bool:
        return bool(kernels.copy_field(self._buffer, self._places, out, out.itemsize))

    def _inflated(self) -> FieldView | None:
        """The same values with none compressed, or None if that must be left to the decoder."""
        sizes, payloads = self.rows["lz4_size"], self.rows["payload"]
        if not sizes.any():
            return self
        is_possible = (sizes <= LZ4_BEST_RATIO * (payloads[:, 1] - payloads[:, 0])).all()
        if not is_possible or sizes.sum() > limits.record_bytes:
            return None
        # Rows that were left as they are take the same form, so that all are described alike.
        view, features = memoryview(self._buffer), []
        for size, (start, end) in zip(sizes.tolist(), payloads.tolist(), strict=True):
            try:
                plain = [lz4.block.decompress(view[start:end], size)] if size else None
            except lz4.block.LZ4BlockError:
                return None
            plain = plain or wire.delimited(1, *wire.delimited(1, view[start:end]))
            features.append(b"".join([*plain, _AS_BYTES]))
        inflated = FieldView(b"".join(features), places_of(list(map(len, features))))
        return inflated if inflated.form and inflated.form.list == _BYTES_LIST else None


def places_of(sizes: Sequence[int] | Indices, skipped: int = 0) -> Indices:
    """The start and end of each of these pieces once joined, less its first `skipped` bytes."""
    lengths, places = np.asarray(sizes, np.int64), np.empty((len(sizes), 2), np.int64)
    places[:, 1] = ends = lengths.cumsum()
    places[:, 0] = ends - lengths + skipped
    return places


def field_views(buffer: Piece, messages: Indices, names: Sequence[str]) -> list[FieldView] | None:
    """For the messages at these places in the buffer, if native code can read them."""
    places = np.empty((len(names), *messages.shape), np.int64)
    if kernels and kernels.locate_fields(buffer, messages, tuple(map(to_bytes, names)), places):
        return [FieldView(buffer, own) for own in places]
    return None
