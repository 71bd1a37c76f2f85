"""A YOLO dataset's images and label files as records."""

from __future__ import annotations

import functools
import itertools
import os
import re
from collections.abc import Iterator
from pathlib import Path

from loader._files import Tally
from recordio import RecordError
from recordio._common import counted
from recordio._writing import read_whole

from ..files import stamp_of
from ..listing import ListedSource
from ..member_values import text_of
from ..notes import passed_over
from ..sorting import sorted_by_path
from .layout import Layout, label_folder
from .objects import objects_in

Row = tuple[str, str | None, int]  # The paths of an image and of its labels, and its number.


@functools.lru_cache(16)
def _label_folders(images: str) -> tuple[str, ...]:
    return str(label_folder(Path(images))), images


def _label_file(image: str) -> str | None:
    folder, name = os.path.split(os.path.abspath(image))
    names = [os.path.splitext(name)[0] + suffix for suffix in (".txt", ".TXT")]
    paths = (os.path.join(it, name) for it in _label_folders(folder) for name in names)
    return next(filter(os.path.lexists, paths), None)


class YoloSource(ListedSource[Row]):
    def read(self, location: str, split: str | None, encoding: str | None, output: str) -> None:
        self._layout, self._encoding = Layout(location, split, encoding), encoding
        self._check_split(location, split, output)
        self.classes, backgrounds = ["background", *self._layout.names], Tally()
        images = sorted_by_path((os.path.normpath(it), None) for it in self._layout.images(output))
        for image, mentions in itertools.groupby(path for path, _ in images):
            if len(list(mentions)) > 1:
                raise RecordError(f"{location} lists {image} twice. Remove one of them.")
            try:
                labels = _label_file(image)
                stamps = [stamp_of(os.stat(path)) for path in (image, labels) if path]
            except (OSError, ValueError) as error:
                self.refuse(image, error)
                continue
            self.add((image, labels, len(self)), stamps)
            if labels is None:
                backgrounds.add(image)
        if not len(self):
            raise RecordError(f"{self._layout.places[0]} holds no images. Check the path.")
        if backgrounds.count == len(self):
            folder = _label_folders(os.path.dirname(os.path.abspath(backgrounds.first)))[0]
            raise RecordError(
                f"no image has a label file, starting with {backgrounds.first}. Put a .txt file of "
                f"the same stem in {folder}."
            )
        if backgrounds.count:
            self.notes.append(
                f"{counted(backgrounds.count, 'image')} without a label file became background, "
                f"starting with {backgrounds.first}."
            )
        self.notes += passed_over(self._unused_labels(), "label file", "no image has its stem")
        self.notes += self._doubts()
        self.depends_on(self.classes, self._layout.keypoints, encoding)

    def _check_split(self, location: str, given: str | None, output: str) -> None:
        """`pack yolo data.yaml val` reads like the name of a split, but `val` is the output."""
        name = os.path.basename(output.rstrip("/"))
        if not given and self._layout.split and re.search(r"(?i)(^|[\W_])(val|test)", name):
            raise RecordError(
                f"this would pack the training split of {location} into {output}. Say which split "
                "you mean, as in --split val."
            )
        if self._layout.split:
            self.notes.append(f"This is the split {self._layout.split!r}; --split chooses another.")

    def _doubts(self) -> Iterator[str]:
        if other := self._layout.other_class_list():
            yield (
                f"Warning: {other} numbers the classes differently from the names that were "
                "stored. Check which of the two the label files follow."
            )
        if "background" in self._layout.names:
            yield 'Warning: a class is called "background", as label 0 always is. Rename it.'
        labelled = ((os.path.splitext(image)[0], labels) for image, labels, _ in self.rows())
        twins = (
            labels for (stem, labels), (other, _) in itertools.pairwise(labelled) if stem == other
        )
        if shared := next(filter(None, twins), None):
            yield f"Warning: two images have the labels in {shared}. Remove or rename one of them."

    def _unused_labels(self) -> Tally:
        """Such a file often belongs to an image that became background."""
        folders = {os.path.dirname(labels) for _, labels, _ in self.rows() if labels}
        if not all(place.is_dir() for place in self._layout.places):
            folders.clear()  # A list names only some of a folder's images.
        present = (it.path for folder in folders for it in os.scandir(folder))
        texts = ((it, 0) for it in present if it.endswith(".txt") and "classes." not in it[-11:])
        used, unused = ((labels, 1) for _, labels, _ in self.rows() if labels), Tally()
        entries = sorted_by_path(itertools.chain(texts, used))
        for path, group in itertools.groupby(entries, lambda entry: entry[0]):
            if not any(is_used for _, is_used in group):
                unused.add(path)
        return unused

    def name(self, row: Row) -> str:
        return row[0]

    def load(self, row: Row) -> dict[str, object]:
        (path, labels, number), layout = row, self._layout
        image = self.recode(read_whole(path))
        try:
            text = text_of(read_whole(labels), self._encoding) if labels else ""
            size = image.width, image.height
            objects = objects_in(text, size, len(layout.names), layout.keypoints)
        except RecordError as error:
            raise RecordError(f"{labels}: {error}") from None
        name = Path(os.path.relpath(path, layout.root)).as_posix()
        return {"encoded": image, **objects, "image_id": number, "filename": name}
