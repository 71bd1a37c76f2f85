"""Decoders of numbers and bytes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loader._common import whole_number
from loader.oneflow._arguments import dtype_of
from loader.oneflow._records import as_records, require_bytes, single_bytes
from recordio import RecordError


class OFRecordRawDecoder:
    """Gives the field `blob_name` of a batch of records as one (batch, *shape) array.

    Numbers are cast as in C: floats truncate and integers wrap. Bytes count as int8, and any
    beyond the shape are dropped. Otherwise the count must fit the shape, unless `truncate` or its
    old name `auto_zero_padding` cuts and zero-pads, or `dim1_varying_length` zero-pads.
    """

    def __init__(
        self,
        blob_name: str,
        shape: Sequence[int],
        dtype: object,
        dim1_varying_length: bool = False,
        truncate: bool = False,
        auto_zero_padding: bool = False,
        name: str | None = None,
    ) -> None:
        if not isinstance(shape, Sequence):
            raise ValueError(f"shape is a tuple, such as () or (28, 28), not {shape!r}")
        self._field = blob_name
        self._shape = tuple(whole_number("shape", side) for side in shape)
        self._count = math.prod(self._shape)
        self._dtype = dtype_of(dtype)
        self._cuts = truncate or auto_zero_padding
        self._pads = self._cuts or dim1_varying_length

    def __call__(self, input: object) -> NDArray[Any]:
        records = as_records(input, self._field)
        values = records.column(self._field)
        out = np.zeros((len(values), self._count), self._dtype)
        with np.errstate(invalid="ignore", over="ignore"):
            if self._count == 1 and set(map(type, values)) == {int}:  # Labels, the usual case.
                labels = np.array(values)
                if labels.dtype.kind == "i":
                    return labels.astype(self._dtype).reshape(len(values), *self._shape)
            for row, value in enumerate(values):
                try:
                    numbers = self._numbers(value)
                except ValueError as error:
                    where = f"{records.describe(row)}, field {self._field!r}"
                    raise RecordError(f"{where}: {error}") from None
                out[row, : len(numbers)] = numbers
        return out.reshape(len(values), *self._shape)

    def _numbers(self, value: Any) -> NDArray[Any]:
        data = None if isinstance(value, np.ndarray) else single_bytes(value)
        numbers = np.ravel(value) if data is None else np.frombuffer(data, np.int8)
        if numbers.dtype.kind not in "biuf":
            raise ValueError(
                "it is neither numbers of up to 64 bits nor one value of bytes; index the batch "
                "to get it as it is"
            )
        is_short = len(numbers) < self._count and not self._pads
        if is_short or (len(numbers) > self._count and not self._cuts and data is None):
            raise ValueError(
                f"it has {len(numbers)} values, but the shape {self._shape} takes {self._count}. "
                "Correct the shape, or pass truncate=True to cut and pad."
            )
        if numbers.dtype.kind == "f" and self._dtype.kind in "iu":
            numbers = numbers.astype(np.int64)  # Straight to a small type, wrapping is undefined.
        return numbers[: self._count]


class OFRecordBytesDecoder:
    """Gives the bytes in the field `blob_name` of a batch of records, as a list of uint8 arrays."""

    def __init__(self, blob_name: str, name: str | None = None) -> None:
        self._field = blob_name

    def __call__(self, input: object) -> list[NDArray[np.uint8]]:
        records, arrays = as_records(input, self._field), []
        for row, value in enumerate(records.column(self._field)):
            try:
                arrays.append(np.frombuffer(require_bytes(value), np.uint8).copy())
            except ValueError as error:
                where = f"{records.describe(row)}, field {self._field!r}"
                raise RecordError(f"{where}: {error}") from None
        return arrays
