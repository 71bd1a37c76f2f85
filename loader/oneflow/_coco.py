"""COCOReader: image files with their boxes, labels and polygons."""

from __future__ import annotations

import itertools
import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loader._common import whole_number
from loader._files import CocoImage, read_coco
from loader._order import Share, given_world, job_world
from loader.oneflow._arguments import order_seed, require_local
from loader.oneflow._feed import Reader
from loader.oneflow._rendering import Batch
from recordio import RecordError, StorageError
from recordio._common import derive_key, permute

Arrays = list[NDArray[Any]]
Outputs = tuple[Arrays, NDArray[np.int64], NDArray[np.int32], Arrays, Arrays, Arrays, Arrays]

_LEAST_KEYPOINTS = 10


def _is_annotated(image: CocoImage) -> bool:
    objects = [found for found in image.annotations if not found.iscrowd]
    if not any(min(found.bbox[2:]) > 1 for found in objects):
        return False
    visible = sum(found.visible_keypoints for found in objects)
    return objects[0].keypoints is None or visible >= _LEAST_KEYPOINTS


def _targets(image: CocoImage) -> Arrays:
    """Boxes, labels, polygon points, and each point's (point, polygon, object) numbers."""
    objects = [found for found in image.annotations if not found.iscrowd]
    boxes = np.array([found.bbox for found in objects], np.float32).reshape(-1, 4)
    boxes[:, 2:] = boxes[:, :2] + np.maximum(boxes[:, 2:] - 1, 0)
    boxes = boxes.clip(0, np.array([image.width - 1, image.height - 1] * 2, np.float32))
    kept = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    objects = list(itertools.compress(objects, np.ravel(kept)))
    points: list[float] = []
    index: list[tuple[int, int, int]] = []
    for number, found in enumerate(objects):
        polygons = found.segmentation if isinstance(found.segmentation, list) else []
        for place, polygon in enumerate(polygons):
            points += polygon
            index += [(point, place, number) for point in range(len(polygon) // 2)]
    return [
        boxes[kept],
        np.array([found.label for found in objects], np.int32),
        np.array(points, np.float32).reshape(-1, 2),
        np.array(index, np.int32).reshape(-1, 3),
    ]


class _CocoBatch(Batch):
    def __init__(self, folder: Path, images: list[CocoImage]) -> None:
        super().__init__()
        self._folder = folder
        self._images = images

    def load(self) -> None:
        images = self._images
        ids = np.array([image.id for image in images], np.int64)
        sizes = np.array([(image.height, image.width) for image in images], np.int32)
        boxes, labels, points, index = map(list, zip(*map(_targets, images), strict=True))
        files = list(map(self._file, images))
        self.outputs: Outputs = files, ids, sizes, boxes, labels, points, index

    def _file(self, image: CocoImage) -> NDArray[np.int8]:
        path = self._folder / image.file_name
        try:
            return np.fromfile(path, np.int8)
        except OSError as error:
            raise StorageError(
                f"cannot read {path}, the file of image {image.id}: {error.strerror}. "
                "Check that image_dir goes with the annotation file."
            ) from None


def _epochs(images: list[CocoImage], share: Share, seed: int | None) -> Iterator[CocoImage]:
    positions, _ = share.positions(0, share.length)
    for epoch in itertools.count():
        key = derive_key("coco", seed, epoch)
        order = positions if seed is None else permute(positions, len(images), key)
        yield from map(images.__getitem__, order.tolist())


def _grouped(images: Iterator[CocoImage], size: int, by_shape: bool) -> Iterator[list[CocoImage]]:
    """Batches in the order of their first images, each of one height // width if `by_shape`."""
    begun: deque[list[CocoImage]] = deque()
    filling: dict[int, list[CocoImage]] = {}
    for image in images:
        group = image.height // image.width if by_shape else 0
        if group not in filling:
            begun.append(filling.setdefault(group, []))
        filling[group].append(image)
        if len(filling[group]) == size:
            del filling[group]
        while begun and len(begun[0]) == size:
            yield begun.popleft()


class COCOReader(Reader[_CocoBatch]):
    """Each call gives the next `batch_size` images of a COCO dataset, wrapping round for ever.

    The result is (files, ids, sizes, boxes, labels, points, point_index). `ids` is (N,) int64 and
    `sizes` (N, 2) int32, as (height, width). The others are lists with an array for each image:
    the file's bytes as int8; (k, 4) float32 inclusive corners, clipped to the image; (k,) int32
    labels from 1; (p, 2) float32 points of polygons; (p, 3) int32 (point, polygon, object).
    Crowds, and objects whose box ends up empty, are left out.

    With `group_by_aspect_ratio`, a batch's images share their height // width. Ranks take every
    nth image with `stride_partition`, and else one run each. `num_workers` threads read ahead.
    """

    def __init__(
        self,
        annotation_file: str | os.PathLike[str],
        image_dir: str | os.PathLike[str],
        batch_size: int,
        shuffle: bool = True,
        random_seed: int | None = None,
        group_by_aspect_ratio: bool = True,
        remove_images_without_annotations: bool = True,
        stride_partition: bool = True,
        device: object = None,
        placement: object = None,
        sbp: object = None,
        *,
        num_workers: int | None = None,
        world_size: int | None = None,
        rank: int | None = None,
    ) -> None:
        require_local(device, placement, sbp)
        size, folder = whole_number("batch_size", batch_size, 1), Path(image_dir)
        world = given_world(world_size, rank) or job_world()
        if not folder.is_dir():
            raise StorageError(f"{folder} is not a folder. Give the one with the images in it.")
        listed = read_coco(annotation_file, folder).images
        if listed and isinstance(listed[0].id, str):
            raise RecordError(
                f"the image ids in {os.fspath(annotation_file)} are text, and COCOReader gives ids "
                "as int64. Number them, or read the file with loader.dataset.COCO."
            )
        images = [*filter(_is_annotated, listed)] if remove_images_without_annotations else listed
        if not images:
            remedy = "Pass remove_images_without_annotations=False" if listed else "Check the path"
            raise RecordError(f"{os.fspath(annotation_file)} has no annotated image. {remedy}.")
        share = Share(len(images), (), world, contiguous=not stride_partition)
        stream = _epochs(images, share, order_seed(random_seed, world) if shuffle else None)
        groups = _grouped(stream, size, group_by_aspect_ratio)
        super().__init__((_CocoBatch(folder, group) for group in groups), num_workers)

    def __call__(self) -> Outputs:
        return self._take().outputs
