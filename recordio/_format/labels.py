"""The fields that hold labels, and several labels as a bool for each class."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

LABEL = "class/label"
BOX_LABELS = "boxes_category"  # An array with the class of each object in an image.
LABEL_FIELDS = LABEL, BOX_LABELS


def multi_hot(labels: list[int], classes: int) -> NDArray[np.bool_]:
    value = np.zeros(classes, bool)
    value[labels] = True
    return value


def hot_labels(value: object, classes: Sequence[object]) -> list[int] | None:
    """The labels in a value that `multi_hot` made for these classes, or None for another value."""
    if isinstance(value, np.ndarray) and value.dtype == bool and value.shape == (len(classes),):
        return list(map(int, np.flatnonzero(value)))
    return None
