"""What a kind of value provides in order to be stored."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from recordio._common import Value
from recordio.ofrecord_pb2 import Encoding, Feature

Layout = tuple[np.dtype[np.generic], tuple[int, ...]]

LIST_DTYPES = {"float_list": "<f4", "double_list": "<f8", "int32_list": "<i4", "int64_list": "<i8"}


class Codec(Protocol):
    """Stores one kind of value. Subclass it, and add an instance to CODECS in values.py."""

    kind: int  # Written into each record, so a number is never reused.
    name: str  # The field's type in index.json.
    types: tuple[type, ...]  # What it stores. Values are read back as the first.
    fits_lists: bool = True  # If not, `encode` is given one value and `decode` returns one.

    def encode(self, values: Sequence[Value], feature: Feature, oneflow: bool) -> None:
        """Fill one of the feature's lists, with `oneflow` the one that OneFlow's decoders read."""

    def decode(self, feature: Feature, encoding: Encoding) -> list[Value]:
        """The values again, or a ValueError where the feature is malformed."""

    def raw_bytes(self, value: Value, encoding: Encoding) -> bytes | memoryview | None:
        """For a large value: fill in the encoding, and give the one bytes value without a copy."""
        return None

    def is_compressible(self, value: Value) -> bool:
        return True

    def fixed_layout(self, feature: Feature) -> Layout | None:
        """The dtype and shape of a value that the native gather can copy into a batch."""
        return None


def stored_values(feature: Feature, *allowed: str) -> Sequence[Value]:
    """The feature's list, whichever of the five it is, or whichever of those that are `allowed`."""
    name = feature.WhichOneof("kind")
    if allowed and name not in allowed:
        raise ValueError("a value's encoding does not fit its list")
    return getattr(feature, name).value if name else ()
