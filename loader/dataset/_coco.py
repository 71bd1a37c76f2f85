"""COCO, from an annotation file and a folder of images."""

from __future__ import annotations

import json
import marshal
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loader._common import Stage, digest, flag, pytorch_keywords
from loader._files import CocoAnnotation, CocoFile, CocoImage, read_coco
from loader.dataset._download import MissingFilesError, Root
from loader.dataset._image_files import AnnotatedImages, read_image
from recordio import Image, RecordError

_LEAST_VISIBLE_KEYPOINTS = 10


class COCO(AnnotatedImages):
    """The images of `ann_file` by ascending id, found in `root`, with the fields in `order`.

    Boxes are float32 (x1, y1, x2, y2), unclipped. Labels run from 1 by ascending category id.
    `remove_images_without_annotations` drops crowds and empty boxes, then the images left with
    none or, where `order` has keypoints, with fewer than ten visible ones.
    """

    supported_order = ("image", "boxes", "boxes_category", "keypoints", "info")

    @pytorch_keywords(annFile="ann_file")
    def __init__(
        self,
        root: Root,
        ann_file: Root,
        remove_images_without_annotations: bool = False,
        *,
        order: Sequence[str] | None = None,
        color: str = "RGB",
        transform: Stage | None = None,
        target_transform: Stage | None = None,
    ) -> None:
        super().__init__(order, color, transform, target_transform)
        flag("remove_images_without_annotations", remove_images_without_annotations)
        self.root = Path(root).expanduser().absolute()
        if not self.root.is_dir():
            raise MissingFilesError(f"{self.root} is not a folder. Give that of the images.")
        file = read_coco(Path(ann_file).expanduser(), self.root)
        self._keypoints = _keypoints_per_object(file)
        if "keypoints" in self.order and not self._keypoints:
            raise ValueError(f"{ann_file} has no keypoints; use a file such as person_keypoints_*")
        images = file.images
        if remove_images_without_annotations:
            images = list(filter(self._is_annotated, map(_without_crowds, images)))
        self.ids = [image.id for image in images]
        self.classes = file.classes
        self.class_names = tuple(self.classes[1:])
        by_label = dict(enumerate((category.id for category in file.categories), 1))
        self.contiguous_category_id_to_json_id = by_label
        self.json_category_id_to_contiguous_id = {id: label for label, id in by_label.items()}
        is_text = any(isinstance(id, str) for id in by_label.values())
        self._category_ids = np.array(list(by_label.values()), str if is_text else np.int64)
        self._labels_in_use = {item.label for image in images for item in image.annotations}
        self.fingerprint = digest(
            file.digest, np.array(self.ids), remove_images_without_annotations
        )
        self._files = [(image.file_name, image.height, image.width) for image in images]
        # As Python objects, train2017 takes gigabytes, which each forked worker would copy.
        self._objects = [marshal.dumps(list(map(tuple, image.annotations))) for image in images]

    def _is_annotated(self, image: CocoImage) -> bool:
        if "keypoints" not in self.order:
            return bool(image.annotations)
        return sum(item.visible_keypoints for item in image.annotations) >= _LEAST_VISIBLE_KEYPOINTS

    def __len__(self) -> int:
        return len(self.ids)

    def get_img_info(self, index: int) -> dict[str, Any]:
        """An image's id, file_name, height and width, without reading it."""
        name, height, width = self._files[index]
        return {"id": self.ids[index], "file_name": name, "height": height, "width": width}

    def _image(self, index: int) -> tuple[Image, Path, str]:
        name, height, width = self._files[index]
        path = self.root / name
        image = read_image(path)
        if (image.height, image.width) != (height, width):
            is_turned = (image.height, image.width) == (width, height)
            remedy = "its EXIF orientation" if is_turned else "whether it was resized"
            raise RecordError(
                f"{path} is {image.width}x{image.height}, but is annotated as {width}x{height}, so "
                f"its boxes would be misplaced. Check {remedy}."
            )
        return image, path, name

    def _annotations(self, index: int, image: Image, packing: bool) -> dict[str, object]:
        items = list(map(CocoAnnotation._make, marshal.loads(self._objects[index])))
        boxes = np.array([item.bbox for item in items], np.float32).reshape(-1, 4)
        boxes[:, 2:] += boxes[:, :2]
        labels = np.array([item.label for item in items], np.int32)
        fields: dict[str, object] = {"boxes": boxes, "boxes_category": labels}
        if self._keypoints:
            fields["keypoints"] = _keypoints(items, self._keypoints)
        if packing:
            shapes = [item.segmentation for item in items]
            fields["category_id"] = self._category_ids[labels - 1]
            fields["iscrowd"] = np.array([item.iscrowd for item in items], bool)
            fields["area"] = np.array([item.area for item in items], np.float64)
            fields["segmentation"] = json.dumps(shapes, separators=(",", ":"))
            fields["image_id"] = self.ids[index]
        return fields


def _without_crowds(image: CocoImage) -> CocoImage:
    kept = [item for item in image.annotations if not item.iscrowd and min(item.bbox[2:]) > 0]
    return image._replace(annotations=kept)


def _keypoints_per_object(file: CocoFile) -> int:
    """Categories may differ in it, and then the largest counts."""
    found = (len(item.keypoints or ()) // 3 for image in file.images for item in image.annotations)
    return max({*found, *(category.keypoints for category in file.categories)}, default=0)


def _keypoints(items: list[CocoAnnotation], count: int) -> NDArray[np.float32]:
    """A point that an object lacks is (0, 0, 0), which is how COCO marks an unlabelled one."""
    points = np.zeros((len(items), 3 * count), np.float32)
    for row, item in zip(points, items, strict=True):
        row[: len(item.keypoints or ())] = item.keypoints or ()
    return points.reshape(len(items), count, 3)
