"""From the records of `pack coco` and `pack yolo` to what detection models take."""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from loader._common import Sample
from loader._pipeline import Roles, Step, Trait, VisionTransform, find_fields, with_values
from loader._pixels import as_plan, rendered
from recordio._common import Array, require
from recordio._format import BOX_LABELS

_SHAPES = "segmentation"


class _OnObjects(VisionTransform):
    """A transform of the objects in an image. It reads the image's size, but not its pixels."""

    _traits = Trait.TAKES_SAMPLES

    @abstractmethod
    def _changed(self, sample: Sample, places: dict[str, Any], size: tuple[int, int]) -> Sample:
        """`places` has the first field of each role, and `size` is (height, width)."""

    def _as_step(self, planar: bool) -> Step:
        return partial(self._step, planar)

    def _step(self, planar: bool, sample: Sample) -> Sample:
        places = {role: place for place, role in reversed(find_fields(sample, self._own_order))}
        if not {"image", "boxes"} <= places.keys():
            raise ValueError(
                f'{type(self).__name__} needs an image and a field "boxes", or an `order` that '
                "gives those roles"
            )
        image = as_plan(sample[places["image"]], planar)
        return self._changed(sample, places, (image.height, image.width))

    def _require(self, sample: Sample, *names: str) -> None:
        if not (isinstance(sample, Mapping) and sample.keys() >= {*names}):
            raise ValueError(
                f"{type(self).__name__} needs a dict with the fields {names}. Open a dataset from "
                "`pack coco` or `pack yolo` without `fields=`, which makes its samples tuples."
            )

    def apply(self, input: Sample) -> Sample:
        return rendered(self._step(False, input))


class DecodeMasks(_OnObjects):
    """Replaces the field "segmentation" with "masks": uint8 of shape (objects, height, width).

    It must come before the image is moved, and the masks then move with it. An object that has no
    polygon and no run lengths gets its box. It needs the `coco` extra.
    """

    _traits = Trait.TAKES_SAMPLES | Trait.NEEDS_UNMOVED_PIXELS

    def __init__(self, *, order: Roles | None = None) -> None:
        super().__init__(order)
        require("pycocotools.mask", "coco")

    def _changed(self, sample: Sample, places: dict[str, Any], size: tuple[int, int]) -> Sample:
        self._require(sample, _SHAPES)
        pairs = zip(json.loads(sample[_SHAPES]), sample[places["boxes"]], strict=True)
        masks = np.array([_mask(*pair, size) for pair in pairs], np.uint8).reshape(-1, *size)
        others = {name: value for name, value in sample.items() if name != _SHAPES}
        return {**others, "masks": masks}


def _mask(shape: Any, box: Array, size: tuple[int, int]) -> Array:
    coco, (left, top, right, bottom) = require("pycocotools.mask", "coco"), box.tolist()
    if isinstance(shape, dict):
        if tuple(shape["size"]) != size:
            raise ValueError(
                f"a mask's run lengths are for {shape['size']}, but its image is {size}"
            )
        runs = coco.frPyObjects(shape, *size) if isinstance(shape["counts"], list) else shape
    else:  # pycocotools would take a polygon of two points for a box.
        polygons = [polygon for polygon in shape or () if len(polygon) >= 6]
        outline = [left, top, right, top, right, bottom, left, bottom]
        runs = coco.merge(coco.frPyObjects(polygons or [outline], *size))
    mask: Array = coco.decode(runs)
    return mask


class SanitizeBoundingBoxes(_OnObjects):
    """Clips boxes to the image, and drops the objects whose box is then too small.

    Keypoints outside the image become unseen. Every array or list that is as long as the boxes,
    apart from the image and its mask, loses the same rows. If that is too many, `labels_getter` is
    a function of the sample that gives the right ones.
    """

    def __init__(
        self,
        min_size: float = 1.0,
        min_area: float = 1.0,
        labels_getter: Callable[[Sample], Any] | str = "default",
        *,
        order: Roles | None = None,
    ) -> None:
        super().__init__(order)
        if not (min_size > 0 and min_area > 0):
            raise ValueError(
                f"min_size and min_area must be above 0, not {min_size} and {min_area}"
            )
        if labels_getter != "default" and not callable(labels_getter):
            raise ValueError(f'labels_getter is "default" or a function, not {labels_getter!r}')
        self.min_size, self.min_area, self.labels_getter = min_size, min_area, labels_getter

    def _changed(self, sample: Sample, places: dict[str, Any], size: tuple[int, int]) -> Sample:
        boxes, limits = np.asarray(sample[places["boxes"]]).reshape(-1, 4), size[::-1]
        boxes = boxes.clip(0, limits * 2).astype(boxes.dtype)
        sides = boxes[:, 2:] - boxes[:, :2]
        is_kept = (sides >= self.min_size).all(1) & (sides.prod(1) >= self.min_area)
        fields = {**self._of_objects(sample, places, len(boxes)), places["boxes"]: boxes}
        if "keypoints" in places:
            points = fields[places["keypoints"]] = np.array(sample[places["keypoints"]])
            points[~((points[..., :2] >= 0) & (points[..., :2] <= limits)).all(-1)] = 0
        return with_values(sample, list(fields), [_rows(it, is_kept) for it in fields.values()])

    def _of_objects(self, sample: Sample, places: dict[str, Any], count: int) -> dict[Any, Any]:
        is_dict = isinstance(sample, Mapping)
        fields = dict(sample.items() if is_dict else enumerate(sample))
        own = {places.get(role) for role in ("masks", "keypoints", "polygons")} | {_SHAPES}
        if callable(self.labels_getter):
            named = self.labels_getter(sample)
            named = named if isinstance(named, tuple) else (named,)
            return {at: it for at, it in fields.items() if at in own or any(it is x for x in named)}
        # In a tuple, a list is likelier to be the `info` of a vision dataset.
        kinds = (np.ndarray, list) if is_dict else np.ndarray
        others = fields.keys() - {places["image"], places.get("mask")}
        own |= {
            at for at in others if isinstance(fields[at], kinds) and _has_rows(fields[at], count)
        }
        return {at: it for at, it in fields.items() if at in own}


def _has_rows(value: Array | list[Any], count: int) -> bool:
    return getattr(value, "ndim", 1) > 0 and len(value) == count


def _rows(value: Any, is_kept: Array) -> Any:
    if isinstance(value, str):
        return json.dumps(_rows(json.loads(value), is_kept))
    if isinstance(value, np.ndarray):
        return value[is_kept]
    return type(value)(item for item, keeps in zip(value, is_kept, strict=True) if keeps)


class ToDetectionTarget(_OnObjects):
    """Gives (image, target), where the target is the dict that torchvision's detection models take.

    Crowds are left out, and boxes are made valid, as `SanitizeBoundingBoxes` does.
    """

    _traits = Trait.TAKES_SAMPLES | Trait.RESHAPES_SAMPLE

    def __init__(self, *, order: Roles | None = None) -> None:
        super().__init__(order)

    def _changed(self, sample: Sample, places: dict[str, Any], size: tuple[int, int]) -> Sample:
        self._require(sample, BOX_LABELS)
        if "masks" in sample and "masks" not in places:
            raise ValueError(
                'the field "masks" did not move with the image: it needs the image\'s size, or '
                'the role "masks" in `order`'
            )
        sample = SanitizeBoundingBoxes(1e-3, 1e-3)._changed(sample, places, size)
        boxes = sample[places["boxes"]].astype(np.float32)
        drawn = [role for role in ("masks", "keypoints") if role in places]
        target: dict[str, Array] = {
            "boxes": boxes,
            "labels": np.asarray(sample[BOX_LABELS], np.int64),
            "area": (boxes[:, 2:] - boxes[:, :2]).prod(1),
            "iscrowd": np.asarray(sample.get("iscrowd", np.zeros(len(boxes))), np.int64),
            **{it: np.asarray(sample[places[it]]) for it in drawn},
        }
        target = {name: values[target["iscrowd"] == 0] for name, values in target.items()}
        identity = {"image_id": sample["image_id"]} if "image_id" in sample else {}
        return sample[places["image"]], target | identity
