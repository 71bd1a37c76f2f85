"""NumPy's arrays and scalars."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from recordio._common import Array, RecordError, Value
from recordio._format.codec import LIST_DTYPES, Codec, Layout, stored_values
from recordio._format.dtypes import as_array, checked_text, dtype_of, text_of
from recordio.ofrecord_pb2 import Encoding, Feature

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
        array = _storable_array(values[0], feature.encoding)
        typed_list = _TYPED_LISTS.get(feature.encoding.dtype)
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

    def raw_bytes(self, value: object, encoding: Encoding) -> memoryview:
        return _storable_array(value, encoding).ravel().view(np.uint8).data

    def fixed_layout(self, feature: Feature) -> Layout | None:
        dtype, shape = dtype_of(feature.encoding.dtype), tuple(feature.encoding.shape)
        is_copied = feature.HasField("bytes_list") or dtype.kind == "f" or not shape
        return (dtype, shape) if is_copied and dtype.kind in "biufcV" else None


class ScalarCodec(ArrayCodec):
    kind, name, types = Encoding.SCALAR, "scalar", (np.generic,)

    def decode(self, feature: Feature, encoding: Encoding) -> list[Value]:
        if encoding.shape:
            raise ValueError("a scalar has a shape")
        return [checked_text(_stored_array(feature, encoding.dtype, ()))[()]]


def _stored_array(feature: Feature, dtype: str, shape: tuple[int, ...]) -> Array:
    if feature.HasField("bytes_list"):
        (data,) = feature.bytes_list.value
        return _array_from(data, (dtype_of(dtype), shape))
    if dtype not in _TYPED_LISTS:
        raise ValueError(f"{dtype!r} is stored in a list of numbers")
    return np.array(stored_values(feature)[:], dtype).reshape(shape)


def _storable_array(value: object, encoding: Encoding) -> Array:
    """The value as a little-endian array, whose dtype and shape go into `encoding`."""
    if isinstance(value, np.ma.MaskedArray):
        raise RecordError("a masked array would lose its mask; store its data and mask apart")
    try:
        array = as_array(value)
    except (TypeError, ValueError, RuntimeError) as error:  # Such as a tensor on a GPU.
        raise RecordError(
            f"cannot make a NumPy array of a {type(value).__name__}: {error}"
        ) from error
    encoding.dtype = text = text_of(array.dtype)
    if array.ndim:
        encoding.shape.extend(array.shape)
    return array.astype(dtype_of(text), copy=False)


def _array_from(data: bytes | memoryview, layout: Layout) -> Array:
    dtype, shape = layout
    if math.prod(shape) * dtype.itemsize != len(data):
        raise ValueError(f"{len(data)} bytes do not make a {dtype} array of shape {shape}")
    # The copy is aligned and writable, which the message's bytes are not.
    return np.frombuffer(data, dtype).reshape(shape).copy()


@functools.lru_cache(1024)
def _array_layout(serialized_encoding: bytes) -> Layout:
    encoding = Encoding.FromString(serialized_encoding)
    return dtype_of(encoding.dtype), tuple(encoding.shape)


def decode_raw_array(serialized_encoding: bytes, data: memoryview) -> Array:
    """The array whose bytes the native parser found."""
    return _array_from(data, _array_layout(serialized_encoding))
