"""Python values to protobuf features and back, through the table of codecs."""

import functools
from collections.abc import Mapping

import lz4.block
import numpy as np
from google.protobuf.unknown_fields import UnknownFieldSet

from recordio._common import RecordError, Value, limits
from recordio._format.codec import LIST_DTYPES, Codec, Layout, stored_values
from recordio._format.codec_array import ArrayCodec, ScalarCodec
from recordio._format.codec_image import ImageCodec
from recordio._format.codec_nested import MOST_LEVELS, NestedCodec, check_nesting, entries_in
from recordio._format.codec_plain import (
    BoolCodec,
    BytesCodec,
    FloatCodec,
    IntCodec,
    NoneCodec,
    StrCodec,
)
from recordio._format.dtypes import dtype_name, is_later_dtype
from recordio._image import from_pillow, is_pillow_image
from recordio.ofrecord_pb2 import Encoding, Feature


def _encode_item(value: object, feature: Feature) -> None:
    _encode(value, feature, compress=False, oneflow=False)


def _decode_leaf(feature: Feature) -> Value:
    return decode_value(feature, None)


# A value goes to the first codec that takes its type.
CODECS: tuple[Codec, ...] = (
    StrCodec(),
    BytesCodec(),
    ScalarCodec(),  # After str and bytes, and before float: NumPy's scalars subclass all three.
    BoolCodec(),  # Before int, which bool subclasses.
    IntCodec(),
    FloatCodec(),
    ArrayCodec(),
    ImageCodec(),
    NoneCodec(),
    NestedCodec(dict, _encode_item, _decode_leaf),
    NestedCodec(list, _encode_item, _decode_leaf),
)

# The values that are not numbers, arrays or containers, which a batch holds as they are.
_COLLATED = int, float, complex, np.generic, np.ndarray, dict, list, type(None)
UNSTACKED_TYPES = tuple(
    codec.types[0] for codec in CODECS if not issubclass(codec.types[0], _COLLATED)
)

_BY_KIND = {codec.kind: codec for codec in CODECS}
LZ4_BEST_RATIO = 255
_LZ4_MAX_INPUT = 0x7E000000


@functools.lru_cache(256)
def _codec_for(value_type: type) -> Codec | None:
    return next((codec for codec in CODECS if issubclass(value_type, codec.types)), None)


def encode_value(value: object, feature: Feature, *, compress: bool, oneflow: bool) -> None:
    """Fill `feature`. With `oneflow`, values take the form that OneFlow's decoders read."""
    if isinstance(value, list | Mapping):
        check_nesting(value)
    _encode(value, feature, compress, oneflow)


def _encode(value: object, feature: Feature, compress: bool, oneflow: bool) -> None:
    if isinstance(value, list) and (flat := _flat_list(value)):
        codec, values = flat
        feature.encoding.is_list = True
    else:
        value_type: type = type(value)
        if found := _codec_for(value_type):
            codec = found
        else:
            codec, value = _converted(value)
        values = [value]
    feature.encoding.kind = codec.kind
    codec.encode(values, feature, oneflow)
    if compress and codec.is_compressible(value):
        _compress(feature)


def encode_raw(value: object, feature: Feature) -> bytes | memoryview | None:
    """Fill only the encoding, where the value's own memory can stand as its one bytes value."""
    value_type: type = type(value)
    codec, value = (found, value) if (found := _codec_for(value_type)) else _converted(value)
    if data := codec.raw_bytes(value, feature.encoding):
        feature.encoding.kind = codec.kind
    return data


def _converted(value: object) -> tuple[Codec, object]:
    """For another library's image or array."""
    if is_pillow_image(value):
        return _BY_KIND[Encoding.IMAGE], from_pillow(value)
    if not hasattr(value, "__array__"):
        raise RecordError(
            f"cannot store a {type(value).__name__}; convert it to str, bytes, bool, int, float, "
            "a list, a dict, a NumPy array or a recordio.Image"
        )
    return _BY_KIND[Encoding.ARRAY], value


def _flat_list(values: list[object]) -> tuple[Codec, list[object]] | None:
    """The one codec of a list's items, if any, and the items with NumPy's numbers as Python's."""
    # `item` would also turn a date into a bare count of nanoseconds.
    values = [
        value.item() if isinstance(value, np.generic) and value.dtype.kind in "biuf" else value
        for value in values
    ]
    codec, *others = set(map(_codec_for, set(map(type, values)) or [int]))
    return (codec, values) if codec and codec.fits_lists and not others else None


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
    codec = _BY_KIND.get(encoding.kind)
    name = codec.name if codec else "unknown"
    return f"{name}[{dtype_name(encoding.dtype)}]" if encoding.dtype else name


def plain_type_of(feature: Feature, single: bool) -> str:
    """The same for a plain OneFlow feature; `single` says that it always holds one value."""
    name = feature.WhichOneof("kind")
    if name not in LIST_DTYPES:
        return "bytes" if single else "list"
    if single:
        return {"float_list": "scalar[float32]", "double_list": "float"}.get(name, "int")
    return f"array[{dtype_name(LIST_DTYPES[name])}]"


def fixed_layout(feature: Feature) -> Layout | None:
    """The dtype and shape of a value that the native gather can copy into a batch."""
    encoding = feature.encoding
    codec = _BY_KIND.get(encoding.kind)
    if codec is None or encoding.is_list or encoding.HasField("lz4_size"):
        return None
    return codec.fixed_layout(feature)


def unknown_form(feature: Feature, level: int = 1) -> str | None:
    """What a later release would have added to the format to write this feature, if anything."""
    encoding = feature.encoding
    if encoding.kind not in _BY_KIND:
        return "a kind of value" if encoding.kind else None
    if is_later_dtype(encoding.dtype):
        return f"the dtype {encoding.dtype!r}"
    if feature.WhichOneof("kind") is None and len(UnknownFieldSet(feature)):
        return "a kind of list"
    if encoding.kind in (Encoding.DICT, Encoding.LIST) and level <= MOST_LEVELS:
        plain = _decompress(feature) if encoding.HasField("lz4_size") and level == 1 else feature
        forms = (unknown_form(entry.value, level + 1) for entry in entries_in(plain))
        return next(filter(None, forms), None)
    return None


def decode_value(feature: Feature, declared_type: str | None) -> Value:
    """The value in `feature`. Raises ValueError and its like where the feature is malformed."""
    if not feature.HasField("encoding"):
        return _decode_plain_oneflow(feature, declared_type)
    encoding = feature.encoding
    codec = _BY_KIND.get(encoding.kind)
    if codec is None:
        raise ValueError("a value's encoding is unknown")
    if encoding.HasField("lz4_size"):
        feature = _decompress(feature)
    values = codec.decode(feature, encoding)
    if codec.fits_lists and encoding.is_list:
        return values
    (value,) = values
    return value


def _decode_plain_oneflow(feature: Feature, declared_type: str | None) -> Value:
    values = stored_values(feature)
    dtype = LIST_DTYPES.get(feature.WhichOneof("kind"))
    if len(values) == 1 and declared_type == plain_type_of(feature, single=True):
        return np.float32(values[0]) if dtype == "<f4" else values[0]
    return np.array(list(values), dtype) if dtype else list(values)


def _decompress(feature: Feature) -> Feature:
    (block,), size = feature.bytes_list.value, feature.encoding.lz4_size
    if size > limits.record_bytes or size > LZ4_BEST_RATIO * len(block):
        raise ValueError(
            f"an lz4 block of {len(block):,} bytes claims to hold {size:,}, which is impossible "
            f"or over recordio.limits.record_bytes ({limits.record_bytes:,})"
        )
    try:
        plain = lz4.block.decompress(block, uncompressed_size=size)
    except lz4.block.LZ4BlockError as error:
        raise ValueError("an lz4 block does not decompress") from error
    return Feature.FromString(plain)
