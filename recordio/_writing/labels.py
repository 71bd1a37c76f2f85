"""Refuses a derived dataset in which a label would name no class."""

import numpy as np

from recordio._common import Indices, RecordError, Value
from recordio._format import present_type
from recordio._reading import Store, shapes_of, values_of


def check_labels(column: Value, classes: int) -> None:
    _check(_highest_in(column, 2), classes)


def check_kept_labels(base: Store, field: str, kept: Indices | None, classes: int) -> None:
    rows = slice(None) if kept is None else kept
    if present_type(base.index.fields[field]) != "array[bool]":
        check_labels(values_of(base, field)[rows], classes)
    elif (shapes := shapes_of(base, field)[rows]).shape[1] == 1:  # A bool for each class.
        _check(shapes.max(initial=0) - 1, classes)


def _highest_in(value: Value, axes: int) -> int:
    """Of a label or a list of them. What has more `axes`, such as a mask, holds no labels."""
    if isinstance(value, np.ndarray) and value.dtype != object:
        is_labels = value.dtype.kind in "iu" and value.ndim <= axes
        return int(np.ma.compressed(value).max(initial=0)) if is_labels else 0
    if isinstance(value, list | tuple | range | np.ndarray) and axes:
        return max((_highest_in(item, axes - 1) for item in value), default=0)
    return int(value) if isinstance(value, int | np.integer) else 0


def _check(highest: int, classes: int) -> None:
    if highest >= classes:
        raise RecordError(
            f"the label {highest} is not one of the {classes} classes. Correct it, or give derive "
            "a longer list as classes=."
        )
