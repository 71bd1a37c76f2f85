"""What the commands know about record values."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Mapping, Sequence

import numpy as np

from recordio import Image, ImageError
from recordio._common import Value
from recordio._format import LABEL, NARROW_FLOATS, hot_labels
from recordio._image import formats

LABEL_NAMES = (LABEL, "label", "labels", "y")

_LONGEST_DECIMAL_BITS = 10_000  # Python refuses to print an int of over 4,300 digits.


def as_image(value: object) -> Image | None:
    """An image, or the bytes of an image file, which is how plain OneFlow parts hold one."""
    if isinstance(value, bytes) and formats.is_image(value):
        with contextlib.suppress(ImageError):
            return Image(value)
    return value if isinstance(value, Image) else None


def as_label(value: object) -> int | None:
    """The value as one whole number, if it is one."""
    if isinstance(value, np.ndarray | np.generic) and value.size == 1 and value.dtype.kind in "iu":
        return int(value.item())
    return value if type(value) is int and value.bit_length() <= 64 else None


def labels_in(value: object, classes: Sequence[str]) -> list[int] | None:
    """The label that a value is, or those that it marks with a bool for each class."""
    label = as_label(value)
    return hot_labels(value, classes) if label is None else [label]


def label_field(record: Mapping[str, object], classes: Sequence[str]) -> str | None:
    """The field that most likely holds the record's class or classes."""
    return next((it for it in LABEL_NAMES if labels_in(record.get(it), classes) is not None), None)


def class_name(label: int | None, classes: Sequence[str]) -> str | None:
    return classes[label] if label is not None and 0 <= label < len(classes) else None


def to_json(value: object) -> object:
    """The value in standard JSON. What that has no form for becomes text."""
    if isinstance(value, Image):
        size = {"width": value.width, "height": value.height, "bytes": len(value.data)}
        return {"format": value.format, **size}
    if isinstance(value, np.ndarray | np.generic):
        if names := value.dtype.names:
            rows: Value = value
            if value.ndim:
                return list(map(to_json, rows))
            return {name: to_json(rows[name]) for name in names}
        if value.dtype.name in NARROW_FLOATS:
            value = value.astype(np.float32)  # It holds each exactly.
        is_exact = value.dtype.kind in "biuSU" or value.dtype.char in "efd"
        return to_json((value if is_exact else value.astype(str)).tolist())
    if isinstance(value, list):
        return list(map(to_json, value))
    if isinstance(value, dict):
        return {key: to_json(item) for key, item in value.items()}
    if isinstance(value, bytes):
        return value.decode("utf-8", "surrogateescape")
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if isinstance(value, int) and value.bit_length() > _LONGEST_DECIMAL_BITS:
        return hex(value)
    return value if isinstance(value, str | int | float | None) else str(value)
