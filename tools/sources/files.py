"""Reading input files, local or at a URL, plain or compressed, whole or by range."""

from __future__ import annotations

import bz2
import contextlib
import functools
import gzip
import lzma
import os
import re
import shutil
import struct
import tempfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from io import BufferedReader
from pathlib import Path
from typing import TYPE_CHECKING, cast

from recordio import RecordError, StorageError
from recordio._storage import Options, RemoteFolder, open_folder, scheme_of, shown
from recordio._writing import regular_file

if TYPE_CHECKING:
    from _typeshed import SupportsRead

Stamp = tuple[int, int | str | None]
Opener = Callable[..., object]  # As gzip.open, it takes a path or a stream, and a mode.

# What reading a damaged compressed stream raises.
STREAM_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError)

_OPENERS: dict[bytes, Opener] = {
    rb"\x1f\x8b\x08": gzip.open,
    rb"BZh[1-9]1AY&SY": bz2.open,
    rb"\xfd7zXZ\0": lzma.open,
}
_MOST_OPEN_FILES = 32
# By process too, since a forked copy would share its position with the parent.
_open_files: dict[tuple[InputFile, int], BufferedReader] = {}


def stamp_of(status: os.stat_result) -> Stamp:
    """Changes when the file's content does."""
    return status.st_size, status.st_mtime_ns


def decompressor_of(start: bytes) -> Opener | None:
    return next((opener for magic, opener in _OPENERS.items() if re.match(magic, start)), None)


def split_inner(location: str) -> tuple[str, str]:
    """A path such as data.h5/train goes on inside a file. This gives the file, and the rest."""
    parents = () if scheme_of(location) else Path(location).parents
    file = next(filter(os.path.isfile, parents), None)
    return (str(file), Path(location).relative_to(file).as_posix()) if file else (location, "")


def blocks_of(stream: SupportsRead[bytes]) -> Iterator[bytes]:
    return iter(lambda: stream.read(1 << 20), b"")


class InputFile:
    """A file that may be compressed. Positions in it count the bytes after decompression."""

    def __init__(self, location: str, storage_options: Options = None) -> None:
        self.name = self.path = shown(location)
        self.decompressor: Opener | None = None
        place = open_folder(location, storage_options) if scheme_of(location) else None
        self.remote = place if isinstance(place, RemoteFolder) else None  # Its URL is the file's.
        if self.remote is None:
            path = place.locate() if place else location
            self.stamp, self.path = stamp_of(regular_file(path)), os.path.abspath(path)
        else:
            with self.remote.open("") as stream:
                self.stamp = self.remote.stamp_of(stream)

    def open(self) -> BufferedReader:
        if self.remote is None:
            return cast(BufferedReader, (self.decompressor or open)(self.path, "rb"))
        file = self.remote.open("")
        if self.remote.stamp_of(file) != self.stamp:
            raise StorageError(f"{self.name} was replaced during the pack. Pack it again.")
        return cast(BufferedReader, self.decompressor(file, "rb") if self.decompressor else file)

    def start(self) -> bytes:
        """Enough to tell its format by."""
        with self.open() as stream:
            return stream.read(64)

    def read(self, start: int, size: int) -> bytes:
        """Bytes that an earlier look found there, so failure is no fault of one sample.

        The latest files stay open, so that reading on through a compressed one is cheap.
        """
        key = self, os.getpid()
        try:
            if key not in _open_files:
                _close_files(but=_MOST_OPEN_FILES - 1)
                _open_files[key] = self.open()
            _open_files[key].seek(start)
            data = _open_files[key].read(size)
        except STREAM_ERRORS as error:
            raise StorageError(f"cannot read {self.name}: {error}. Check its disk.") from None
        if len(data) < size:
            raise StorageError(f"{self.name} shrank during the pack. Pack it again.")
        return data

    def make_seekable(self, scratch: Scratch) -> None:
        """Trade disk space for random access, which a compressed stream lacks."""
        if self.decompressor:
            self.path = scratch.save(self._blocks_until_damage())
            self.decompressor = self.remote = None

    def _blocks_until_damage(self) -> Iterator[bytes]:
        # Small steps, so that all that precedes any damage is kept. The scan reported that.
        with self.open() as stream, contextlib.suppress(*STREAM_ERRORS):
            yield from iter(lambda: stream.read1(1 << 13), b"")


def zip_content_start(file: InputFile, header: int) -> int:
    """A member's header is 30 bytes, and ends with the lengths of two more parts."""
    return header + 30 + sum(struct.unpack("<26xHH", file.read(header, 30)))


def _close_files(but: int = 0) -> None:
    while len(_open_files) > but:
        _open_files.pop(next(iter(_open_files))).close()


class Scratch(contextlib.ExitStack):
    """Temporary files that workers can open by name. They go when the `with` block ends."""

    def __init__(self, options: Options, downloads: bool = True, progress: bool = False) -> None:
        super().__init__()
        self._storage_options, self._downloads, self._progress = options, downloads, progress
        self.callback(_close_files)

    def input(self, location: str) -> InputFile:
        """Every input that is a single file is opened here, and so may be a URL.

        It is downloaded once, since the scan and each worker would fetch it again. Without
        `downloads`, it is read where it lies, as other machines must.
        """
        file = InputFile(location, self._storage_options)
        if file.remote is not None and self._downloads:
            from tqdm import tqdm

            bar = functools.partial(tqdm.wrapattr, leave=False, disable=not self._progress)
            with file.open() as stream, bar(stream, "read", file.stamp[0], desc=file.name) as seen:
                file.path, file.remote = self.save(blocks_of(seen)), None
        return file

    def inputs(self, locations: Sequence[str]) -> list[InputFile]:
        seen = set()
        for location in locations:
            real = location if scheme_of(location) else os.path.realpath(location)
            if real in seen:
                raise RecordError(f"{shown(location)} is given twice, so its samples would repeat")
            seen.add(real)
        return list(map(self.input, locations))

    def save(self, blocks: Iterable[bytes]) -> str:
        """The path of a new file that holds the blocks."""
        try:
            with tempfile.NamedTemporaryFile(dir=self._folder, delete=False) as file:
                file.writelines(blocks)
        except OSError as error:
            if error.errno is None:  # From a decompressor, about the input.
                raise
            raise StorageError(
                f"cannot write a temporary copy of the input in {tempfile.gettempdir()}: "
                f"{error.strerror}. Set TMPDIR to a folder with more room."
            ) from None
        return file.name

    @functools.cached_property
    def _folder(self) -> str:
        folder = tempfile.mkdtemp(prefix="recordio-")
        self.callback(shutil.rmtree, folder, ignore_errors=True)
        self.callback(_close_files)  # First, since Windows removes no open file.
        return folder
