"""Reading input files, local or at a URL, plain or compressed, whole or by range."""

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
from recordio._storage import Options, RemoteFolder, open_folder, scheme_of, shown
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

Stamp = tuple[int, int | str | None]


def stamp_of(status: os.stat_result) -> Stamp:
    """Changes when the file's content does."""
    return status.st_size, status.st_mtime_ns


def decompressor_of(start: bytes) -> Any:
    """The function that opens a compressed file which starts with these bytes, or None."""
    return next(
        (opener for magic, opener in _DECOMPRESSORS.items() if re.match(magic, start)), None
    )


class InputFile:
    """A file that may be compressed. Positions in it count the bytes after decompression."""

    def __init__(self, location: str, storage_options: Options = None) -> None:
        self.name = self.path = shown(location)
        self.decompressor: Any = None
        self.remote: RemoteFolder | None = None  # Whose own URL is the file's.
        if scheme_of(location):
            place = open_folder(location, storage_options)
            self.remote = place if isinstance(place, RemoteFolder) else None
            location = place.locate()
        if self.remote is None:
            self.stamp = stamp_of(regular_file(location))
            self.path = os.path.abspath(location)
        else:
            with self.remote.open("") as stream:
                self.stamp = self.remote.stamp_of(stream)

    def open(self) -> BinaryIO:
        if self.remote is None:
            return cast(BinaryIO, (self.decompressor or open)(self.path, "rb"))
        stream = self.remote.open("")
        if self.remote.stamp_of(stream) != self.stamp:
            raise StorageError(f"{self.name} was replaced during the pack. Pack it again.")
        return cast(BinaryIO, self.decompressor(stream, "rb") if self.decompressor else stream)

    def start(self) -> bytes:
        """Enough to tell its format by."""
        with self.open() as stream:
            return stream.read(16)

    def make_seekable(self, scratch: Scratch) -> None:
        """Trade disk space for random access, which a compressed stream lacks."""
        if self.decompressor is None:
            return
        with self.open() as stream, scratch.new_file() as copy:
            # Small steps, so that all that precedes any damage is kept. The scan reported that.
            while block := _read_until_damage(stream):
                copy.write(block)
        self.path, self.decompressor, self.remote = copy.name, None, None


def _read_until_damage(stream: Any) -> bytes:
    try:
        return cast(bytes, stream.read1(1 << 13))
    except STREAM_ERRORS:
        return b""


class Scratch:
    """Temporary files that workers can open by name. They go when the `with` block ends."""

    def __init__(
        self, storage_options: Options = None, downloads: bool = True, progress: bool = False
    ) -> None:
        self._storage_options = storage_options
        self._downloads, self._progress = downloads, progress
        self._folder: str | None = None

    def input(self, location: str) -> InputFile:
        """Every input that is a single file is opened here, and so may be a URL.

        It is downloaded once, since the scan and each worker would fetch it again. Without
        `downloads`, it is read where it lies, as other machines must.
        """
        file = InputFile(location, self._storage_options)
        if file.remote is not None and self._downloads:
            from tqdm import tqdm

            is_quiet = None if self._progress else True  # None asks whether there is a terminal.
            bar = tqdm(
                desc=file.name,
                total=file.stamp[0],
                unit="B",
                unit_scale=True,
                leave=False,
                disable=is_quiet,
            )
            with bar, file.open() as stream, self.new_file() as copy:
                while block := stream.read(COPY_BYTES):
                    bar.update(copy.write(block))
            file.path, file.remote = copy.name, None
        return file

    def inputs(self, locations: Iterable[str]) -> list[InputFile]:
        distinct: dict[str, str] = {}
        for location in locations:
            if (
                real := location if scheme_of(location) else os.path.realpath(location)
            ) in distinct:
                raise RecordError(
                    f"{shown(location)} is given twice, which would repeat its samples"
                )
            distinct[real] = location
        return list(map(self.input, distinct.values()))

    @contextmanager
    def path_of(self, location: str) -> Iterator[str]:
        """For code that reads only paths. Its errors name the URL, and not the download."""
        file = self.input(location) if scheme_of(location) else None
        try:
            yield file.path if file else location
        except RecordError as error:
            if file is None:
                raise
            raise RecordError(str(error).replace(file.path, file.name)) from None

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
        self._streams: dict[InputFile, BinaryIO] = {}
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
        if file not in self._streams:
            if len(self._streams) == _OPEN_FILES:
                self._streams.pop(next(iter(self._streams))).close()
            self._streams[file] = file.open()
        return self._streams[file]

    def close(self) -> None:
        while self._streams:
            self._streams.popitem()[1].close()

    def __reduce__(self) -> tuple[Any, ...]:
        return RangeReader, ()
