"""Reading input files, plain or compressed, whole or by range."""

from __future__ import annotations

import bz2
import gzip
import lzma
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any, BinaryIO, cast

from recordio import RecordError, StorageError
from recordio._writing import regular_file

# What reading a damaged compressed stream raises.
STREAM_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)
COPY_BYTES = 1 << 20

_OPEN_FILES = 32
_DECOMPRESSORS: dict[bytes, Any] = {
    rb"\x1f\x8b\x08": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}

Stamp = tuple[int, int]


def stamp_of(status: os.stat_result) -> Stamp:
    """Changes when the file's content does."""
    return status.st_size, status.st_mtime_ns


def check_distinct(paths: Iterable[str]) -> None:
    seen: set[str] = set()
    for path in paths:
        if (real := os.path.realpath(path)) in seen:
            raise RecordError(f"{path} is given twice, which would repeat its samples")
        seen.add(real)


def decompressor_of(path: str) -> Any:
    """The function that opens a compressed file, told from the content, or None."""
    with open(path, "rb") as file:
        start = file.read(10)
    return next(
        (opener for magic, opener in _DECOMPRESSORS.items() if re.match(magic, start)), None
    )


class InputFile:
    """A file that may be compressed. Positions in it count the bytes after decompression."""

    def __init__(self, path: str, decompressor: Any = None) -> None:
        self.name = path
        self.stamp = stamp_of(regular_file(path))
        self.path = os.path.abspath(path)
        self.decompressor = decompressor

    def open(self) -> BinaryIO:
        return cast(BinaryIO, (self.decompressor or open)(self.path, "rb"))

    def make_seekable(self, scratch: Scratch) -> None:
        """Trade disk space for random access, which a compressed stream lacks."""
        if self.decompressor is None:
            return
        with self.open() as stream, scratch.new_file() as copy:
            # Small steps, so that all that precedes any damage is kept. The scan reported that.
            while block := _read_until_damage(stream):
                copy.write(block)
        self.path, self.decompressor = copy.name, None


def _read_until_damage(stream: Any) -> bytes:
    try:
        return cast(bytes, stream.read1(1 << 13))
    except STREAM_ERRORS:
        return b""


class Scratch:
    """Temporary files that workers can open by name. They go when the `with` block ends."""

    def __init__(self) -> None:
        self._folder: str | None = None

    @contextmanager
    def new_file(self) -> Iterator[IO[bytes]]:
        try:
            self._folder = self._folder or tempfile.mkdtemp(prefix="recordio-")
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                yield file
        except OSError as error:
            if error.errno is None:  # From a decompressor, about the input.
                raise
            raise StorageError(
                f"cannot write a temporary copy of the input in {tempfile.gettempdir()}: "
                f"{error.strerror}. Set TMPDIR to a folder with more room."
            ) from None

    def __enter__(self) -> Scratch:
        return self

    def __exit__(self, *exception: object) -> None:
        if self._folder is not None:
            shutil.rmtree(self._folder, ignore_errors=True)


class RangeReader:
    """Keeps the latest files open, so that reading on through a compressed one is cheap."""

    def __init__(self) -> None:
        self._streams: dict[str, BinaryIO] = {}
        self._owner = os.getpid()

    def read(self, file: InputFile, start: int, size: int) -> bytes:
        """Bytes that an earlier look found there, so failure is no fault of one sample."""
        try:
            stream = self._stream(file)
            stream.seek(start)
            data = stream.read(size)
        except STREAM_ERRORS as error:
            raise StorageError(f"cannot read {file.name}: {error}. Check its disk.") from None
        if len(data) < size:
            raise StorageError(f"{file.name} shrank during the pack. Pack it again.")
        return data

    def _stream(self, file: InputFile) -> BinaryIO:
        if self._owner != os.getpid():  # A forked copy would share its position with the parent.
            self._streams, self._owner = {}, os.getpid()
        if file.path not in self._streams:
            if len(self._streams) == _OPEN_FILES:
                self._streams.pop(next(iter(self._streams))).close()
            self._streams[file.path] = file.open()
        return self._streams[file.path]

    def close(self) -> None:
        while self._streams:
            self._streams.popitem()[1].close()

    def __reduce__(self) -> tuple[Any, ...]:
        return RangeReader, ()
