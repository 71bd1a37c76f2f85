"""Image files as records, labelled by their folders."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Protocol

from loader._files import Found, Tally
from recordio import RecordError
from recordio._common import counted
from recordio._format import LABEL, multi_hot
from recordio._writing import read_whole

from ..column import Column
from ..files import stamp_of
from ..listing import ListedSource, source_id
from ..notes import passed_over
from .doubts import count_doubts, folder_doubts
from .labels import NO_CLASS, Labeller, are_other_numbers

# A path, None or its class or classes as the source spells them, and a table's further cells.
Row = tuple[str, str | list[str] | None, list[object]]

IMAGE_FIELD, NAME_FIELD = "encoded", "filename"

_FOLDERS_COMPARED, _FILES_COMPARED = 10, 200


@dataclass
class ImageSource(ListedSource[Row]):
    root: str
    labeller: Labeller
    columns: list[Column | None] = field(default_factory=list)  # None for one that is dropped.

    @property
    def classes(self) -> list[str]:
        return self.labeller.classes

    def name(self, row: Row) -> str:
        return os.path.join(self.root, row[0])

    def add_found(self, path: str, folder: str | None, status: os.stat_result) -> None:
        self.add((path, folder, []), stamp_of(status))

    def load(self, row: Row) -> dict[str, object]:
        return self.record(row, read_whole(self.name(row)))

    def record(self, row: Row, data: bytes) -> dict[str, object]:
        (path, names, cells), labels = row, self.labeller.labels
        record: dict[str, object] = {IMAGE_FIELD: self.recode(data)}
        if isinstance(names, list):
            record[LABEL] = multi_hot([labels[name] for name in names], len(self.classes))
        elif names is not None:
            record[LABEL] = labels[names]
        elif labels:
            raise RecordError(NO_CLASS)
        record[NAME_FIELD] = path
        for column, cell in zip(self.columns, cells, strict=True):
            if column is not None:
                record[column.name] = column.value(cell)
        return record

    def source_id(self) -> str:
        columns = [column and (column.name, column.type) for column in self.columns]
        return source_id(super().source_id(), sorted(self.labeller.labels.items()), columns)


class Tree(Protocol):
    """A Walk, of a folder or of an archive."""

    not_images: Tally
    system: Tally
    empty_folders: list[str]

    def __iter__(self) -> Iterator[Found]: ...


def list_folders(source: ImageSource, walk: Tree) -> None:
    """Each folder in the root is a class, at whatever depth its images lie."""
    root, labeller, notes = source.root, source.labeller, source.notes
    loose, nested = Tally(), 0
    classes: dict[str, list[str]] = {}  # With the first few paths in each.
    for path, status, problem in walk:
        if status is None:
            source.refuse(os.path.join(root, path), problem)
            continue
        folder, slash, rest = path.partition("/")
        source.add_found(path, folder if slash else None, status)
        nested += "/" in rest
        if not slash:
            loose.add(path)
            continue
        paths = classes.setdefault(folder, [])
        if len(paths) < _FILES_COMPARED and len(classes) <= _FOLDERS_COMPARED:
            paths.append(rest)
    notes += passed_over(walk.not_images, "file", "not an image")
    notes += passed_over(walk.system, "name", "hidden, or the system's own")
    if not len(source):
        raise RecordError(" ".join([f"{root} holds no images. Check the path.", *notes]))
    if not classes:
        if labeller.numeric or labeller.closed_by:
            raise RecordError(f"{root} has no class folders to take labels from. Give --labels.")
        notes.insert(0, "No class folders, so no labels.")
        return
    if loose.count and not source.keep_going:  # Otherwise each fails when it is loaded.
        source.refuse(os.path.join(root, loose.first), NO_CLASS)
    if nested:
        notes.append(f"{counted(nested, 'image')} in sub-folders took the top folder's class.")
    if empty := walk.empty_folders:
        notes.append(
            f"No images in {counted(len(empty), 'class folder')}, starting with {empty[0]}."
        )
    if not labeller.known:
        notes += folder_doubts({folder: paths for folder, paths in classes.items() if paths})
        notes += count_doubts(len(classes), len(source), "Each folder in SRC is taken for a class.")
    if labeller.numeric:
        labeller.by_number(classes)
        return
    labeller.by_name(classes, empty)
    if labeller.known is None and are_other_numbers(labeller.classes):
        notes.append(
            "The class names are numbers, labelled in text order. To take the numbers themselves "
            "as labels, add --numeric-classes."
        )
