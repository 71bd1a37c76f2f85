"""Python's own text, bytes and numbers."""

from collections.abc import Sequence

import numpy as np

from recordio._format.codec import Codec, Layout, stored_values
from recordio._format.field_types import NONE
from recordio.ofrecord_pb2 import Encoding, Feature


def to_bytes(text: str) -> bytes:
    # File names that are not UTF-8 reach Python as lone surrogates.
    return text.encode("utf-8", "surrogatepass")


def to_text(data: bytes) -> str:
    return data.decode("utf-8", "surrogatepass")


class StrCodec(Codec):
    kind, name, types = Encoding.STR, "str", (str,)

    def encode(self, values: Sequence[str], feature: Feature, oneflow: bool) -> None:
        feature.bytes_list.value.extend(map(to_bytes, values))

    def decode(self, feature: Feature, encoding: Encoding) -> list[str]:
        return list(map(to_text, stored_values(feature, "bytes_list")))


class BytesCodec(Codec):
    kind, name, types = Encoding.BYTES, "bytes", (bytes, bytearray, memoryview)

    def encode(self, values: Sequence[bytes], feature: Feature, oneflow: bool) -> None:
        feature.bytes_list.value.extend(map(bytes, values))

    def decode(self, feature: Feature, encoding: Encoding) -> list[bytes]:
        return list(stored_values(feature, "bytes_list"))

    def raw_bytes(self, value: bytes, encoding: Encoding) -> bytes:
        return bytes(value)


class NoneCodec(Codec):
    kind, name, types = Encoding.NONE, NONE, (type(None),)
    fits_lists = False

    def encode(self, values: Sequence[None], feature: Feature, oneflow: bool) -> None:
        feature.bytes_list.SetInParent()

    def decode(self, feature: Feature, encoding: Encoding) -> list[None]:
        if stored_values(feature, "bytes_list"):
            raise ValueError("None has a value")
        return [None]


class _NumberCodec(Codec):
    dtype: str  # In a batch.

    def fixed_layout(self, feature: Feature) -> Layout:
        return np.dtype(self.dtype), ()


class BoolCodec(_NumberCodec):
    kind, name, types, dtype = Encoding.BOOL, "bool", (bool,), "|b1"

    def encode(self, values: Sequence[bool], feature: Feature, oneflow: bool) -> None:
        feature.int32_list.value.extend(map(int, values))

    def decode(self, feature: Feature, encoding: Encoding) -> list[bool]:
        return list(map(bool, stored_values(feature, "int32_list")))


class IntCodec(_NumberCodec):
    kind, name, types, dtype = Encoding.INT, "int", (int,), "<i8"

    def encode(self, values: Sequence[int], feature: Feature, oneflow: bool) -> None:
        low, high = min(values, default=0), max(values, default=0)
        if low >= -(2**31) and high < 2**31:
            feature.int32_list.SetInParent()
            feature.int32_list.value.extend(map(int, values))
        elif low >= -(2**63) and high < 2**63:
            feature.int64_list.value.extend(map(int, values))
        else:
            feature.bytes_list.value.extend(b"%x" % value for value in values)

    def decode(self, feature: Feature, encoding: Encoding) -> list[int]:
        if feature.HasField("bytes_list"):
            return [int(value, 16) for value in feature.bytes_list.value]
        return list(stored_values(feature, "int32_list", "int64_list"))


class FloatCodec(_NumberCodec):
    kind, name, types, dtype = Encoding.FLOAT, "float", (float,), "<f8"

    def encode(self, values: Sequence[float], feature: Feature, oneflow: bool) -> None:
        feature.double_list.value.extend(values)

    def decode(self, feature: Feature, encoding: Encoding) -> list[float]:
        return list(stored_values(feature, "double_list"))
