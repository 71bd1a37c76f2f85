"""Pascal VOC, for detection or segmentation."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar
from xml.etree import ElementTree

import cv2
import numpy as np
from numpy.typing import NDArray

from loader._common import Stage, digest, one_of
from loader.dataset._download import DEFAULT_TIMEOUT, MissingFilesError, Published, Root
from loader.dataset._image_files import AnnotatedImages, read_image
from recordio import Image, ImageError, RecordError

_CLASSES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair"),
    *("cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
)
_ARCHIVES = {
    "2007": "voc2007/VOCtrainval_06-Nov-2007.tar",
    "2008": "voc2008/VOCtrainval_14-Jul-2008.tar",
    "2009": "voc2009/VOCtrainval_11-May-2009.tar",
    "2010": "voc2010/VOCtrainval_03-May-2010.tar",
    "2011": "voc2011/VOCtrainval_25-May-2011.tar",
    "2012": "voc2012/VOCtrainval_11-May-2012.tar",
}
_TEST_ARCHIVE = "voc2007/VOCtest_06-Nov-2007.tar"  # No other year's test labels are public.
_VOID = 255


class PascalVOC(Published, AnnotatedImages):
    """The images that ImageSets lists as `image_set`, with boxes or with a mask, as `order` says.

    `root` is a folder such as VOC2012, or one above it, in which `year` (2012 by default) chooses.
    Boxes are the XML's corners unchanged, labelled from 1. A mask holds labels, and 255 for void.
    With `download`, a missing archive is fetched from `mirrors` and compared with `checksums`.
    """

    supported_order = ("image", "boxes", "boxes_category", "mask", "info")
    class_names = _CLASSES[1:]
    mirrors: ClassVar[list[str]] = ["https://thor.robots.ox.ac.uk/pascal/VOC"]
    checksums: ClassVar[dict[str, str]] = {
        _ARCHIVES["2007"]: "c52e279531787c972589f7e41ab4ae64",
        _ARCHIVES["2008"]: "2629fa636546599198acfcfbfcf1904a",
        _ARCHIVES["2009"]: "a3e00b113cfcfebf17e343f59da3caa1",
        _ARCHIVES["2010"]: "da459979d0c395079b5c75ee67908abb",
        _ARCHIVES["2011"]: "6c3384ef61512963050cb5d687e5bf1e",
        _ARCHIVES["2012"]: "6cd6e144f989b92b3379bac3b3de84fd",
        _TEST_ARCHIVE: "b6e924de25625d8de591ea690078ad9f",
    }

    def __init__(
        self,
        root: Root,
        image_set: str,
        *,
        order: Sequence[str] | None = None,
        year: str | int = "2012",
        download: bool = False,
        timeout: float = DEFAULT_TIMEOUT,
        color: str = "RGB",
        transform: Stage | None = None,
        target_transform: Stage | None = None,
    ) -> None:
        super().__init__(order, color, transform, target_transform)
        self._has_boxes = "boxes" in self.order or "boxes_category" in self.order
        if self._has_boxes and "mask" in self.order:
            raise ValueError("PascalVOC lists other images for boxes than for masks; ask for one")
        self.image_set = image_set
        self.classes = list(_CLASSES)
        base, year = self._locate(root, download, timeout), one_of("year", str(year), *_ARCHIVES)
        archive = _TEST_ARCHIVE if (year, image_set) == ("2007", "test") else _ARCHIVES[year]
        is_published = archive == _TEST_ARCHIVE or image_set in ("train", "val", "trainval")
        if is_published and not (base / "ImageSets").is_dir():
            self._unpack(base, archive, lambda: self._find_list(base, year))
        listing = self._find_list(base, year)
        if listing is None:
            task = "Segmentation" if "mask" in self.order else "Main"
            raise MissingFilesError(
                f"{base} has no ImageSets/{task}/{image_set}.txt, nor has VOC{year} in it. "
                "Check image_set and year, or pass download=True."
            )
        self.root = listing.parents[2]
        self.file_names = _read_list(listing)

    def _find_list(self, base: Path, year: str) -> Path | None:
        tasks = ["Main"] * ("mask" not in self.order) + ["Segmentation"] * (not self._has_boxes)
        folders = [base / above / f"VOC{year}" for above in ("", "VOCdevkit", "TrainVal/VOCdevkit")]
        lists = (
            folder / "ImageSets" / task / f"{self.image_set}.txt"
            for folder in (base, *folders)
            for task in tasks
        )
        return next(filter(Path.is_file, lists), None)

    @property
    def fingerprint(self) -> str:
        return digest("\0".join(self.file_names))

    def __len__(self) -> int:
        return len(self.file_names)

    def _image(self, index: int) -> tuple[Image, Path, str]:
        path = self.root / "JPEGImages" / f"{self.file_names[index]}.jpg"
        return read_image(path), path, self.file_names[index]

    def _annotations(self, index: int, image: Image, packing: bool) -> dict[str, object]:
        name = self.file_names[index]
        if self._has_boxes:
            return _read_objects(self.root / "Annotations" / f"{name}.xml")
        if "mask" not in self.order:
            return {}
        folder = "SegmentationClass"
        if "aug" in self.image_set:  # The masks of the Semantic Boundaries set go by two names.
            folder += "Aug" if (self.root / f"{folder}Aug").is_dir() else "_aug"
        return {"mask": _read_mask(self.root / folder / f"{name}.png", image, packing)}

    def _record(self, index: int) -> dict[str, object]:
        # `info` has the bare name, but unpacking needs the file's.
        return super()._record(index) | {"filename": f"{self.file_names[index]}.jpg"}


def _read_list(path: Path) -> list[str]:
    names = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        name = line.strip()
        if name.split()[1:] in (["-1"], ["0"], ["1"]):  # A list for one class marks every image.
            name = name.split()[0]
        parts = name.replace("\\", "/").split("/")
        if name and (not parts[0] or ".." in parts or ":" in name or "\0" in name):
            raise RecordError(f"{path}, line {number}: {name!r} is not an image's name. Mend it.")
        if name:
            names.append(name)
    return names


def _read_objects(path: Path) -> dict[str, object]:
    boxes, labels, difficult = [], [], []
    try:
        # Only the top level: a person's head, hands and feet have boxes too.
        for item in ElementTree.parse(path).findall("object"):
            name = item.findtext("name", "").strip()
            if name.lower() not in _CLASSES[1:]:
                raise ValueError(f"{name!r} is not one of the 20 classes")
            labels.append(_CLASSES.index(name.lower()))
            boxes.append([_corner(item, key) for key in ("xmin", "ymin", "xmax", "ymax")])
            difficult.append(item.findtext("difficult", "").strip() == "1")
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise RecordError(f"{path}: {error}. Correct the annotation file.") from None
    return {
        "boxes": np.array(boxes, np.float32).reshape(-1, 4),
        "boxes_category": np.array(labels, np.int32),
        "difficult": np.array(difficult, bool),
    }


def _corner(item: ElementTree.Element, key: str) -> float:
    text = item.findtext(f"bndbox/{key}", "")
    with contextlib.suppress(ValueError):
        if math.isfinite(value := float(text)):
            return value
    raise ValueError(f"a box's {key} is {text!r:.40}, not a number")


def _read_mask(path: Path, image: Image, packing: bool) -> Image | NDArray[Any]:
    mask = read_image(path)
    if (mask.width, mask.height) != (image.width, image.height):
        raise RecordError(
            f"{path} is {mask.width}x{mask.height}, but its image is {image.width}x{image.height}. "
            "Replace one of them."
        )
    try:
        labels = mask.decode("NATIVE")
    except ImageError as error:
        raise ImageError(f"{path}: {error}") from None
    if labels.shape[2] == 1:
        return mask if packing else labels
    labels = _labels_of_colors(mask.decode("RGB"))
    return Image(cv2.imencode(".png", labels)[1].tobytes()) if packing else labels


def _labels_of_colors(pixels: NDArray[Any]) -> NDArray[Any]:
    """For a mask that was saved without its palette."""
    if (pixels == pixels[:, :, :1]).all() and not (pixels == 128).any():
        return pixels[:, :, :1].copy()  # Labels in each channel. VOC's one grey is 128.
    labels = np.full((*pixels.shape[:2], 1), _VOID, np.uint8)
    for label in range(len(_CLASSES)):
        # The palette deals a label's bits to red, green and blue in turn, from the top bit down.
        color = [(label >> at & 1) << 7 | (label >> at + 3 & 1) << 6 for at in range(3)]
        labels[(pixels == color).all(axis=2)] = label
    return labels
