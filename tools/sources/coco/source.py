"""A COCO annotation file and its images as records."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from loader._files import Tally, Walk
from loader.dataset import COCO
from recordio import RecordError

from ..files import stamp_of
from ..listing import ListedSource, Listing
from ..passed_over import passed_over
from ..recode import Recoder
from .categories import aligned


class CocoSource(ListedSource):
    """A row is an image's position in the dataset."""

    def __init__(self, annotations: str, images: str, drop_empty: bool, keep_going: bool) -> None:
        self._images = images
        self._dataset = COCO(
            images, annotations, drop_empty, order=("image", "boxes", "boxes_category")
        )
        self.classes = self._dataset.classes
        self._labels = np.arange(len(self.classes), dtype=np.int32)  # By the file's own labels.
        self._is_aligned = False
        self.recode = Recoder()
        self.listing = Listing(keep_going)
        if not len(self._dataset):
            kind = "images with objects" if drop_empty else "images"
            raise RecordError(f"{annotations} lists no {kind}, so there is nothing to pack.")
        if not any(os.path.exists(self.name([index])) for index in range(len(self._dataset))):
            raise RecordError(
                f"none of the images in {annotations} is in {images}, starting with "
                f"{self.name([0])}. Give the folder that their file_name starts from."
            )
        for index in range(len(self._dataset)):
            try:
                self.listing.add([index], stamp_of(os.stat(self.name([index]))))
            except OSError as error:
                self.listing.refuse(self.name([index]), error.strerror)
            except UnicodeEncodeError as error:
                cause = f"no file can have this name in {error.encoding}, this locale's encoding"
                self.listing.refuse(self.name([index]), cause)

    def align(self, known: list[str], owner: str) -> None:
        """Give each category the label that its name has in `known`, the classes of `owner`."""
        labels = aligned(self.classes, self._dataset._labels_in_use, known, owner)
        self.classes, self._labels, self._is_aligned = known, np.array(labels, np.int32), True

    def name(self, row: list[Any]) -> str:
        return os.path.join(self._images, self._dataset.get_img_info(row[0])["file_name"])

    def load(self, row: list[Any]) -> dict[str, Any]:
        try:
            record: dict[str, Any] = self._dataset.as_record(row[0])
        except RecordError as error:  # The pack names the file itself.
            path = self._dataset.root / self._dataset.get_img_info(row[0])["file_name"]
            raise type(error)(
                str(error).removeprefix(f"{path}: ").replace(str(path), "it")
            ) from None
        record["boxes_category"] = self._labels[record["boxes_category"]]
        if self.recode.background is not None:
            record["encoded"] = self.recode(bytes(record["encoded"]))
        return record

    def source_id(self) -> str:
        return self.listing.source_id(self._dataset.fingerprint, self.classes, self.recode)

    def notes(self, output: str) -> list[str]:
        infos = map(self._dataset.get_img_info, range(len(self._dataset)))
        packed, others = {os.path.normpath(info["file_name"]) for info in infos}, Tally()
        for found in Walk(self._images, output):
            if os.path.normpath(found.path) not in packed:
                others.add(found.path)
        notes = passed_over(others, "image", "not annotated")
        ids = self._dataset.contiguous_category_id_to_json_id
        if not self._is_aligned and any(label != id for label, id in ids.items()):
            notes.append(
                "The labels count this file's categories, and differ from their ids. A split that "
                "lists other categories gets the same labels only with --classes-from."
            )
        return notes
