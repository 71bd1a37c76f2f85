"""Image files as records, labelled by their folders."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Any

from loader._files import Walk
from recordio import RecordError
from recordio._common import counted
from recordio._format import multi_hot
from recordio._writing import read_whole

from ..files import stamp_of
from ..listing import ListedSource, Listing
from ..passed_over import walk_notes
from ..recode import Recoder
from ..tables import Column
from .doubts import count_doubts, folder_doubts
from .labels import Labeller, LabelMap

IMAGE_FIELD, LABEL_FIELD, NAME_FIELD = "encoded", "class/label", "filename"

_FOLDERS_COMPARED, _FILES_COMPARED = 10, 200


@dataclass
class ImageSource(ListedSource):
    """A row is a path, None or its class or classes as the source spells them, and cells."""

    root: str
    listing: Listing
    label_map: LabelMap
    notes: list[str]
    columns: list[Column | None] = field(default_factory=list)
    recode: Recoder = field(default_factory=Recoder)

    @property
    def classes(self) -> list[str]:
        return self.label_map.classes

    def name(self, row: list[Any]) -> str:
        return os.path.join(self.root, row[0])

    def load(self, row: list[Any]) -> dict[str, Any]:
        path, class_name, *cells = row
        record: dict[str, Any] = {IMAGE_FIELD: self.recode(read_whole(self.name(row)))}
        if isinstance(class_name, list):
            labels = [self.label_map.labels[name] for name in class_name]
            record[LABEL_FIELD] = multi_hot(labels, len(self.label_map.classes))
        elif class_name is not None:
            record[LABEL_FIELD] = self.label_map.labels[class_name]
        record[NAME_FIELD] = path
        for column, cell in zip(self.columns, cells, strict=True):
            if column is not None:
                record[column.name] = column.value(cell)
        return record

    def source_id(self) -> str:
        columns = [column and (column.name, column.type) for column in self.columns]
        return self.listing.source_id(sorted(self.label_map.labels.items()), columns, self.recode)


def from_folders(
    root: str, output: str, labeller: Labeller, numeric: bool, keep_going: bool
) -> ImageSource:
    """Each folder in `root` is a class, at whatever depth its images lie."""
    walk = Walk(root, output)
    found, classes = Listing(keep_going), set()
    first_files: dict[str, list[str]] = {}
    loose = nested = 0
    for path, status, problem in walk:
        if status is None:
            found.refuse(os.path.join(root, path), problem)
            continue
        folder, slash, rest = path.partition("/")
        found.add([path, folder if slash else None], stamp_of(status))
        if slash:
            classes.add(folder)
            if (
                len(classes) <= _FOLDERS_COMPARED
                and len(first_files.get(folder, ())) < _FILES_COMPARED
            ):
                first_files.setdefault(folder, []).append(rest)
        loose += not slash
        nested += "/" in rest
    if not len(found):
        raise RecordError(" ".join([f"{root} holds no images. Check the path.", *walk_notes(walk)]))
    if not classes:
        if numeric or labeller.closed_by:
            raise RecordError(
                f"{root} has no class folders to take labels from. Give a table with --labels."
            )
        return ImageSource(
            root, found, LabelMap(), ["No class folders, so no labels.", *walk_notes(walk)]
        )
    notes = walk_notes(walk)
    if nested:
        notes.append(f"{counted(nested, 'image')} in sub-folders took the top folder's class.")
    if numeric:
        label_map = labeller.by_number(classes)
    else:
        label_map = labeller.by_name(classes, walk.empty_folders)
    if walk.empty_folders:
        first, count = walk.empty_folders[0], len(walk.empty_folders)
        notes.append(f"No images in {counted(count, 'class folder')}, starting with {first}.")
    if not labeller.known:
        notes += folder_doubts(first_files)
        notes += count_doubts(len(classes), len(found), "Each folder in SRC is taken for a class.")
    listing = _refusing_loose(found, root, keep_going) if loose else found
    return ImageSource(root, listing, label_map, notes + label_map.notes)


def _refusing_loose(found: Listing, root: str, keep_going: bool) -> Listing:
    listing, stamp = Listing(keep_going), found.source_id()
    for row in map(found.__getitem__, range(len(found))):
        if isinstance(row, dict):
            listing.refuse(row["name"], row["cause"])
        elif row[1] is None:
            cause = "it lies beside the class folders, not in one, so it has no label"
            listing.refuse(os.path.join(root, row[0]), cause)
        else:
            listing.add(row, stamp)
    return listing
