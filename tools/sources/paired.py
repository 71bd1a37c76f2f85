"""Files that share a stem as records."""

from __future__ import annotations

import itertools
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from loader._files import Tally, Walk, has_image_suffix
from recordio import RecordError
from recordio._format import LABEL

from .archives import MAX_FIELDS
from .files import stamp_of
from .images import NO_CLASS, Labeller
from .listing import ListedSource
from .member_values import KEY_FIELD, FileDecoder, check_total_size, extension_of
from .notes import passed_over
from .sorting import sorted_by_path
from .spelling import composed

File = tuple[int, str]  # A folder's number, and a path in it.
Row = tuple[str, list[File]]  # A key, and the files that have it.

# Formats that may stand for each other in one field, as those of images do.
_FAMILIES = {
    **dict.fromkeys(("aac", "aiff", "flac", "m4a", "mp3", "ogg", "opus", "wav"), "audio"),
    **dict.fromkeys(("avi", "m4v", "mkv", "mov", "mp4", "mpeg", "mpg", "webm", "wmv"), "video"),
}


class Folder(NamedTuple):
    """Its files go to `field`, or else to a field for each extension. `*` stands for the stem."""

    field: str
    path: str
    pattern: str

    def stem_of(self, name: str) -> str | None:
        before, _, after = map(re.escape, self.pattern.partition("*"))
        if not (match := re.fullmatch(f"{before}(.+){after}", name, re.I | re.S)):
            return None
        extension = extension_of(name)
        return match[1] if after or not extension else match[1][: -len(extension) - 1]


def parse_folder(text: str) -> Folder:
    name, equals, path = text.partition("=")
    if not equals or os.path.exists(text):
        name, path = "", text
    path, pattern = os.path.split(path) if "*" in path and not os.path.isdir(path) else (path, "")
    path = os.path.expanduser(path or ".")
    if not os.path.isdir(path) or pattern.count("*") > 1:
        raise RecordError(
            f"{text} is not a folder. Give FOLDER, NAME=FOLDER, or a pattern with one * for the "
            "stem in quotes, such as 'mask=masks/*_mask.png'."
        )
    return Folder(name, path, pattern)


def _family(extension: str) -> str:
    return "image" if has_image_suffix(f".{extension}") else _FAMILIES.get(extension, extension)


@dataclass
class PairedSource(ListedSource[Row]):
    folders: Sequence[Folder]
    optional: Collection[str]
    encoding: str | None
    labeller: Labeller
    _field_names: dict[str, str] = field(default_factory=dict)  # By NAME, or else by extension.
    _fields: list[str] = field(default_factory=list)

    @property
    def classes(self) -> list[str]:
        return self.labeller.classes

    def scan(self, output: str, has_classes: bool | None) -> None:
        if len({bool(folder.field) for folder in self.folders}) > 1:
            raise RecordError("give each folder as NAME=FOLDER, or none of them.")
        distinct = {folder._replace(path=os.path.realpath(folder.path)) for folder in self.folders}
        if len(distinct) < len(self.folders):
            raise RecordError("a folder is given twice, so its samples would repeat.")
        uses: Counter[str] = Counter()
        together, classes = set(), set()  # Families that one sample has twice, and top folders.
        for key, group in itertools.groupby(sorted_by_path(self._files(output)), lambda it: it[0]):
            files, stamps = zip(*(entry for _, entry in group), strict=True)
            self.add((key, list(files)), stamps)
            uses.update(slots := set(map(self._slot, files)))
            together |= {it for it, count in Counter(map(_family, slots)).items() if count > 1}
            classes.add(self._class_of(files[0]))
            if len(uses) > MAX_FIELDS:
                raise RecordError(f"by {key!r} there are over {MAX_FIELDS:,} extensions.")
        if not uses:
            raise RecordError(f"{self.folders[0].path} holds no such files. Check the path.")
        self._settle_fields(uses, together)
        if has_classes is None:
            has_classes = len(self._fields) == 1 and len(classes - {None}) > 1
        self._has_classes = has_classes or bool(self.labeller.closed_by)
        if self._has_classes:
            self.labeller.by_name([name for name in classes if name is not None])
        if len({*self._fields, KEY_FIELD, LABEL}) < len(self._fields) + 2:
            raise RecordError(f"{KEY_FIELD} and {LABEL} are taken. Give the field another NAME.")
        for row in () if self.keep_going else self.rows():
            try:
                self._check(row[1])
            except RecordError as error:
                self.refuse(self.name(row), error)
        self.depends_on(self.folders, self._field_names, self._fields, sorted(self.optional))
        self.depends_on(self.encoding, sorted(self.labeller.labels.items()))

    def _files(self, output: str) -> Iterator[tuple[str, tuple[File, object]]]:
        others = Tally()
        for number, folder in enumerate(self.folders):
            walk = Walk(folder.path, output, takes_all=True)
            # Unnamed folders follow one another, so a stem in two of them makes two records.
            start = "" if folder.field or len(self.folders) == 1 else os.path.normpath(folder.path)
            for path, status, _ in walk:
                above, slash, name = path.rpartition("/")
                stem = folder.stem_of(name)
                if stem is None or not (folder.field or extension_of(name)):
                    others.add(path)
                else:
                    key = composed(f"{start}{'/' * bool(start)}{above}{slash}{stem}")
                    yield key, ((number, path), status and stamp_of(status))
            self.notes += passed_over(walk.system, "name", "hidden, or the system's own")
        self.notes += passed_over(others, "file", "unlike a pattern, or without an extension")

    def _slot(self, file: File) -> str:
        extension = extension_of(file[1].rpartition("/")[2])
        return self.folders[file[0]].field or extension.removesuffix(".gz")

    def _class_of(self, file: File) -> str | None:
        top, slash, _ = file[1].partition("/")
        return top if slash else None

    def _settle_fields(self, uses: Counter[str], together: Collection[str]) -> None:
        """A named folder is a field, and so is an extension that half the samples have."""
        named = list(dict.fromkeys(folder.field for folder in self.folders if folder.field))
        formats, field_uses = Counter(map(_family, uses)), Counter[str]()
        for slot in named or sorted(uses):
            is_mixed = formats[_family(slot)] > 1 and _family(slot) not in together
            self._field_names[slot] = name = _family(slot) if is_mixed and not named else slot
            field_uses[name] += uses[slot]
        if unknown := sorted({*self.optional} - {*field_uses}):
            raise RecordError(f"--optional: there is no {unknown[0]!r}, only {list(field_uses)}.")
        self._fields = [
            name
            for name, count in field_uses.items()
            if named or name in self.optional or 2 * count >= len(self)
        ]

    def _path(self, file: File) -> str:
        return os.path.join(self.folders[file[0]].path, file[1])

    def name(self, row: Row) -> str:
        return self._path(row[1][0])

    def _check(self, files: list[File]) -> dict[str, File]:
        found: dict[str, File] = {}
        for file in files:
            name = self._field_names[self._slot(file)]
            if name in found:
                raise RecordError(
                    f"both {self._path(found[name])} and {self._path(file)} would be its {name} "
                    "(choose with a pattern, such as 'image=photos/*.jpg')"
                )
            if name not in self._fields:
                raise RecordError(f"most samples have no {name} (--optional {name} allows that)")
            found[name] = file
        for name in self._fields:
            if name not in found and name not in self.optional:
                raise RecordError(f"no {name} file has its stem (--optional {name} allows that)")
        if self._has_classes and self._class_of(files[0]) is None:
            raise RecordError(NO_CLASS)
        return found

    def load(self, row: Row) -> dict[str, object]:
        key, files = row
        record: dict[str, object] = {KEY_FIELD: key, **dict.fromkeys(self._fields)}
        decode = FileDecoder(self.recode, self.encoding)
        paths = {name: self._path(file) for name, file in self._check(files).items()}
        check_total_size(paths.values())
        for name, path in paths.items():
            try:
                record[name] = decode(path)
            except RecordError as error:
                raise type(error)(f"its {name}: {error}") from None
        if self._has_classes:
            record[LABEL] = self.labeller.labels[self._class_of(files[0]) or ""]
        return record
