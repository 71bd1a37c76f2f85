"""WebDataset shards as records: tar files in which a sample's members share a name."""

from __future__ import annotations

import gzip
import io
import json
import re
import tarfile
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from loader._files import Tally, has_image_suffix, is_system_name
from recordio import RecordError, limits
from recordio._writing import PackedList, check_size

from .archives import MAX_FIELDS, ArchiveSource
from .files import COPY_BYTES, STREAM_ERRORS, InputFile
from .image_notes import converted_note
from .npy import read_npy_header
from .passed_over import passed_over
from .recode import Recoder
from .tar_members import TAR_ERRORS, members_of

KEY_FIELD = "__key__"

_WHOLE_NUMBERS = ("cls", "cls2", "class", "count", "index", "inx", "id")
_TEXT = ("txt", "text", "transcript", "json", "jsn")
_CONVERTED = ("avif", "heic", "heif", "hif")
_NUMBER = re.compile(rb"\s*[+-]?[0-9]{1,30}\s*")
_NUMBER_BYTES = 64


def _kind(extension: str) -> str:
    return extension.removesuffix(".gz").rpartition(".")[2]


def _slot(extension: str) -> str:
    """The same for "left.jpg" and "left.png", which may be one field in two formats."""
    name = extension.removesuffix(".gz")
    return name.removesuffix(_kind(name)) + "image" if has_image_suffix(f".{name}") else name


class WebDatasetSource(ArchiveSource):
    """A row is a file's number, a key, and each member's extension, start and size.

    The size of a member that is not a plain file is None.
    """

    def __init__(
        self, files: Sequence[InputFile], keep_bytes: Collection[str], keep_going: bool
    ) -> None:
        super().__init__(files, keep_bytes, keep_going)
        self._passed_over = Tally()
        self._not_numbers: Counter[str] = Counter()  # By extension.
        self._field_names: dict[str, str] = {}  # By extension.
        self._fields: dict[str, str] = {}  # The kind of each that a record has.

    def scan_file(self, number: int) -> None:
        file, rows = self.files[number], PackedList()
        problem = None
        try:
            self._scan_members(number, rows)
        except (*TAR_ERRORS, *STREAM_ERRORS) as error:
            # Only the checksum at a compressed stream's end vouches for the members in it.
            if file.decompressor and not isinstance(error, EOFError):
                rows = PackedList()
            what = f"all after its first {len(rows):,} samples" if len(rows) else "all of it"
            problem = f"{file.name}, {what}", f"it cannot be read as a tar file: {error}"
        for row in rows:
            self.listing.add(json.loads(row))
        if problem:
            self.listing.refuse(*problem)

    def _scan_members(self, number: int, rows: PackedList) -> None:
        row: list[Any] = []
        with self.files[number].open() as stream:
            for member in members_of(stream):
                key, extension = self._split_name(member)
                if not extension:
                    continue
                if not row or key != row[1]:
                    if row:
                        rows.append(json.dumps(row).encode())
                    row = [number, key]
                size = member.size if member.isreg() and not member.issparse() else None
                row.append([extension, member.offset_data, size])
                if len(row) > MAX_FIELDS:
                    raise ValueError(f"the sample {key!r} has over {MAX_FIELDS:,} members")
                if size and _kind(extension) in _WHOLE_NUMBERS and not extension.endswith(".gz"):
                    stream.seek(member.offset_data)
                    is_number = size < _NUMBER_BYTES and _NUMBER.fullmatch(stream.read(size))
                    self._not_numbers[extension] += not is_number
        if row:
            rows.append(json.dumps(row).encode())

    def _split_name(self, member: tarfile.TarInfo) -> tuple[str, str]:
        """The key ends at the first dot of the file's name. Others have no extension."""
        folder, slash, name = member.name.rpartition("/")
        stem, _, extension = name.partition(".")
        if member.isdir():
            return "", ""
        if not extension or is_system_name(name) or re.match(r"__MACOSX/|__\w*__/", member.name):
            self._passed_over.add(member.name)
            return "", ""
        return folder + slash + stem, extension.lower()

    def settle_fields(self) -> Collection[str]:
        uses: Counter[str] = Counter()
        shared_slots, samples = set(), 0
        for _, key, *members in self.listing.rows():
            extensions = {member[0] for member in members}
            uses.update(extensions)
            slots = Counter(map(_slot, extensions))
            shared_slots |= {slot for slot, count in slots.items() if count > 1}
            samples += 1
            if len(uses) > MAX_FIELDS:
                raise RecordError(
                    f"by the sample {key!r} there are over {MAX_FIELDS:,} different extensions. "
                    "A key ends at the first dot, so rename files that have dots in their keys."
                )
        formats = Counter(map(_slot, {extension.removesuffix(".gz") for extension in uses}))
        field_uses: Counter[str] = Counter()
        for extension in sorted(uses):
            slot, name = _slot(extension), extension.removesuffix(".gz")
            if formats[slot] > 1 and slot not in shared_slots:
                name = slot
            self._field_names[extension] = name
            field_uses[name] += uses[extension]
            is_words = 2 * self._not_numbers[extension] > uses[extension]
            self._fields.setdefault(name, "txt" if is_words else _kind(extension))
        for name, count in field_uses.items():
            if name in self.keep_bytes:
                self._fields[name] = ""
            elif 2 * count < samples:
                del self._fields[name]
        self.notes += passed_over(self._passed_over, "member", "hidden, or without an extension")
        if converted := [name for name in uses if self._is_converted(name)]:
            self.notes.append(converted_note(f"the .{converted[0]} members"))
        return field_uses

    def _is_converted(self, extension: str) -> bool:
        return (
            _kind(extension) in _CONVERTED and self._field_names[extension] not in self.keep_bytes
        )

    def name(self, row: list[Any]) -> str:
        return f"{self.files[row[0]].name}, sample {row[1]}"

    def load(self, row: list[Any]) -> dict[str, Any]:
        number, key, *members = row
        self._check_members(members)
        room = limits.record_bytes
        record = {KEY_FIELD: key, **dict.fromkeys(self._fields, b"")}
        for extension, start, size in members:
            name = self._field_names[extension]
            data = self.reader.read(self.files[number], start, size)
            try:
                data = _gunzip(data, room) if extension.endswith(".gz") else data
                record[name] = _decode(data, self._fields[name], self.recode)
            except RecordError as error:
                raise type(error)(f"its .{extension}: {error}") from None
            room -= len(data)
        return record

    def _check_members(self, members: list[list[Any]]) -> None:
        names = Counter(self._field_names[extension] for extension, _, _ in members)
        for extension, _, size in members:
            name = self._field_names[extension]
            if size is None:
                raise RecordError(
                    f"its .{extension} is a link or a special file (make the tar with "
                    "--dereference --hard-dereference)"
                )
            if names[name] > 1 or name == KEY_FIELD:
                raise RecordError(f"it has two values for the field {name!r}")
            if name not in self._fields:
                raise RecordError(
                    f"it has a .{extension}, which most samples lack (--keep-bytes {name} makes "
                    "that field optional)"
                )
        for name in self._fields:
            if name not in names and name not in self.keep_bytes:
                raise RecordError(
                    f"it has no .{name} (a sample's members must be neighbours, as with tar "
                    f"--sort=name; --keep-bytes {name} makes the field optional)"
                )
        check_size(sum(size for _, _, size in members))


def _gunzip(data: bytes, room: int) -> bytes:
    result = bytearray()
    try:
        with gzip.open(io.BytesIO(data)) as stream:
            while block := stream.read(COPY_BYTES):
                result += block
                if len(result) > room:
                    raise RecordError(
                        f"it inflates past the limit of {limits.record_bytes:,} bytes for a record"
                    )
    except STREAM_ERRORS as error:
        raise RecordError(f"it is not intact gzip data: {error}") from None
    return bytes(result)


def _decode(data: bytes, kind: str, recode: Recoder) -> Any:
    """Kinds that are not known here, pickles among them, stay bytes."""
    if has_image_suffix(f".{kind}"):
        return recode(data)
    if kind in _WHOLE_NUMBERS:
        if not _NUMBER.fullmatch(data):
            raise RecordError(f"{data[:20]!r} is not a whole number, as most others are")
        return int(data)
    if kind in _TEXT:
        try:
            return data.decode()
        except UnicodeDecodeError:
            raise RecordError("it is not UTF-8 text") from None
    if kind == "npy":
        shape, is_fortran, dtype, start = read_npy_header(io.BytesIO(data), len(data))
        return np.frombuffer(data[start:], dtype).reshape(shape, order="F" if is_fortran else "C")
    return data
