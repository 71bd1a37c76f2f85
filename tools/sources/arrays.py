"""NumPy arrays as records: one field an array, one record a row."""

from __future__ import annotations

import contextlib
import math
import os
import struct
import zipfile
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

import numpy as np

from recordio import RecordError, StorageError
from recordio._common import Array
from recordio._format import checked_text
from recordio._storage import scheme_of
from recordio._writing import check_size

from .files import STREAM_ERRORS, InputFile, Scratch, blocks_of
from .listing import source_id
from .npy import NpyHeader, read_npy_header

_TRANSPOSE_BYTES = 16 << 20
_QUOTED_SCHEMES = ("http", "https", "file")
_ZIP_ERRORS = (zipfile.BadZipFile, NotImplementedError, RuntimeError, ValueError, *STREAM_ERRORS)


@dataclass
class _Array:
    name: str
    origin: str  # For messages.
    header: NpyHeader
    file: InputFile
    member: zipfile.ZipInfo | None = None

    def __post_init__(self) -> None:
        self.start = self.header.size  # Of the values in `file`.
        self.row_bytes = math.prod(self.header.shape[1:]) * self.header.dtype.itemsize

    def row(self, index: int) -> object:
        data = self.file.read(self.start + index * self.row_bytes, self.row_bytes)
        try:
            return checked_text(self.header.values(data, self.header.shape[1:]))[()]
        except ValueError as error:
            raise RecordError(f"{self.origin} is damaged in row {index}: {error}") from None

    def rows(self, indices: Sequence[int]) -> Array:
        size = self.row_bytes
        if list(indices) == list(range(indices[0], indices[0] + len(indices))):
            data = self.file.read(self.start + indices[0] * size, len(indices) * size)
        else:
            data = b"".join([self.file.read(self.start + index * size, size) for index in indices])
        shape = self.header.shape[1:]
        if not self.header.is_fortran:
            return self.header.values(data, (len(indices), *shape))
        return np.moveaxis(self.header.values(data, (*shape, len(indices))), -1, 0)

    def unzip(self, member: zipfile.ZipInfo, scratch: Scratch) -> None:
        """Point at plain bytes. Reading to the end is what checks their CRC."""
        with self.file.open() as stream, zipfile.ZipFile(stream).open(member) as content:
            if member.compress_type != zipfile.ZIP_STORED:
                self.file = InputFile(scratch.save(blocks_of(content)))
                return
            deque(blocks_of(content), maxlen=0)
            stream.seek(member.header_offset)
            name_and_extra = struct.unpack("<26xHH", stream.read(30))
            self.start += stream.tell() + sum(name_and_extra)

    def gathered_rows(self) -> Iterator[bytes]:
        """Of a Fortran-order array, where each row's values are spread over the file."""
        rows, item = self.header.shape[0], self.header.dtype.itemsize
        values, step = self.row_bytes // item, max(1, _TRANSPOSE_BYTES // self.row_bytes)
        for first in range(0, rows, step):
            count, block = min(step, rows - first), bytearray()
            for value in range(values):
                block += self.file.read(self.start + (value * rows + first) * item, count * item)
            yield np.frombuffer(block, f"V{item}").reshape(values, count).T.tobytes()


class ArraySource:
    """`arguments` are .npy files, .npz files and NAME=file.npy.

    Rows are read by range, since numpy.load holds a whole array, or maps only a local .npy file.
    """

    def __init__(self, arguments: Sequence[str], scratch: Scratch) -> None:
        self._arrays = [array for argument in arguments for array in _arrays_in(argument, scratch)]
        _check(self._arrays)
        self.source_id = source_id([(array.name, array.file.stamp) for array in self._arrays])
        for array in self._arrays:
            if array.member is not None:
                with _naming(array.origin):
                    array.unzip(array.member, scratch)
            if array.header.is_fortran and array.row_bytes > array.header.dtype.itemsize:
                array.file, array.start = InputFile(scratch.save(array.gathered_rows())), 0

    def __len__(self) -> int:
        return self._arrays[0].header.shape[0]

    def __getitem__(self, index: int) -> dict[str, object]:
        return {array.name: array.row(index) for array in self._arrays}

    def as_columns(self, indices: Sequence[int]) -> dict[str, Array] | None:
        """Not where there is text, which `row` checks."""
        if any(array.header.dtype.kind in "SUV" for array in self._arrays):
            return None
        return {array.name: array.rows(indices) for array in self._arrays}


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


def _arrays_in(argument: str, scratch: Scratch) -> Iterator[_Array]:
    name, equals, path = argument.partition("=")
    if not equals or scheme_of(argument) or os.path.exists(argument):
        name, path = "", argument
    file = scratch.input(os.path.expanduser(path))
    with file.open() as stream:
        with _naming(file.name):
            if not file.start().startswith(b"PK"):
                stem = os.path.splitext(os.path.basename(file.name))[0]
                name = name or (unquote(stem) if scheme_of(path) in _QUOTED_SCHEMES else stem)
                yield _Array(name, file.name, read_npy_header(stream, file.stamp[0]), file)
                return
            archive = zipfile.ZipFile(stream)
        # ZipInfo.is_dir fails on an empty name.
        members = [member for member in archive.infolist() if not member.filename.endswith("/")]
        if not members or (name and len(members) > 1):
            raise RecordError(
                f"{file.name} holds {len(members)} arrays. Give a .npz that has some, without "
                "NAME=, and its own names are used."
            )
        for member in members:
            key = member.filename.removesuffix(".npy")
            if not (name or key):
                raise RecordError(f"{file.name} holds an array without a name. Save it with one.")
            origin = f"{file.name}, array {key!r}"
            with _naming(origin), archive.open(member) as content:
                header = read_npy_header(content, member.file_size)
            yield _Array(name or key, origin, header, file, member)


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
