"""Reads pickles of plain values and integer arrays, and calls nothing that a file names."""

from __future__ import annotations

import io
import pickle
import pickletools
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordio import RecordError
from recordio._writing import read_whole


class _Dtype:
    """Stands in for NumPy's, whose own __setstate__ trusts what it is given. So does _Array."""

    def __init__(self, code: str | bytes, *_: object) -> None:
        self.code = as_text(code)
        if not re.fullmatch("[iu][1248]", self.code):
            raise ValueError(f"it holds an array of type {self.code!r:.40}, not of integers")

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = (">" if as_text(state[1]) == ">" else "<") + self.code[-2:]


class _Array:
    def __init__(self, *_: object) -> None:
        self.values: NDArray[Any] | None = None

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        shape, dtype, is_fortran, data = state[-4:]
        self.values = _from_buffer(data, dtype, shape, "F" if is_fortran else "C")


def _from_buffer(data: bytes, dtype: _Dtype, shape: Any, order: Any) -> NDArray[Any]:
    if not re.fullmatch("[<>]?[iu][1248]", dtype.code):
        raise ValueError("it holds an array that is not of integers")
    return np.frombuffer(data, dtype.code).reshape(shape, order=order)


def _array_from_buffer(*arguments: Any) -> _Array:
    array = _Array()
    array.values = _from_buffer(*arguments)
    return array


def as_text(value: object) -> str:
    return value.decode("utf-8", "replace") if isinstance(value, bytes) else str(value)


_STAND_INS: dict[str, Any] = {
    "numpy.dtype": _Dtype,
    "numpy.ndarray": _Array,
    "numpy.core.multiarray._reconstruct": _Array,
    "numpy.core.numeric._frombuffer": _array_from_buffer,
    "_codecs.encode": lambda text, _: str.encode(text, "latin-1"),  # Bytes, in protocol 2.
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_in = _STAND_INS.get(f"{module}.{name}".replace("numpy._core.", "numpy.core."))
        if stand_in is None:
            raise ValueError(f"it asks for {module + '.' + name!r:.80}, which could run code")
        # A new function each time, since a pickle can set attributes on what it is given.
        return lambda *arguments: stand_in(*arguments)


def _check_claims(data: bytes) -> None:
    """The unpickler allocates whatever length or memo slot a file claims. This walk does not."""
    for opcode, argument, _ in pickletools.genops(data):
        if opcode.name.endswith("PUT") and argument is not None and argument > len(data):
            raise ValueError(f"it claims over {argument:,} objects in {len(data):,} bytes")


def load_plain(path: Path) -> Any:
    """Python 2's strings come as bytes. Arrays are read where they are values of a top dict."""
    data = read_whole(str(path))
    try:
        _check_claims(data)
        content = _Unpickler(io.BytesIO(data), encoding="bytes").load()
    except Exception as error:  # A damaged pickle can raise anything.
        raise RecordError(
            f"{path} is not a pickle of plain data: {str(error) or type(error).__name__}. "
            "Delete it, and download it again."
        ) from None
    if not isinstance(content, dict):
        return content
    return {key: item.values if isinstance(item, _Array) else item for key, item in content.items()}
