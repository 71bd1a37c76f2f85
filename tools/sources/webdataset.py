"""WebDataset shards as records: tar files in which a sample's members share a name."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import groupby, islice
from typing import IO

from loader._files import Tally, has_image_suffix, is_system_name
from recordio import RecordError, limits
from recordio._writing import PackedList, check_size

from .archives import MAX_FIELDS, ArchiveSource
from .files import STREAM_ERRORS, InputFile, decompressor_of
from .member_values import KEY_FIELD, NUMBER, NUMBER_BYTES, WHOLE_NUMBERS, decoded, gunzip, kind_of
from .notes import converted_note, passed_over
from .tar_members import TAR_ERRORS, members_of

Member = tuple[str, int, int]  # Its extension, start and size, which is -1 if it is no plain file.
Row = tuple[int, str, list[Member]]  # A file's number, and a sample's key and members.

_CONVERTED = ("avif", "heic", "heif", "hif")


def _slot(extension: str) -> str:
    """The same for "left.jpg" and "left.png", which may be one field in two formats."""
    name = extension.removesuffix(".gz")
    return name.removesuffix(kind_of(name)) + "image" if has_image_suffix(f".{name}") else name


@dataclass
class WebDatasetSource(ArchiveSource[Row]):
    """Pack WebDataset shards.

    Each SRC is a tar file, plain or compressed. The members that share a name become a record,
    with a field for each extension. Nothing is unpickled.
    """

    _passed_over: Tally = field(default_factory=Tally)
    _not_numbers: Counter[str] = field(default_factory=Counter)  # By extension.
    _field_names: dict[str, str] = field(default_factory=dict)  # By extension.
    _fields: dict[str, str] = field(default_factory=dict)  # The kind of each that a record has.

    def scan_file(self, number: int, file: InputFile) -> None:
        file.decompressor = decompressor_of(file.start())
        rows, problem = PackedList(), None
        try:
            with file.open() as stream:
                for key, group in groupby(self._members(stream), key=lambda pair: pair[0]):
                    members = [member for _, member in islice(group, MAX_FIELDS + 1)]
                    if len(members) > MAX_FIELDS:
                        raise ValueError(f"the sample {key!r} has over {MAX_FIELDS:,} members")
                    rows.append(json.dumps([number, key, members]).encode())
        except (*TAR_ERRORS, *STREAM_ERRORS) as error:
            # Only the checksum at a compressed stream's end vouches for the members in it.
            if file.decompressor and not isinstance(error, EOFError):
                rows = PackedList()
            problem = f"it cannot be read as a tar file: {error}"
        for row in rows:
            self.add(json.loads(row))
        if problem:
            what = f"all after its first {len(rows):,} samples" if len(rows) else "all of it"
            self.refuse(f"{file.name}, {what}", problem)

    def _members(self, stream: IO[bytes]) -> Iterator[tuple[str, Member]]:
        """Each with its key, which ends at the first dot of the file's name."""
        for info in members_of(stream):
            folder, slash, name = info.name.rpartition("/")
            stem, _, extension = name.partition(".")
            if not extension or is_system_name(name) or re.match(r"__MACOSX/|__\w*__/", info.name):
                self._passed_over.add(info.name)
                continue
            extension, size = extension.lower(), info.size
            if not info.isreg() or info.issparse():
                size = -1
            if size > 0 and extension.rpartition(".")[2] in WHOLE_NUMBERS:
                stream.seek(info.offset_data)
                is_number = size < NUMBER_BYTES and NUMBER.fullmatch(stream.read(size))
                self._not_numbers[extension] += not is_number
            yield folder + slash + stem, (extension, info.offset_data, size)

    def settle_fields(self) -> Collection[str]:
        uses: Counter[str] = Counter()
        shared_slots, samples = set(), 0
        for _, key, members in self.rows():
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
            self._fields.setdefault(name, "txt" if is_words else kind_of(extension))
        for name, count in field_uses.items():
            if name in self.keep_bytes:
                self._fields[name] = ""
            elif 2 * count < samples:
                del self._fields[name]
        self.notes += passed_over(self._passed_over, "member", "hidden, or without an extension")
        opened = (each for each in uses if self._field_names[each] not in self.keep_bytes)
        if converted := [each for each in opened if kind_of(each) in _CONVERTED]:
            self.notes.append(converted_note(f"the .{converted[0]} members"))
        return field_uses

    def name(self, row: Row) -> str:
        return f"{self.files[row[0]].name}, sample {row[1]}"

    def load(self, row: Row) -> dict[str, object]:
        number, key, members = row
        self._check_members(members)
        room = limits.record_bytes
        record: dict[str, object] = {KEY_FIELD: key, **dict.fromkeys(self._fields, b"")}
        for extension, start, size in members:
            name, data = self._field_names[extension], self.files[number].read(start, size)
            try:
                data = gunzip(data, room) if extension.endswith(".gz") else data
                record[name] = decoded(data, self._fields[name], self.recode)
            except RecordError as error:
                raise type(error)(f"its .{extension}: {error}") from None
            room -= len(data)
        return record

    def _check_members(self, members: list[Member]) -> None:
        names = Counter(self._field_names[extension] for extension, _, _ in members)
        for extension, _, size in members:
            name = self._field_names[extension]
            if size < 0:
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
