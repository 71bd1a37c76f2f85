"""Where a YOLO dataset keeps its images, labels and class names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from loader._files import Walk
from recordio import RecordError
from recordio._common import require

from ..files import InputFile
from ..label_tables import read_classes
from ..table_file import TableFile

_CLASS_LISTS = ("classes.txt", "obj.names", "classes.names")
_SPLITS = ("train", "val", "valid", "test")


class Layout:
    """`location` is a YAML file, or a folder that has one or a list of classes."""

    def __init__(self, location: str, split: str | None, encoding: str | None) -> None:
        self._encoding = encoding
        self.split = split or "train"  # Or "", where the folder has no splits.
        self.keypoints: tuple[int, ...] = (0, 0)  # An object's points, and the numbers for each.
        if not os.path.isdir(location):
            self._read_yaml(Path(location), split or "train")
        elif files := sorted(Path(location).glob("[!.]*.y*ml"), key=lambda it: it.stem != "data"):
            if len(files) > 1 and files[0].stem != "data":
                raise RecordError(f"{location} has several YAML files. Give the dataset's own.")
            self._read_yaml(files[0], split or "train")
        else:
            self._read_folder(Path(location), split)

    def _read_folder(self, root: Path, split: str | None) -> None:
        def folders(name: str) -> list[Path]:
            return [it for it in (root / "images" / name, root / name) if it.is_dir()][:1]

        self.root, has_splits = root, any(map(folders, _SPLITS))
        self.places = folders(split or "train") if split or has_splits else folders("") or [root]
        self.split = self.split if split or has_splits else ""
        if not self.places:
            raise RecordError(f"{root} has no split {split or 'train'!r}. Name one with --split.")
        nearby = root, root / "labels", *self.places, label_folder(self.places[0])
        lists = [it / name for it in nearby for name in _CLASS_LISTS if (it / name).is_file()]
        if not lists:
            raise RecordError(
                f"{root} has no data.yaml and no classes.txt. Add a classes.txt with the name of "
                "each class on a line, starting with class 0."
            )
        self.names = read_classes(str(lists[0]), None, self._encoding)

    def _read_yaml(self, file: Path, split: str) -> None:
        yaml = require("yaml", "yolo")
        try:
            # This loader gives only text, lists and dicts, so that a class called `no` stays so.
            data = yaml.load("".join(self._lines(file)), yaml.BaseLoader)
            self.names, entries = _names(data), data.get(split)
            self.keypoints = tuple(map(int, data.get("kpt_shape") or (0, 0)))
            if self.keypoints[1:] not in ((0,), (2,), (3,)) or self.keypoints[0] < 0:
                raise ValueError("kpt_shape must be [points, 2] or [points, 3]")
            roots = [file.parent / str(data.get("path", "")), file.parent]
        except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
            cause = " ".join(str(error).split())
            raise RecordError(f"{file} is no YOLO data file: {cause}. Mend it.") from None
        entries = [entries] if isinstance(entries, str) else entries
        if not (entries and all(it and isinstance(it, str) for it in entries)):
            known = ", ".join(name for name in _SPLITS if data.get(name)) or "none"
            raise RecordError(f"{file} has no split {split!r}. Give --split one of: {known}.")
        self.root = next(root for root in roots if root.is_dir())
        self.places = [self._found(file, entry, roots) for entry in entries]

    def _found(self, file: Path, entry: str, roots: list[Path]) -> Path:
        """Roboflow writes ../train/images for a folder that lies beside the file."""
        entry = entry.replace("\\", "/")
        options = [root / path for path in (entry, entry.removeprefix("../")) for root in roots]
        if found := next((option for option in options if option.exists()), None):
            return found
        raise RecordError(f"{file} names {entry}, which is not in {self.root}. Mend its paths.")

    def _lines(self, file: Path) -> Iterator[str]:
        return TableFile(InputFile(str(file)), self._encoding).lines()

    def other_class_list(self) -> Path | None:
        """A labelling tool leaves one beside the labels, and its numbers are the ones in them."""
        beside = (label_folder(place) / "classes.txt" for place in self.places)
        for path in filter(Path.is_file, beside):
            names = [name for name in map(str.strip, self._lines(path)) if name]
            if any(
                self.names[at : at + 1] != [it] for at, it in enumerate(names) if it in self.names
            ):
                return path
        return None

    def images(self, output: str) -> Iterator[str]:
        for place in self.places:
            if place.is_dir():
                yield from (os.path.join(place, found.path) for found in Walk(str(place), output))
                continue
            for line in filter(None, map(str.strip, self._lines(place))):
                path = line.replace("\\", "/")
                options = [os.path.join(it, path) for it in (place.parent, self.root)]
                yield os.path.normpath(next(filter(os.path.exists, options), options[0]))


def _names(data: Any) -> list[str]:
    names = data.get("names") if isinstance(data, dict) else None
    if isinstance(names, dict):
        if sorted(map(int, names)) != list(range(len(names))):
            raise ValueError("its names must be numbered from 0, with no gap")
        names = [names[number] for number in sorted(names, key=int)]
    if not (names and isinstance(names, list) and all(isinstance(it, str) for it in names)):
        raise ValueError("it has no list of names")
    if int(data.get("nc", len(names))) != len(names):
        raise ValueError(f"nc is {data['nc']}, but it has {len(names)} names")
    return names


def label_folder(images: Path) -> Path:
    """The last folder called images becomes labels."""
    path = re.sub(r"(?s)(.*/)images(?=/|$)", r"\1labels", Path(os.path.abspath(images)).as_posix())
    return Path(path)
