"""Draws a record's boxes, masks and keypoints on its image."""

from __future__ import annotations

import contextlib
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from loader import transform
from loader._pipeline import annotation_role
from recordio import Image
from recordio._common import Array
from recordio._format import BOX_LABELS

Sample = dict[str, Any]

_FAR = 1 << 14  # OpenCV takes coordinates of 32 bits.


def annotations_of(record: Sample, field: str, pixels: Array) -> Sample:
    """Those fields that fit the image, under the names by which transforms move them."""
    found: Sample = {}
    for name, value in record.items():
        role = "" if name == field else annotation_role(name) or ""
        if role == "mask" and isinstance(value, Image):
            value = value.decode("NATIVE")
        shape = value.shape if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" else ()
        if (role, shape[1:][-1:]) in (("boxes", (4,)), ("keypoints", (3,))) or (
            role == "mask" and shape[:2] == pixels.shape[:2] and len(shape) < 4
        ):
            found[role] = value
    others = {it: record[it] for it in (BOX_LABELS, "segmentation") if record.get(it) is not None}
    return {**found, **others} if "boxes" in found else found


def with_masks(sample: Sample) -> Sample:
    """Without pycocotools, or for text of another kind, only the boxes are drawn."""
    if "[[" in (text := str(sample.get("segmentation"))) or "counts" in text:
        with contextlib.suppress(ImportError, ValueError, TypeError, KeyError):
            return dict(transform.DecodeMasks()(sample))
    return sample


def _colors(numbers: Array) -> Array:
    """Bright ones, that differ much between neighbouring numbers."""
    hsv = np.full((numbers.size, 1, 3), 255, np.uint8)
    hsv[:, 0, 0] = numbers.ravel().astype(np.int64) * 158 % 256
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL).reshape(*numbers.shape, 3) if hsv.size else hsv


def _places(points: Array) -> list[list[int]]:
    return list(np.nan_to_num(points).clip(-_FAR, _FAR).round().astype(int).tolist())


def _write_class(pixels: Array, box: list[int], label: int, classes: Sequence[str]) -> None:
    """In the box's corner. OpenCV's font lacks other scripts, so such a name gives its number."""
    name = classes[label] if 0 <= label < len(classes) else ""
    text = name if name and name.isascii() and name.isprintable() else str(label)
    if box[2] > 0 and box[3] > 0:
        corner = max(box[0], 0) + 2, max(box[1], 0) + 10
        (width, _), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.35, 1)
        cv2.rectangle(pixels, (corner[0] - 1, corner[1] - 9, width + 2, 12), (0, 0, 0), cv2.FILLED)
        cv2.putText(pixels, text, corner, cv2.FONT_HERSHEY_SIMPLEX, 0.35, (255, 255, 255))


def annotated(sample: Sample, classes: Sequence[str]) -> Array:
    pixels: Array = sample["image"].copy()
    boxes = sample.get("boxes", np.zeros((0, 4))).reshape(-1, 4)
    labels = np.ravel(sample.get(BOX_LABELS, ()))
    is_labelled = len(labels) == len(boxes) and labels.dtype.kind in "iu"
    colors = _colors(labels if is_labelled else np.zeros(len(boxes)))
    tints = list(zip(sample.get("masks", ()), colors, strict=False))
    if "mask" in sample:
        regions = np.nan_to_num(np.atleast_3d(sample["mask"]).sum(2, float))
        tints.append((regions, _colors(regions[regions != 0])))
    for mask, color in tints:
        pixels[mask != 0] = pixels[mask != 0] // 2 + color.reshape(-1, 3) // 2
    for box, color in zip(_places(boxes), colors.tolist(), strict=True):
        cv2.rectangle(pixels, box[:2], box[2:], color)
    if is_labelled:
        for box, label in zip(_places(boxes), labels.tolist(), strict=True):
            _write_class(pixels, box, label, classes)
    points = sample.get("keypoints", np.zeros((0, 3))).reshape(-1, 3)
    for place in _places(points[points[:, 2] > 0, :2]):
        cv2.circle(pixels, place, 2, (255, 255, 255), cv2.FILLED)
    return pixels
