"""Reads a table of numbers and text from a MATLAB level 5 file, as ImageNet's devkit has one."""

from __future__ import annotations

import math
import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from recordio import RecordError
from recordio._writing import read_whole

Element = tuple[int, bytes]  # A data type, and the data.

_HEADER_BYTES, _MOST_BYTES = 128, 64 << 20
_MATRIX, _COMPRESSED = 14, 15
_STRUCT_CLASS, _TEXT_CLASS, _NUMBER_CLASSES = 2, 4, range(6, 16)
_NUMBERS = dict(zip((1, 2, 3, 4, 5, 6, 7, 9, 12, 13), "bBhHiIfdqQ", strict=True))  # As in struct.
_ENCODINGS = {1: "latin-1", 2: "latin-1", 4: "utf-16-le", 16: "utf-8", 17: "utf-16-le"}


def read_structs(path: Path, variable: str) -> list[dict[str, Any]]:
    """The rows of a struct array. A value is a str, a list of numbers, or None for other kinds."""
    data = read_whole(str(path))
    try:
        if data[_HEADER_BYTES - 4 : _HEADER_BYTES] != b"\0\1IM":
            raise ValueError("it is not a little-endian MATLAB file of level 5")
        for kind, content in _elements(data[_HEADER_BYTES:]):
            if kind == _COMPRESSED:
                ((kind, content),) = _elements(
                    zlib.decompressobj().decompress(content, _MOST_BYTES)
                )
            if kind == _MATRIX:
                flags, shape, name, *rest = _elements(content)
                if name[1] == variable.encode() and flags[1][0] == _STRUCT_CLASS:
                    return _rows(math.prod(_numbers(shape)), *rest)
        raise ValueError(f"it has no table called {variable}")
    except (ValueError, LookupError, TypeError, struct.error, zlib.error) as error:
        raise RecordError(f"{path} cannot be read: {error}. Unpack it again.") from None


def _elements(data: bytes) -> Iterator[Element]:
    at = 0
    while at < len(data):
        kind, size = struct.unpack_from("<II", data, at)
        if kind >> 16:  # Up to four bytes lie in the tag itself.
            yield kind & 0xFFFF, data[at + 4 : at + 4 + (kind >> 16)]
            at += 8
            continue
        if at + 8 + size > len(data):
            raise ValueError("it is truncated")
        yield kind, data[at + 8 : at + 8 + size]
        at += 8 + size + (0 if kind == _COMPRESSED else -size % 8)


def _rows(count: int, width: Element, names: Element, *cells: Element) -> list[dict[str, Any]]:
    (step,), text = _numbers(width), names[1].decode("latin-1")
    fields = [text[at : at + step].partition("\0")[0] for at in range(0, len(text), step)]
    if len(cells) != count * len(fields):
        raise ValueError("its table is incomplete")
    values = [_value(content) for _, content in cells]
    rows = (values[at : at + len(fields)] for at in range(0, len(values), len(fields)))
    return [dict(zip(fields, row, strict=True)) for row in rows]


def _value(matrix: bytes) -> Any:
    if not matrix:
        return []
    flags, _, _, *content = _elements(matrix)
    if flags[1][0] == _TEXT_CLASS:
        return content[0][1].decode(_ENCODINGS[content[0][0]])
    return _numbers(content[0]) if flags[1][0] in _NUMBER_CLASSES else None


def _numbers(element: Element) -> list[Any]:
    numbers: list[Any] = np.frombuffer(element[1], "<" + _NUMBERS[element[0]]).tolist()
    return numbers
