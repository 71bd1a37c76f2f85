"""The lines of a YOLO label file as the fields of `pack coco`."""

from __future__ import annotations

import json
import re
from typing import Any

import numpy as np

from recordio import RecordError
from recordio._common import Array, counted
from recordio._format import BOX_LABELS

from ..spelling import whole_number

_SLACK = 0.5  # Tools leave a box a little outside the frame, but a pixel's number is far outside.


def objects_in(
    text: str, size: tuple[int, int], classes: int, keypoints: tuple[int, ...]
) -> dict[str, object]:
    """`size` is the image's width and height. Coordinates in the text are shares of those."""
    labels, boxes, areas, polygons, points = [], [], [], [], []
    for number, line in enumerate(text.splitlines(), 1):
        if not (line := line.strip(" \t\ufeff\x1a")) or line.startswith("#"):
            continue
        try:
            label, numbers = _numbers(line, classes)
            box, outline = _shape(numbers, keypoints)
            points.append(_keypoints(numbers[4:], keypoints, size))
        except ValueError as error:
            raise RecordError(f"line {number}: {error}") from None
        labels.append(label)
        boxes.append(box * size)
        areas.append(
            np.ptp(box * size, axis=0).prod() if outline is None else _area(outline * size)
        )
        polygons.append(None if outline is None else [(outline * size).round(4).ravel().tolist()])
    fields: dict[str, object] = {
        "boxes": np.array(boxes, np.float32).reshape(-1, 4),
        BOX_LABELS: np.array(labels, np.int32) + 1,
    }
    if keypoints[0]:
        fields["keypoints"] = np.array(points, np.float32).reshape(-1, keypoints[0], 3)
    return fields | {
        "category_id": np.array(labels, np.int64),
        "iscrowd": np.zeros(len(labels), bool),
        "area": np.array(areas, np.float64),
        "segmentation": json.dumps(polygons, separators=(",", ":")),
    }


def _numbers(line: str, classes: int) -> tuple[int, Array]:
    """Commas part the numbers where nothing else does, and are otherwise decimal."""
    cells = [cell.rstrip(",") for cell in re.split(r"[\s;]+", line) if cell]
    first, *rest = cells[0].split(",") if len(cells) == 1 else cells
    if (label := whole_number(first)) is None or not 0 <= label < classes:
        raise ValueError(f"{first!r:.40} is not the number of a class, from 0 to {classes - 1}")
    try:
        return label, np.array([float(cell.replace(",", ".")) for cell in rest])
    except ValueError:
        raise ValueError(f"{line!r:.60} is not a class followed by numbers") from None


def _shape(numbers: Array, keypoints: tuple[int, ...]) -> tuple[Array, Array | None]:
    """The corners of the box, and the points of the polygon if it is one."""
    found, wanted = counted(len(numbers), "number"), 4 + keypoints[0] * keypoints[1]
    if len(numbers) == wanted:
        centre, sides = _shares(numbers[:4]).reshape(2, 2)
        if (sides < 0).any():
            raise ValueError("its box has a negative width or height")
        return np.array([centre - sides / 2, centre + sides / 2]), None
    if keypoints[0]:
        raise ValueError(f"it has {found} after the class, but kpt_shape asks for {wanted}")
    if len(numbers) < 6 or len(numbers) % 2:
        raise ValueError(
            f"it has {found} after the class, but a box has 4 and a polygon 2 for each point "
            "(keypoints need a kpt_shape in data.yaml, and a confidence must be removed)"
        )
    outline = _shares(numbers).reshape(-1, 2)
    return np.array([outline.min(0), outline.max(0)]), outline


def _shares(numbers: Array) -> Array:
    for number in numbers.flat:
        if not -_SLACK < number < 1 + _SLACK:
            raise ValueError(f"{number:g} is no share of the image's size, from 0 to 1")
    return numbers


def _keypoints(numbers: Array, shape: tuple[int, ...], size: tuple[int, int]) -> Array:
    """Without a visibility, a point that is missing lies at or below zero."""
    if not shape[0]:
        return np.zeros((0, 3))
    given = numbers.reshape(shape)
    is_there = (given >= 0).all(1) & given.any(1)
    visibility: Any = given[:, 2] if shape[1] == 3 else 2.0 * is_there
    places = _shares(np.where(visibility[:, None] > 0, given[:, :2], 0)) * size
    return np.column_stack([places, visibility])


def _area(outline: Array) -> float:
    x, y = outline.T
    return float(abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2)
