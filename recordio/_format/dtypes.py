"""The dtypes that can be stored, and the text that stands for each."""

import functools
import json
import re
import sys
from typing import Any, cast

import numpy as np

from recordio._common import Array, RecordError, StorageError, Value, require

DType = np.dtype[Any]

# NumPy's own parser accepts far more than a type string, objects included.
_PLAIN = re.compile(r"[<|][biufcSU][1-9][0-9]*|<[mM]8(\[([1-9][0-9]*)?[A-Za-z]{1,2}\])?")
_LATER = re.compile(r"[<|]?[A-NP-Za-z][a-z0-9_]{1,30}")  # Such as "int4". Never objects.
_FLOAT8 = "e3m4 e4m3 e4m3b11fnuz e4m3fn e4m3fnuz e5m2 e5m2fnuz e8m0fnu"
# Those of ml_dtypes. Where torch has one, it has the same name.
NARROW_FLOATS = ("bfloat16", *(f"float8_{form}" for form in _FLOAT8.split()))


@functools.lru_cache(256)
def text_of(dtype: DType) -> str:
    """Little-endian, and with no gaps between the fields of a structure."""
    described = _described(dtype)
    return described if isinstance(described, str) else json.dumps(described, separators=(",", ":"))


def _described(dtype: DType) -> str | list[object]:
    if dtype.names and dtype.itemsize:
        return [[name, _described(dtype[name].base), dtype[name].shape] for name in dtype.names]
    if dtype.name in NARROW_FLOATS:
        return dtype.name
    if not _PLAIN.fullmatch(text := dtype.str.replace(">", "<")):
        raise RecordError(
            f"cannot store an array of dtype {dtype}; use a numeric, string or date dtype"
        )
    return text


@functools.lru_cache(256)
def dtype_of(text: str) -> DType:
    try:
        return _from_described(json.loads(text) if text.startswith("[") else text)
    except RecursionError:
        raise ValueError("a dtype is nested too deeply") from None


def _from_described(described: Value) -> DType:
    if isinstance(described, list):
        fields = [(name, _from_described(inner), tuple(shape)) for name, inner, shape in described]
        if (dtype := np.dtype(fields)).itemsize:
            return dtype
    elif described in NARROW_FLOATS:
        try:
            return cast(DType, np.dtype(getattr(require("ml_dtypes", "dtypes"), described)))
        except ImportError as error:  # It is no fault of the record's, so it must not be skipped.
            raise StorageError(f"the dtype is {described}: {error}") from None
    elif _PLAIN.fullmatch(described):
        return cast(DType, np.dtype(described))
    raise ValueError(f"unknown dtype {described!r:.60}")


@functools.lru_cache(256)
def dtype_name(text: str) -> str:
    """As a field's type has it. Strings of any width are one type."""
    return text if text in NARROW_FLOATS else _name(dtype_of(text))


def _name(dtype: DType) -> str:
    if dtype.names:
        return "{" + ", ".join(f"{name}: {_name(dtype[name])}" for name in dtype.names) + "}"
    if dtype.shape:
        return f"{_name(dtype.base)}{list(dtype.shape)}"
    return {"U": "str", "S": "bytes"}.get(dtype.kind, dtype.name)


def is_later_dtype(text: str | bytes) -> bool:
    """Whether a later release may have written this dtype. Protobuf gives bad UTF-8 as bytes."""
    if not isinstance(text, str) or text in NARROW_FLOATS:
        return False
    return bool(_LATER.fullmatch(text)) and not _PLAIN.fullmatch(text)


def is_number(dtype: DType) -> bool:
    """Whether it is a bool or a number of NumPy's own, and not one that ml_dtypes adds."""
    return dtype.kind in "biufc" and dtype.isbuiltin != 2


def as_array(value: Value) -> Array:
    """As np.asarray, but also for those of torch's tensors that need ml_dtypes."""
    torch = sys.modules.get("torch")
    is_tensor = torch is not None and isinstance(value, torch.Tensor)
    if torch and is_tensor and (name := str(value.dtype).removeprefix("torch.")) in NARROW_FLOATS:
        bits = value.view(torch.int16 if name == "bfloat16" else torch.uint8)
        return np.asarray(bits).view(dtype_of(name))
    return np.asarray(value)


def checked_text(array: Array) -> Array:
    """NumPy makes a broken str of a number beyond Unicode, or raises SystemError."""
    for name in array.dtype.names or ():
        checked_text(array[name])
    if array.dtype.kind == "U":
        highest = np.frombuffer(array.tobytes(), f"{array.dtype.str[0]}u4").max(initial=0)
        if highest > sys.maxunicode:
            raise ValueError(f"its text holds {highest:#x}, which is no character")
    return array
