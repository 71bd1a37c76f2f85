"""A zip or tar of class folders, which gives the records that its unpacked folder would."""

from __future__ import annotations

import stat
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from loader._files import Found, Tally, has_image_suffix, is_system_name
from recordio import RecordError
from recordio._writing import check_size

from ..files import STREAM_ERRORS, InputFile, decompressor_of, zip_content_start
from ..sorting import sorted_by_path
from ..tar_members import TAR_ERRORS, members_of
from .folders import ImageSource, Row

# A member's path, and None for a folder, why it is bad, or where it lies. That is its start and
# size, and in a zip also its stored size, its method and its CRC.
Member = tuple[str, list[int] | str | None]

_LINK = "it is a link or a special file (make the archive with the files themselves)"
_ERRORS = (zipfile.BadZipFile, NotImplementedError, *TAR_ERRORS, *STREAM_ERRORS)


def _size_problem(size: int) -> str | None:
    try:
        check_size(size)
    except RecordError as error:
        return str(error)
    return None


def _zip_members(file: InputFile, encoding: str | None) -> Iterator[Member]:
    with file.open() as stream:
        for info in zipfile.ZipFile(stream).infolist():
            name = info.filename
            if not info.flag_bits & 0x800:  # Most programs write UTF-8 without saying so.
                name = name.encode("cp437").decode(encoding or "utf-8", "surrogateescape")
            problem = _LINK if stat.S_ISLNK(info.external_attr >> 16) else None
            if info.flag_bits & 1 or info.compress_type not in (0, zipfile.ZIP_DEFLATED):
                problem = "it is encrypted, or compressed other than by deflate (unzip it first)"
            problem = problem or _size_problem(max(info.file_size, info.compress_size))
            place = [info.header_offset, info.file_size, info.compress_size, info.compress_type]
            name = name.replace("\\", "/")
            yield name, None if name.endswith("/") else problem or [*place, info.CRC]


def _tar_members(file: InputFile) -> Iterator[Member]:
    with file.open() as stream:
        for info in members_of(stream, with_folders=True):
            # Passing over it would mean inflating it.
            if file.decompressor and (problem := _size_problem(info.size)):
                raise RecordError(f"{file.name}, {info.name}: {problem}. Or unpack the archive.")
            problem = _LINK if not info.isreg() or info.issparse() else _size_problem(info.size)
            yield info.name, None if info.isdir() else problem or [info.offset_data, info.size]


def _shared_start(first: list[str], second: list[str]) -> list[str]:
    while first != second[: len(first)]:
        first = first[:-1]
    return first


class ArchiveWalk:
    """As a Walk of the folder `inner`, or else of the deepest one that holds all the images."""

    def __init__(self, file: InputFile, inner: str, encoding: str | None) -> None:
        self._file, self._encoding, self.inner = file, encoding, inner
        self.not_images, self.system, self.empty_folders = Tally(), Tally(), list[str]()
        self._top = inner.split("/") if inner else None

    def _members(self) -> Iterator[Member]:
        file, is_zip = self._file, self._file.start().startswith(b"PK")
        file.decompressor = decompressor_of(file.start())
        try:
            for name, place in _zip_members(file, self._encoding) if is_zip else _tar_members(file):
                parts = [part for part in name.split("/") if part not in ("", ".")]
                if any(map(is_system_name, parts)):
                    self.system.add(name)
                    continue
                if not self.inner and place is not None and has_image_suffix(name):
                    above = parts[:-1] if self._top is None else self._top
                    self._top = _shared_start(above, parts[:-1])
                yield "/".join(parts), place
        except _ERRORS as error:
            raise RecordError(
                f"{file.name} cannot be read as a {'zip' if is_zip else 'tar'} file: {error}. "
                "Fetch it anew, or unpack it."
            ) from None

    def __iter__(self) -> Iterator[Found]:
        last = None
        for path, place in sorted_by_path(self._members()):
            self.inner = top = "/".join(self._top or ())
            if not (name := path.removeprefix(f"{top}/")) or (top and name == path):
                if place is not None:
                    self.not_images.add(path)
                continue
            if self.empty_folders and name.startswith(f"{self.empty_folders[-1]}/"):
                self.empty_folders.pop()
            if place is None:
                if "/" not in name and name != last:
                    self.empty_folders.append(name)
            elif not has_image_suffix(name):
                self.not_images.add(name)
            elif name == last or isinstance(place, str):
                yield Found(name, None, place if name != last else "it is in the archive twice")
            else:
                yield Found(name, place)
            last = name


@dataclass
class ArchivedImages(ImageSource):
    """A row has where its image lies in place of a table's cells."""

    file: InputFile = field(kw_only=True)
    names_are_paths = False

    def add_found(self, path: str, folder: str | None, status: Any) -> None:
        self.add((path, folder, status), self.file.stamp)

    def load(self, row: Row) -> dict[str, object]:
        place: Any = row[2]
        data = self.file.read(*place) if len(place) == 2 else self._unzipped(*place)
        return self.record((row[0], row[1], []), data)

    def _unzipped(self, start: int, size: int, stored: int, method: int, checksum: int) -> bytes:
        """zipfile would make each worker hold the whole directory, at 500 bytes a member."""
        data = self.file.read(zip_content_start(self.file, start), stored)
        try:
            data = zlib.decompressobj(-15).decompress(data, size + 1) if method else data
        except zlib.error:
            data = b""
        if (len(data), zlib.crc32(data)) != (size, checksum):
            raise RecordError("its data does not match its CRC, so it is damaged")
        return data
