"""Python values to protobuf features, and back."""

from __future__ import annotations

import functools
import math
import re
import sys
from collections.abc import Sequence
from typing import Any

import lz4.block
import numpy as np
from google.protobuf.unknown_fields import UnknownFieldSet
from numpy.typing import NDArray

from recordio._common import RecordError, limits
from recordio._image import Image, check_and_index, stored_image
from recordio.ofrecord_pb2 import Encoding, Feature

# NumPy's own parser accepts far more than a type string, objects included.
_DTYPE = re.compile(r"[<|][biufcSU][1-9][0-9]*|<[mM]8(\[([1-9][0-9]*)?[A-Za-z]{1,2}\])?")
_LATER_DTYPE = re.compile(r"[<|]?[A-NP-Za-z][a-z0-9_]{1,30}")  # Such as "bfloat16". Never objects.
_PLAIN_KINDS: dict[type, Encoding.Kind] = {
    str: Encoding.STR,
    bytes: Encoding.BYTES,
    bytearray: Encoding.BYTES,
    memoryview: Encoding.BYTES,
    bool: Encoding.BOOL,  # Before int, which it subclasses.
    int: Encoding.INT,
    float: Encoding.FLOAT,
}
_TYPE_NAMES = {number: name.lower() for name, number in Encoding.Kind.items()}
# The OneFlow list that holds each dtype without loss.
_TYPED_LISTS = {
    **dict.fromkeys(("|b1", "|i1", "|u1", "<i2", "<u2", "<i4"), "int32_list"),
    **dict.fromkeys(("<u4", "<i8"), "int64_list"),
    "<f4": "float_list",
    "<f8": "double_list",
}
_LIST_DTYPES = {"float_list": "<f4", "double_list": "<f8", "int32_list": "<i4", "int64_list": "<i8"}
_STORED_AS_THEY_ARE = {
    (Encoding.BYTES, "bytes_list"),
    (Encoding.INT, "int32_list"),
    (Encoding.INT, "int64_list"),
    (Encoding.FLOAT, "double_list"),
}
_ALREADY_COMPRESSED = ("jpeg", "png", "webp", "gif")
_LZ4_BEST_RATIO = 255
_LZ4_MAX_INPUT = 0x7E000000


def to_bytes(text: str) -> bytes:
    # File names that are not UTF-8 reach Python as lone surrogates.
    return text.encode("utf-8", "surrogatepass")


def to_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


def checked_text(array: NDArray[Any]) -> NDArray[Any]:
    """NumPy makes a broken str of a number beyond Unicode, or raises SystemError."""
    if array.dtype.kind == "U":
        highest = np.frombuffer(array.tobytes(), f"{array.dtype.str[0]}u4").max(initial=0)
        if highest > sys.maxunicode:
            raise ValueError(f"its text holds {highest:#x}, which is no character")
    return array


def encode_value(value: Any, feature: Feature, *, compress: bool, typed_lists: bool) -> None:
    """Fill `feature`. With `typed_lists`, arrays take the form that OneFlow's decoders read."""
    if isinstance(value, Image):
        _encode_image(value, feature)
        compress = compress and value.format not in _ALREADY_COMPRESSED
    elif isinstance(value, list):
        _encode_list(value, feature)
    elif not isinstance(value, np.number) and (kind := _plain_kind(value)):
        _encode_plain(kind, [value], feature)
    elif isinstance(value, np.ma.MaskedArray):
        raise RecordError("a masked array would lose its mask; store its data and mask apart")
    elif hasattr(value, "__array__"):
        _encode_array(value, feature, typed_lists)
    else:
        raise RecordError(
            f"cannot store a {type(value).__name__}; convert it to str, bytes, bool, int, float, "
            "a list of one of these, a NumPy array or a recordio.Image"
        )
    if compress:
        _compress(feature)


def _plain_kind(value: Any) -> Encoding.Kind | None:
    return _PLAIN_KINDS.get(type(value)) or next(
        (kind for base, kind in _PLAIN_KINDS.items() if isinstance(value, base)), None
    )


def _encode_image(image: Image, feature: Feature) -> None:
    feature.bytes_list.value.append(bytes(image))
    feature.encoding.kind = Encoding.IMAGE
    feature.encoding.shape.extend((image.height, image.width))
    if seek_table := check_and_index(image):
        feature.encoding.seek_table = seek_table


def _encode_list(values: list[Any], feature: Feature) -> None:
    # `item` would also turn a date into a bare count of nanoseconds.
    values = [
        value.item() if isinstance(value, np.generic) and value.dtype.kind in "biuf" else value
        for value in values
    ]
    kinds = {_plain_kind(value) for value in values} or {Encoding.INT}
    kind = kinds.pop()
    if kinds or kind is None:
        found = " and ".join(sorted({type(value).__name__ for value in values}))
        raise RecordError(
            f"cannot store a list of {found}; a list holds only str, only bytes, only bool, only "
            "int or only float. For other numbers, use a NumPy array"
        )
    _encode_plain(kind, values, feature)
    feature.encoding.is_list = True


def _encode_plain(kind: Encoding.Kind, values: Sequence[Any], feature: Feature) -> None:
    feature.encoding.kind = kind
    if kind == Encoding.STR:
        feature.bytes_list.value.extend(map(to_bytes, values))
    elif kind == Encoding.BYTES:
        feature.bytes_list.value.extend(map(bytes, values))
    elif kind == Encoding.FLOAT:
        feature.double_list.value.extend(values)
    else:
        low, high = min(values, default=0), max(values, default=0)
        if low >= -(2**31) and high < 2**31:
            feature.int32_list.SetInParent()
            feature.int32_list.value.extend(map(int, values))
        elif low >= -(2**63) and high < 2**63:
            feature.int64_list.value.extend(map(int, values))
        else:
            feature.bytes_list.value.extend(b"%x" % value for value in values)


def _encode_array(value: Any, feature: Feature, typed_lists: bool) -> None:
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
    array = array.astype(array.dtype.newbyteorder("<"), copy=False)
    is_scalar = isinstance(value, np.generic)
    feature.encoding.kind = Encoding.SCALAR if is_scalar else Encoding.ARRAY
    feature.encoding.dtype = dtype = array.dtype.str
    feature.encoding.shape.extend(array.shape)
    typed_list = _TYPED_LISTS.get(dtype)
    if typed_lists and typed_list is None:
        raise RecordError(f"OneFlow has no list for {array.dtype}; convert it with astype")
    if typed_list and (is_scalar or typed_lists):
        target = getattr(feature, typed_list)
        target.SetInParent()
        target.value.extend(array.astype(_LIST_DTYPES[typed_list]).ravel().tolist())
    else:
        feature.bytes_list.value.append(array.tobytes())


def _compress(feature: Feature) -> None:
    name = feature.WhichOneof("kind")
    plain = Feature(**{name: getattr(feature, name)}).SerializeToString()
    if len(plain) > min(limits.record_bytes, _LZ4_MAX_INPUT):
        return
    block = lz4.block.compress(plain, store_size=False)
    if len(block) + 16 < len(plain):
        feature.ClearField(name)
        feature.bytes_list.value.append(block)
        feature.encoding.lz4_size = len(plain)


def type_of(feature: Feature) -> str:
    """The field type that index.json gives for a feature that has an encoding."""
    encoding = feature.encoding
    if encoding.is_list:
        return "list"
    if encoding.dtype:
        return f"{_TYPE_NAMES[encoding.kind]}[{_dtype_name(encoding.dtype)}]"
    return _TYPE_NAMES[encoding.kind]


def plain_type_of(feature: Feature, single: bool) -> str:
    """The same for a plain OneFlow feature; `single` says that it always holds one value."""
    name = feature.WhichOneof("kind")
    if name not in _LIST_DTYPES:
        return "bytes" if single else "list"
    if single:
        return {"float_list": "scalar[float32]", "double_list": "float"}.get(name, "int")
    return f"array[{_dtype_name(_LIST_DTYPES[name])}]"


def stored_values(feature: Feature) -> Any:
    """The feature's list, whichever of the five it is."""
    name = feature.WhichOneof("kind")
    return getattr(feature, name).value if name else ()


@functools.lru_cache(256)
def _dtype_name(text: str) -> str:
    dtype = _dtype(text)
    return {"U": "str", "S": "bytes"}.get(dtype.kind, dtype.name)


@functools.lru_cache(256)
def _dtype(text: str) -> np.dtype[Any]:
    if not _DTYPE.fullmatch(text):
        raise ValueError(f"unknown dtype {text!r}")
    return np.dtype(text)


def unknown_form(feature: Feature) -> str | None:
    """What a later release would have added to the format to write this feature, if anything."""
    encoding = feature.encoding
    if encoding.kind == Encoding.UNKNOWN:
        # Protobuf files a number that its enum lacks among the unknown fields.
        unknown = UnknownFieldSet(encoding)
        numbers = {unknown[at].field_number for at in range(len(unknown))}
        return "a kind of value" if Encoding.KIND_FIELD_NUMBER in numbers else None
    if (dtype := encoding.dtype) and not _DTYPE.fullmatch(dtype):
        is_plausible = isinstance(dtype, str) and _LATER_DTYPE.fullmatch(dtype)
        return f"the dtype {dtype!r}" if is_plausible else None
    if feature.WhichOneof("kind") is None and len(UnknownFieldSet(feature)):
        return "a kind of list"
    return None


def decode_value(feature: Feature, declared_type: str | None) -> Any:
    """The value in `feature`. Raises ValueError and its like where the feature is malformed."""
    if not feature.HasField("encoding"):
        return _decode_plain_oneflow(feature, declared_type)
    encoding = feature.encoding
    if encoding.HasField("lz4_size"):
        feature = _decompress(feature)
    values = stored_values(feature)
    holds_bytes = feature.HasField("bytes_list")
    kind = encoding.kind
    if kind == Encoding.ARRAY or (kind == Encoding.SCALAR and not encoding.shape):
        dtype, shape = _dtype(encoding.dtype), tuple(encoding.shape)
        if holds_bytes:
            (data,) = values
            array = _array_from(data, dtype, shape)
        elif encoding.dtype in _TYPED_LISTS:
            array = np.array(list(values), dtype).reshape(shape)
        else:
            raise ValueError(f"{dtype} is stored in a list of numbers")
        return array if kind == Encoding.ARRAY else checked_text(array)[()]
    if kind == Encoding.IMAGE and holds_bytes:
        (data,), (height, width) = values, encoding.shape
        return stored_image(data, height, width, encoding.seek_table or None)
    if kind == Encoding.STR and holds_bytes:
        items: list[Any] = list(map(to_text, values))
    elif kind == Encoding.INT and holds_bytes:
        items = [int(value, 16) for value in values]
    elif kind == Encoding.BOOL and feature.HasField("int32_list"):
        items = list(map(bool, values))
    elif (kind, feature.WhichOneof("kind")) in _STORED_AS_THEY_ARE:
        items = list(values)
    else:
        raise ValueError("a value's encoding is unknown or does not fit its list")
    if encoding.is_list:
        return items
    (item,) = items
    return item


def _decode_plain_oneflow(feature: Feature, declared_type: str | None) -> Any:
    values = stored_values(feature)
    dtype = _LIST_DTYPES.get(feature.WhichOneof("kind"))
    if len(values) == 1 and declared_type == plain_type_of(feature, single=True):
        return np.float32(values[0]) if dtype == "<f4" else values[0]
    return np.array(list(values), dtype) if dtype else list(values)


def _decompress(feature: Feature) -> Feature:
    (block,), size = feature.bytes_list.value, feature.encoding.lz4_size
    if size > limits.record_bytes or size > _LZ4_BEST_RATIO * len(block):
        raise ValueError(
            f"an lz4 block of {len(block):,} bytes claims to hold {size:,}, which is impossible "
            f"or over recordio.limits.record_bytes ({limits.record_bytes:,})"
        )
    try:
        plain = lz4.block.decompress(block, uncompressed_size=size)
    except lz4.block.LZ4BlockError as error:
        raise ValueError("an lz4 block does not decompress") from error
    return Feature.FromString(plain)


def _array_from(
    data: bytes | memoryview, dtype: np.dtype[Any], shape: tuple[int, ...]
) -> NDArray[Any]:
    if math.prod(shape) * dtype.itemsize != len(data):
        raise ValueError(f"{len(data)} bytes do not make a {dtype} array of shape {shape}")
    # The copy is aligned and writable, which the message's bytes are not.
    return np.frombuffer(data, dtype).reshape(shape).copy()


@functools.lru_cache(1024)
def _array_layout(serialized_encoding: bytes) -> tuple[np.dtype[Any], tuple[int, ...]]:
    encoding = Encoding.FromString(serialized_encoding)
    return _dtype(encoding.dtype), tuple(encoding.shape)


def decode_raw_array(serialized_encoding: bytes, data: memoryview) -> NDArray[Any]:
    """The array whose bytes the native parser found."""
    return _array_from(data, *_array_layout(serialized_encoding))


def fixed_layout(feature: Feature) -> tuple[np.dtype[Any], tuple[int, ...]] | None:
    """The dtype and shape of a value that the native gather can copy into a batch."""
    encoding = feature.encoding
    if encoding.is_list or encoding.HasField("lz4_size"):
        return None
    if encoding.kind in (Encoding.ARRAY, Encoding.SCALAR):
        dtype = _dtype(encoding.dtype)
        is_copied = feature.HasField("bytes_list") or dtype.kind == "f" or not encoding.shape
        return (dtype, tuple(encoding.shape)) if is_copied and dtype.kind in "biufc" else None
    name = {Encoding.INT: "<i8", Encoding.FLOAT: "<f8", Encoding.BOOL: "|b1"}.get(encoding.kind)
    return (np.dtype(name), ()) if name else None
