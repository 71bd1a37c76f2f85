"""NumPy arrays as records: one field an array, one record a row."""

from __future__ import annotations

import contextlib
import math
import os
import shutil
import struct
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

import numpy as np

from recordio import RecordError, StorageError
from recordio._format import checked_text
from recordio._storage import scheme_of, shown
from recordio._writing import check_size

from .files import COPY_BYTES, STREAM_ERRORS, InputFile, RangeReader, Scratch
from .listing import source_id
from .npy import NpyHeader, read_npy_header

_TRANSPOSE_BYTES = 16 << 20
_ZIP_ERRORS = (zipfile.BadZipFile, NotImplementedError, RuntimeError, ValueError, *STREAM_ERRORS)


@dataclass
class _Array:
    name: str
    origin: str  # For messages.
    header: NpyHeader
    file: InputFile
    member: zipfile.ZipInfo | None = None
    start: int = 0  # Of the .npy data in `file`.

    @property
    def row_bytes(self) -> int:
        return math.prod(self.header.shape[1:]) * self.header.dtype.itemsize


class ArraySource:
    """`arguments` are .npy files, .npz files and NAME=file.npy. Rows are read by range."""

    def __init__(self, arguments: Sequence[str], scratch: Scratch) -> None:
        self._arrays = [array for argument in arguments for array in _arrays_in(argument, scratch)]
        _check(self._arrays)
        self.source_id = source_id([(array.name, array.file.stamp) for array in self._arrays])
        self._reader = RangeReader()
        for array in self._arrays:
            if array.member is not None:
                with _naming(array.origin):
                    _unzip(array, array.member, scratch)
            array.start += array.header.size
            if array.header.is_fortran and array.row_bytes > array.header.dtype.itemsize:
                _gather_rows(array, scratch)

    def __len__(self) -> int:
        return self._arrays[0].header.shape[0]

    def __getitem__(self, index: int) -> dict[str, Any]:
        record = {}
        for array in self._arrays:
            shape, is_fortran, dtype, _ = array.header
            size = array.row_bytes
            data = self._reader.read(array.file, array.start + index * size, size)
            row = np.frombuffer(data, dtype).reshape(shape[1:], order="F" if is_fortran else "C")
            try:
                record[array.name] = checked_text(row)[()]
            except ValueError as error:
                raise RecordError(f"{array.origin} is damaged in row {index}: {error}") from None
        return record

    def close(self) -> None:
        self._reader.close()


@contextlib.contextmanager
def _naming(origin: str) -> Iterator[None]:
    try:
        yield
    except StorageError:
        raise
    except RecordError as error:
        raise RecordError(f"{origin}: {error}.") from None
    except _ZIP_ERRORS as error:
        raise RecordError(f"{origin} cannot be read: {error}. Save it again.") from None


def _arrays_in(argument: str, scratch: Scratch) -> list[_Array]:
    name, equals, path = argument.partition("=")
    if not equals or scheme_of(argument) or os.path.exists(argument):
        name, path = "", argument
    file = scratch.input(os.path.expanduser(path))
    path = shown(path)
    with file.open() as stream:
        if stream.read(2) != b"PK":
            stream.seek(0)
            with _naming(path):
                header = read_npy_header(stream, file.stamp[0])
            return [_Array(name or _stem(path), path, header, file)]
    with file.open() as stream:
        with _naming(path):
            archive = zipfile.ZipFile(stream)
        # ZipInfo.is_dir fails on an empty name.
        members = [member for member in archive.infolist() if not member.filename.endswith("/")]
        if not members or (name and len(members) > 1):
            raise RecordError(
                f"{path} holds {len(members)} arrays. Give a .npz that has some, without NAME=, "
                "and its own names are used."
            )
        arrays = []
        for member in members:
            key = member.filename.removesuffix(".npy")
            if not (name or key):
                raise RecordError(f"{path} holds an array without a name. Save it again with one.")
            origin = f"{path}, array {key!r}"
            with _naming(origin), archive.open(member) as content:
                header = read_npy_header(content, member.file_size)
            arrays.append(_Array(name or key, origin, header, file, member))
        return arrays


def _stem(location: str) -> str:
    stem = os.path.splitext(os.path.basename(location))[0]
    return unquote(stem) if scheme_of(location) in ("http", "https", "file") else stem


def _check(arrays: list[_Array]) -> None:
    first, origins = arrays[0], dict[str, str]()
    for array in arrays:
        shape = array.header.shape
        if not shape or not shape[0]:
            raise RecordError(
                f"{array.origin} has shape {shape}, so it holds no records. The first axis must "
                "count them."
            )
        if shape[0] != first.header.shape[0]:
            raise RecordError(
                f"the lengths differ: {first.origin} has {first.header.shape[0]:,} rows and "
                f"{array.origin} has {shape[0]:,}. Each array is one field of the same records."
            )
        if array.name in origins:
            raise RecordError(
                f"{origins[array.name]} and {array.origin} would both be the field {array.name!r}. "
                "Name them with NAME=file.npy; to add more rows, pack again with --append."
            )
        origins[array.name] = array.origin
    with _naming(f"a row of {', '.join(origins.values())}"):
        check_size(sum(array.row_bytes for array in arrays))


def _unzip(array: _Array, member: zipfile.ZipInfo, scratch: Scratch) -> None:
    """Point `array` at plain bytes. Reading to the end is what checks their CRC."""
    with array.file.open() as stream, zipfile.ZipFile(stream).open(member) as content:
        if member.compress_type != zipfile.ZIP_STORED:
            with scratch.new_file() as copy:
                shutil.copyfileobj(content, copy, COPY_BYTES)
            array.file = InputFile(copy.name)
            return
        while content.read(COPY_BYTES):
            pass
    with array.file.open() as stream:
        stream.seek(member.header_offset)
        name_and_extra = struct.unpack("<26xHH", stream.read(30))
        array.start = stream.tell() + sum(name_and_extra)


def _gather_rows(array: _Array, scratch: Scratch) -> None:
    """Copy a Fortran-order array so that each row's values, spread over the file, lie together."""
    rows, item = array.header.shape[0], array.header.dtype.itemsize
    values = array.row_bytes // item
    step = max(1, _TRANSPOSE_BYTES // array.row_bytes)
    with contextlib.closing(RangeReader()) as reader, scratch.new_file() as copy:
        for first in range(0, rows, step):
            count = min(step, rows - first)
            block = bytearray()
            for value in range(values):
                start = array.start + (value * rows + first) * item
                block += reader.read(array.file, start, count * item)
            copy.write(np.frombuffer(block, f"V{item}").reshape(values, count).T.tobytes())
    array.file, array.start = InputFile(copy.name), 0
