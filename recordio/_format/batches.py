"""Many records, given as columns, to frames."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from recordio._common import Indices, Value, kernels, limits
from recordio._format import blocks
from recordio._format.codec import LIST_DTYPES
from recordio._format.codec_plain import to_bytes
from recordio._format.dtypes import dtype_of
from recordio._format.encoder import Encoder
from recordio._format.field_types import Fields
from recordio._format.framing import LENGTH
from recordio._format.records import features_in


class Numbers(np.ndarray[Any, Any]):
    """A column whose values are to be stored as Python's numbers, and not as NumPy's."""


class Frames(NamedTuple):
    data: bytes
    sizes: Indices
    fields: Fields


def frames_of_arrays(encoder: Encoder, columns: Mapping[str, Value]) -> Frames | None:
    """The frames that the encoder would make of each row, where native code can make them."""
    is_plain = kernels is not None and not (encoder.compression or encoder.oneflow)
    if not is_plain or not all(map(_has_fixed_rows, columns.values())):
        return None
    # Zero stands for a Python number: the native code widens the ints that need it.
    row = {k: v.dtype.type(0).item() if type(v) is Numbers else v[0] for k, v in columns.items()}
    first, fields = encoder.encode(row)
    # Only integers vary in size, each by ten bytes with the lengths around it.
    if len(first) + 16 * len(columns) > min(blocks.LARGE, limits.record_bytes):
        return None
    sources = []
    for name, feature in features_in(first[LENGTH.size :]).items():
        kind = feature.WhichOneof("kind")
        dtype = "<i8" if kind.startswith("int") else LIST_DTYPES.get(kind, feature.encoding.dtype)
        number = feature.DESCRIPTOR.fields_by_name[kind].number
        data = columns[name].astype(dtype_of(dtype), copy=False).tobytes()
        sources.append((to_bytes(name), feature.encoding.SerializeToString(), number, data))
    sizes = np.empty(len(next(iter(columns.values()))), np.int64)
    return Frames(kernels.frames(tuple(sources), sizes), sizes, fields)


def _has_fixed_rows(column: object) -> bool:
    """Text does not count: a row of a 1-D array of it is a str, of its own length."""
    if type(column) is Numbers:
        return column.dtype != np.uint64 or bool(column.max() < 2**63)
    return type(column) is np.ndarray and column.dtype.kind in "biufcmMV"
