"""The header of a .npy file. Nothing here unpickles."""

from __future__ import annotations

import io
import math
import tokenize
import warnings
from typing import IO, NamedTuple

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from recordio import RecordError

_MAX_HEADER = 1 << 16


class NpyHeader(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: np.dtype[np.generic]
    size: int  # Of the header itself.

    def values(self, data: bytes, shape: tuple[int, ...]) -> NDArray[np.generic]:
        return np.frombuffer(data, self.dtype).reshape(shape, order="F" if self.is_fortran else "C")


def read_npy_header(file: IO[bytes], file_size: int) -> NpyHeader:
    """Refuses a file whose values cannot be stored, or are not all there."""
    start = io.BytesIO(file.read(_MAX_HEADER))
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # About files from Python 2, which read correctly.
            if npy_format.read_magic(start) == (1, 0):
                shape, is_fortran, dtype = npy_format.read_array_header_1_0(start)
            else:
                shape, is_fortran, dtype = npy_format.read_array_header_2_0(start)
        if min(shape, default=0) < 0:
            raise ValueError("a negative length")
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, tokenize.TokenError):
        raise RecordError(
            "it is not a NumPy array file, or its header is damaged; write it with numpy.save"
        ) from None
    if dtype.hasobject:
        raise RecordError(
            "it holds pickled Python objects (dtype object), which are never loaded; save it with "
            "a numeric or string dtype, or write ragged data with recordio.Writer"
        )
    if (dtype.kind == "V" and not dtype.names) or not dtype.itemsize:
        raise RecordError(f"its dtype {dtype} holds no known values; save it with a numeric dtype")
    expected = start.tell() + math.prod(shape) * dtype.itemsize
    if file_size != expected:
        cause = "is truncated" if file_size < expected else "holds more than one array"
        raise RecordError(
            f"it {cause}: shape {shape} takes {expected:,} bytes, and it has {file_size:,}; "
            "save it again"
        )
    return NpyHeader(shape, is_fortran, dtype, start.tell())
