"""ImageNet 2012, from its tar files, its unpacked folders or Kaggle's copy."""

from __future__ import annotations

import functools
import os
import re
from pathlib import Path
from typing import Any, ClassVar

from loader._common import flag, one_of, pytorch_keywords
from loader._files import Walk
from loader.dataset._download import MissingFilesError, Root, obtain, prepare, root_folder, unpack
from loader.dataset._image_folder import ImageFolder
from loader.dataset._mat_file import read_structs
from recordio import RecordError

_DEVKIT = "ILSVRC2012_devkit_t12"
_KAGGLE_IMAGES, _KAGGLE_LABELS = "ILSVRC/Data/CLS-LOC", "LOC_val_solution.csv"
_VALIDATION_NAME = re.compile(r"ILSVRC2012_val_[0-9]{8}\.[A-Za-z]+")
_WNID = re.compile(r"n[0-9]{8}")


def _is_train(split: str) -> bool:
    return bool(one_of("split", split, "train", "val") == "train")


class ImageNet(ImageFolder):
    """An ImageFolder of `root`/train or `root`/val, whose classes are WordNet ids in text order.

    A missing folder is unpacked from the official tar file in `root`, once that matches
    `checksums`. Nothing is downloaded. The devkit is needed only for `meta`, and for validation
    images that are not yet in class folders. Other keywords are ImageFolder's.
    """

    checksums: ClassVar[dict[str, str]] = {
        "ILSVRC2012_img_train.tar": "1d675b47d978889d74fa0da5fadfb00e",
        "ILSVRC2012_img_val.tar": "29b22e2961454d5413ddabcf34fc5622",
        f"{_DEVKIT}.tar.gz": "fa75699e90414af021442c21a62c3abf",
    }

    @pytorch_keywords(split=("train", _is_train))
    def __init__(self, root: Root | None = None, train: bool = True, **kwargs: Any) -> None:
        self._base = root_folder(root, type(self).__name__)
        if isinstance(train, str):  # torchvision's second argument.
            train = _is_train(train)
        self.train = flag("train", train)
        split = "train" if train else "val"
        folder = self._base / _KAGGLE_IMAGES / split
        if not folder.is_dir():
            folder = self._unpacked(split, f"ILSVRC2012_img_{split}.tar")
        super().__init__(folder, **kwargs)

    @functools.cached_property
    def meta(self) -> tuple[dict[int, str], dict[str, tuple[str, ...]]]:
        """From the devkit: the WordNet id of each ILSVRC id, and the words for each WordNet id."""
        path = self._devkit_file("meta.mat")
        try:
            leaves = [row for row in read_structs(path, "synsets") if row["num_children"] == [0]]
            wnids = {int(row["ILSVRC2012_ID"][0]): _WNID.findall(row["WNID"])[0] for row in leaves}
            return wnids, {row["WNID"]: tuple(row["words"].split(", ")) for row in leaves}
        except (LookupError, TypeError, ValueError, AttributeError):
            raise RecordError(f"{path} is not that of 2012. Use {_DEVKIT}.tar.gz.") from None

    def _devkit_file(self, name: str) -> Path:
        return self._unpacked(_DEVKIT, f"{_DEVKIT}.tar.gz") / "data" / name

    def _unpacked(self, name: str, archive_name: str) -> Path:
        folder, archive = self._base / name, self._base / archive_name
        if folder.is_dir():
            return folder
        if not archive.is_file():
            raise MissingFilesError(
                f"{self._base} has neither {name}/ nor {archive_name}. ImageNet cannot be "
                "downloaded without an account; get the file from image-net.org."
            )
        wnids = self._validation_wnids() if name == "val" else {}

        def fill(aside: Path) -> None:
            obtain(archive, self.checksums[archive_name])
            target = aside if name == _DEVKIT else aside / name
            unpack(archive, target, holds_archives=name == "train")
            for image in os.listdir(target) if wnids else ():
                class_folder = target / _wnid_of(image, wnids, archive)
                class_folder.mkdir(exist_ok=True)
                os.rename(target / image, class_folder / image)

        prepare(self._base, name, folder.is_dir, fill)
        return folder

    def _validation_wnids(self) -> dict[str, str]:
        """The class of each validation image, by its name without the suffix."""
        if (table := self._base / _KAGGLE_LABELS).is_file():
            text = table.read_text("latin-1")
            return dict(re.findall(r'^"?(\w+)"?,"?(n[0-9]{8})\b', text, re.MULTILINE))
        path = self._devkit_file("ILSVRC2012_validation_ground_truth.txt")
        wnids = {str(number): wnid for number, wnid in self.meta[0].items()}
        found = {}
        for line, label in enumerate(path.read_text("latin-1").rstrip().split("\n"), 1):
            if label.strip() not in wnids:
                raise RecordError(
                    f"{path}, line {line}: {label!r:.40} is no class. Unpack it again."
                )
            found[f"ILSVRC2012_val_{line:08d}"] = wnids[label.strip()]
        return found

    def _list(self) -> tuple[list[tuple[str, str]], list[str]]:
        if self.train or not any(map(_VALIDATION_NAME.fullmatch, os.listdir(self.root))):
            return super()._list()
        # The images are not in class folders, or not all of them. They can stay where they are.
        wnids = self._validation_wnids()
        files = [
            (os.path.join(self.root, path), _wnid_of(path, wnids, self.root))
            for path, _, _ in Walk(str(self.root))
        ]
        return sorted(files, key=lambda file: file[::-1]), sorted(set(wnids.values()))


def _wnid_of(path: str, wnids: dict[str, str], place: Path) -> str:
    if (stem := Path(path).stem) not in wnids:
        raise RecordError(f"{place}: {path} is not in the list of validation labels. Remove it.")
    return wnids[stem]
