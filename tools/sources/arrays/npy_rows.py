"""The rows of the arrays in .npy and .npz files."""

from __future__ import annotations

import contextlib
import math
import zipfile
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from recordio import RecordError, StorageError
from recordio._common import Array

from ..files import STREAM_ERRORS, InputFile, Scratch, blocks_of, zip_content_start
from ..npy import NpyHeader, read_npy_header

_TRANSPOSE_BYTES = 16 << 20
_ZIP_ERRORS = (zipfile.BadZipFile, NotImplementedError, RuntimeError, ValueError, *STREAM_ERRORS)


@dataclass(eq=False)
class NpyArray:
    """numpy.load holds a whole array, or maps only a local .npy file, so this reads by range."""

    name: str
    origin: str  # For messages.
    header: NpyHeader
    file: InputFile
    member: zipfile.ZipInfo | None = None

    def __post_init__(self) -> None:
        self.start = self.header.size  # Of the values in `file`.
        self.shape, self.dtype = self.header.shape, self.header.dtype
        self.row_bytes = math.prod(self.header.shape[1:]) * self.header.dtype.itemsize

    def prepare(self, scratch: Scratch, for_shuffle: bool) -> None:
        if self.member is not None:
            with naming(self.origin):
                self._unzip(self.member, scratch)
        if self.header.is_fortran and self.row_bytes > self.dtype.itemsize:
            self.file, self.start = InputFile(scratch.save(self._gathered_rows())), 0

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

    def _unzip(self, member: zipfile.ZipInfo, scratch: Scratch) -> None:
        """Point at plain bytes. Reading to the end is what checks their CRC."""
        with self.file.open() as stream, zipfile.ZipFile(stream).open(member) as content:
            if member.compress_type != zipfile.ZIP_STORED:
                self.file = InputFile(scratch.save(blocks_of(content)))
                return
            deque(blocks_of(content), maxlen=0)
        self.start += zip_content_start(self.file, member.header_offset)

    def _gathered_rows(self) -> Iterator[bytes]:
        """Of a Fortran-order array, where each row's values are spread over the file."""
        rows, item = self.header.shape[0], self.header.dtype.itemsize
        values, step = self.row_bytes // item, max(1, _TRANSPOSE_BYTES // self.row_bytes)
        for first in range(0, rows, step):
            count, block = min(step, rows - first), bytearray()
            for value in range(values):
                block += self.file.read(self.start + (value * rows + first) * item, count * item)
            yield np.frombuffer(block, f"V{item}").reshape(values, count).T.tobytes()


@contextlib.contextmanager
def naming(origin: str) -> Iterator[None]:
    try:
        yield
    except StorageError:
        raise
    except RecordError as error:
        raise RecordError(f"{origin}: {error}.") from None
    except _ZIP_ERRORS as error:
        raise RecordError(f"{origin} cannot be read: {error}. Save it again.") from None


def arrays_in(file: InputFile, stem: str) -> list[NpyArray]:
    with file.open() as stream:
        with naming(file.name):
            if not file.start().startswith(b"PK"):
                return [NpyArray(stem, file.name, read_npy_header(stream, file.stamp[0]), file)]
            archive, arrays = zipfile.ZipFile(stream), []
        for member in archive.infolist():
            if member.filename.endswith("/"):  # ZipInfo.is_dir fails on an empty name.
                continue
            key = member.filename.removesuffix(".npy")
            origin = f"{file.name}, array {key!r}"
            with naming(origin), archive.open(member) as content:
                header = read_npy_header(content, member.file_size)
            arrays.append(NpyArray(key, origin, header, file, member))
        return arrays
