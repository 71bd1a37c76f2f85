"""NumPy's arrays and scalars."""

import functools
import math
import re
import sys
from collections.abc import Sequence

import numpy as np

from recordio._common import Array, RecordError, Value
from recordio._format.codec import LIST_DTYPES, Codec, Layout, stored_values
from recordio.ofrecord_pb2 import Encoding, Feature

# NumPy's own parser accepts far more than a type string, objects included.
_DTYPE = re.compile(r"[<|][biufcSU][1-9][0-9]*|<[mM]8(\[([1-9][0-9]*)?[A-Za-z]{1,2}\])?")
_LATER_DTYPE = re.compile(r"[<|]?[A-NP-Za-z][a-z0-9_]{1,30}")  # Such as "bfloat16". Never objects.
# The OneFlow list that holds each dtype without loss.
_TYPED_LISTS = {
    **dict.fromkeys(("|b1", "|i1", "|u1", "<i2", "<u2", "<i4"), "int32_list"),
    **dict.fromkeys(("<u4", "<i8"), "int64_list"),
    "<f4": "float_list",
    "<f8": "double_list",
}


class ArrayCodec(Codec):
    kind, name = Encoding.ARRAY, "array"
    types: tuple[type, ...] = (np.ndarray,)
    fits_lists = False

    def encode(self, values: Sequence[object], feature: Feature, oneflow: bool) -> None:
        array = _storable_array(values[0])
        feature.encoding.dtype = dtype = array.dtype.str
        if array.ndim:
            feature.encoding.shape.extend(array.shape)
        typed_list = _TYPED_LISTS.get(dtype)
        if oneflow and typed_list is None:
            raise RecordError(f"OneFlow has no list for {array.dtype}; convert it with astype")
        if typed_list and (oneflow or self.kind == Encoding.SCALAR):
            target = getattr(feature, typed_list)
            target.SetInParent()
            target.value.extend(array.astype(LIST_DTYPES[typed_list]).ravel().tolist())
        else:
            feature.bytes_list.value.append(array.tobytes())

    def decode(self, feature: Feature, encoding: Encoding) -> list[Value]:
        return [_stored_array(feature, encoding.dtype, tuple(encoding.shape))]

    def fixed_layout(self, feature: Feature) -> Layout | None:
        dtype, shape = _dtype(feature.encoding.dtype), tuple(feature.encoding.shape)
        is_copied = feature.HasField("bytes_list") or dtype.kind == "f" or not shape
        return (dtype, shape) if is_copied and dtype.kind in "biufc" else None


class ScalarCodec(ArrayCodec):
    kind, name, types = Encoding.SCALAR, "scalar", (np.generic,)

    def decode(self, feature: Feature, encoding: Encoding) -> list[Value]:
        if encoding.shape:
            raise ValueError("a scalar has a shape")
        return [checked_text(_stored_array(feature, encoding.dtype, ()))[()]]


def _stored_array(feature: Feature, dtype: str, shape: tuple[int, ...]) -> Array:
    if feature.HasField("bytes_list"):
        (data,) = feature.bytes_list.value
        return _array_from(data, (_dtype(dtype), shape))
    if dtype not in _TYPED_LISTS:
        raise ValueError(f"{dtype!r} is stored in a list of numbers")
    return np.array(stored_values(feature)[:], dtype).reshape(shape)


def _storable_array(value: object) -> Array:
    if isinstance(value, np.ma.MaskedArray):
        raise RecordError("a masked array would lose its mask; store its data and mask apart")
    try:
        array = np.asarray(value)
    except (TypeError, ValueError, RuntimeError) as error:  # Such as a tensor on a GPU.
        raise RecordError(
            f"cannot make a NumPy array of a {type(value).__name__}: {error}"
        ) from error
    if not _DTYPE.fullmatch(array.dtype.str.replace(">", "<")):
        raise RecordError(
            f"cannot store an array of dtype {array.dtype}; use a numeric, string or date dtype"
        )
    return array.astype(array.dtype.newbyteorder("<"), copy=False)


def checked_text(array: Array) -> Array:
    """NumPy makes a broken str of a number beyond Unicode, or raises SystemError."""
    if array.dtype.kind == "U":
        highest = np.frombuffer(array.tobytes(), f"{array.dtype.str[0]}u4").max(initial=0)
        if highest > sys.maxunicode:
            raise ValueError(f"its text holds {highest:#x}, which is no character")
    return array


@functools.lru_cache(256)
def dtype_name(text: str) -> str:
    dtype = _dtype(text)
    return {"U": "str", "S": "bytes"}.get(dtype.kind, dtype.name)


@functools.lru_cache(256)
def _dtype(text: str) -> np.dtype[np.generic]:
    if not _DTYPE.fullmatch(text):
        raise ValueError(f"unknown dtype {text!r}")
    return np.dtype(text)


def is_later_dtype(text: str | bytes) -> bool:
    """Whether a later release may have written this dtype. Protobuf gives bad UTF-8 as bytes."""
    return (
        isinstance(text, str) and bool(_LATER_DTYPE.fullmatch(text)) and not _DTYPE.fullmatch(text)
    )


def _array_from(data: bytes | memoryview, layout: Layout) -> Array:
    dtype, shape = layout
    if math.prod(shape) * dtype.itemsize != len(data):
        raise ValueError(f"{len(data)} bytes do not make a {dtype} array of shape {shape}")
    # The copy is aligned and writable, which the message's bytes are not.
    return np.frombuffer(data, dtype).reshape(shape).copy()


@functools.lru_cache(1024)
def _array_layout(serialized_encoding: bytes) -> Layout:
    encoding = Encoding.FromString(serialized_encoding)
    return _dtype(encoding.dtype), tuple(encoding.shape)


def decode_raw_array(serialized_encoding: bytes, data: memoryview) -> Array:
    """The array whose bytes the native parser found."""
    return _array_from(data, _array_layout(serialized_encoding))
