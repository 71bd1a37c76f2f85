"""A COCO annotation file and its images as records."""

from __future__ import annotations

import os

import numpy as np

from loader._files import Tally, Walk
from loader.dataset import COCO
from recordio import RecordError
from recordio._format import BOX_LABELS
from recordio._storage import scheme_of, shown

from .files import Scratch, stamp_of
from .listing import ListedSource
from .notes import passed_over
from .spelling import composed

_BACKGROUND = "background"


class CocoSource(ListedSource[int]):
    """A row is an image's position in the dataset."""

    def read(self, annotations: str, folder: str, drop_empty: bool, scratch: Scratch) -> None:
        local = scratch.input(annotations).path if scheme_of(annotations) else annotations
        annotations = shown(annotations)
        try:
            dataset = COCO(folder, local, drop_empty, order=("image", "boxes", BOX_LABELS))
        except RecordError as error:  # It is to name the URL, and not the download.
            raise RecordError(str(error).replace(local, annotations)) from None
        except MemoryError:
            raise RecordError(
                f"{annotations} is read whole, and does not fit in memory. Free some, or split "
                "the file and add each part with --append."
            ) from None
        if not len(dataset):
            kind = "images with objects" if drop_empty else "images"
            raise RecordError(f"{annotations} lists no {kind}, so there is nothing to pack.")
        self._dataset, self._folder, self.classes = dataset, folder, dataset.classes
        self._labels = np.arange(len(self.classes), dtype=np.int32)  # By the file's own labels.
        paths = list(map(self.name, range(len(dataset))))
        if not any(map(os.path.exists, paths)):
            raise RecordError(
                f"none of the images in {annotations} is in {folder}, starting with {paths[0]}. "
                "Give the folder that their file_name starts from."
            )
        for index, path in enumerate(paths):
            try:
                self.add(index, stamp_of(os.stat(path)))
            except OSError as error:
                self.refuse(path, error.strerror)
            except UnicodeEncodeError as error:
                cause = f"no file can have this name in {error.encoding}, this locale's encoding"
                self.refuse(path, cause)
        self.depends_on(dataset.fingerprint)

    def add_notes(self, output: str) -> None:
        packed, others = {os.path.normpath(self.name(n)) for n in range(len(self))}, Tally()
        for found in Walk(self._folder, output):
            if os.path.normpath(os.path.join(self._folder, found.path)) not in packed:
                others.add(found.path)
        self.notes += passed_over(others, "image", "not annotated")
        ids = self._dataset.contiguous_category_id_to_json_id
        if self.classes is self._dataset.classes and any(label != id for label, id in ids.items()):
            self.notes.append(
                "The labels count this file's categories, and differ from their ids. A split that "
                "lists other categories gets the same labels only with --classes-from."
            )

    def align(self, known: list[str], owner: str) -> None:
        """Give each category the label that its name has in `known`, the classes of `owner`."""
        own, theirs = _labels_by_name(self.classes), _labels_by_name(known)
        for name, labels in own.items():
            found = theirs.get(name, [])
            if len(found) == len(labels):  # Roboflow repeats a name. Their order tells them apart.
                self._labels[labels] = found
            elif self._dataset._labels_in_use.isdisjoint(labels):
                continue
            elif found:
                raise RecordError(
                    f"{owner} or this file has several classes called {name!r}, so the label of "
                    "that category is in doubt. Give each category a name of its own."
                )
            else:
                raise RecordError(
                    f"the category {name!r} is not among the classes of {owner}. Rename it, or "
                    "give --classes-from a list that has it after those classes. `recordio merge` "
                    "joins datasets with any categories."
                )
        self.classes = known
        self.depends_on(known)

    def name(self, row: int) -> str:
        return os.path.join(self._folder, self._dataset.get_img_info(row)["file_name"])

    def load(self, row: int) -> dict[str, object]:
        try:
            record = self._dataset.as_record(row)
        except RecordError as error:  # The pack names the file itself.
            path = str(self._dataset.root / self._dataset.get_img_info(row)["file_name"])
            raise type(error)(str(error).removeprefix(f"{path}: ").replace(path, "it")) from None
        if self.recode.background is not None:
            record["encoded"] = self.recode(bytes(record["encoded"]))
        return {**record, BOX_LABELS: self._labels[record[BOX_LABELS]]}


def with_background(names: list[str]) -> list[str]:
    """No object has label 0, so a list that starts with a real class moves up by one."""
    if names[0] == "0" and names[1:2] != ["1"]:  # A list that is numbered from 1.
        return [_BACKGROUND, *names[1:]]
    return names if names[0].strip("_").lower() == _BACKGROUND else [_BACKGROUND, *names]


def _labels_by_name(classes: list[str]) -> dict[str, list[int]]:
    labels: dict[str, list[int]] = {}
    for label, name in enumerate(classes[1:], 1):
        labels.setdefault(composed(name), []).append(label)
    return labels
