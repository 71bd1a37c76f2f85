"""Arrays as records: one field an array, one record a row."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Protocol
from urllib.parse import unquote

import numpy as np

from recordio import RecordError
from recordio._common import Array, Value
from recordio._format import checked_text
from recordio._storage import scheme_of
from recordio._writing import check_size

from ..files import InputFile, Scratch, split_inner
from ..listing import source_id
from .hdf5 import datasets_in, is_hdf5
from .npy_rows import arrays_in, naming

_QUOTED_SCHEMES = ("http", "https", "file")


class StoredArray(Protocol):
    name: str
    origin: str  # For messages.
    file: InputFile
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    row_bytes: int

    def prepare(self, scratch: Scratch, for_shuffle: bool) -> None:
        """Make a temporary copy, if its rows cannot be read well where they lie."""

    def rows(self, indices: Sequence[int]) -> Array: ...


class _Field(NamedTuple):
    name: str
    array: StoredArray
    member: str | None  # Of a structure.


class ArraySource:
    """`arguments` are .npy, .npz and HDF5 files, each perhaps after NAME=."""

    def __init__(self, arguments: Sequence[str], scratch: Scratch, for_shuffle: bool) -> None:
        self._fields = [field for argument in arguments for field in _fields_in(argument, scratch)]
        self._arrays = list(dict.fromkeys(field.array for field in self._fields))
        _check(self._fields, self._arrays)
        self.source_id = source_id(
            [(it.name, it.array.origin, it.array.file.stamp) for it in self._fields]
        )
        for array in self._arrays:
            array.prepare(scratch, for_shuffle)

    def __len__(self) -> int:
        return self._arrays[0].shape[0]

    def _columns(self, indices: Sequence[int]) -> dict[str, Array]:
        rows = {array: array.rows(indices) for array in self._arrays}
        return {name: rows[it][member] if member else rows[it] for name, it, member in self._fields}

    def __getitem__(self, index: int) -> dict[str, object]:
        columns, record = self._columns([index]), {}
        for name, array, _ in self._fields:
            try:
                record[name] = _plain(checked_text(columns[name])[0], columns[name].dtype.hasobject)
            except ValueError as error:
                raise RecordError(f"{array.origin} is damaged in row {index}: {error}") from None
        return record

    def as_columns(self, indices: Sequence[int]) -> dict[str, Array] | None:
        """Not where there is text, which is checked row by row."""
        dtypes = (it.dtype[member].base if member else it.dtype for _, it, member in self._fields)
        return None if any(dtype.kind in "OSUV" for dtype in dtypes) else self._columns(indices)


def _plain(value: Value, is_of_hdf5: bool) -> Value:
    """h5py gives text of varying length as bytes, in arrays of objects."""
    if is_of_hdf5 and isinstance(value, np.ndarray) and value.dtype == object:
        return [_plain(item, True) for item in value]
    return value.decode() if is_of_hdf5 and isinstance(value, bytes) else value


def _fields_in(argument: str, scratch: Scratch) -> Iterator[_Field]:
    """NAME= makes one field. Without it, each member of a structure is a field."""
    name, equals, path = argument.partition("=")
    if not equals or scheme_of(argument) or os.path.exists(split_inner(argument)[0]):
        name, path = "", argument
    path, inner = split_inner(os.path.expanduser(path))
    file = scratch.input(path)
    arrays: Sequence[StoredArray]
    if is_hdf5(file.start()):
        arrays = datasets_in(file, inner)
    else:
        stem = os.path.splitext(os.path.basename(file.name))[0]
        arrays = arrays_in(file, unquote(stem) if scheme_of(path) in _QUOTED_SCHEMES else stem)
        arrays = [array for array in arrays if inner in ("", array.name)]
    if not arrays or (name and len(arrays) > 1):
        raise RecordError(
            f"{os.path.join(file.name, inner).rstrip('/')} holds {len(arrays)} arrays. Give a file "
            "that has some, without NAME=, and its own names are used."
        )
    for array in arrays:
        if not (name or array.name):
            raise RecordError(f"{file.name} holds an array without a name. Save it with one.")
        members = () if name else array.dtype.names or ()
        yield from (_Field(member, array, member) for member in members)
        if not members:
            yield _Field(name or array.name, array, None)


def _check(fields: list[_Field], arrays: list[StoredArray]) -> None:
    first, origins = arrays[0], dict[str, str]()
    for array in arrays:
        if not array.shape or not array.shape[0]:
            raise RecordError(
                f"{array.origin} has shape {array.shape}, so it holds no records. The first axis "
                "must count them."
            )
        if array.shape[0] != first.shape[0]:
            raise RecordError(
                f"the lengths differ: {first.origin} has {first.shape[0]:,} rows and "
                f"{array.origin} has {array.shape[0]:,}. Each array is one field of the same "
                "records. To choose within a file, go on after its name, as in data.h5/train."
            )
    for name, array, _ in fields:
        if name in origins:
            raise RecordError(
                f"{origins[name]} and {array.origin} would both be the field {name!r}. "
                "Name them with NAME=file.npy; to add more rows, pack again with --append."
            )
        origins[name] = array.origin
    with naming(f"a row of {', '.join(array.origin for array in arrays)}"):
        check_size(sum(array.row_bytes for array in arrays))
