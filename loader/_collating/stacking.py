"""Joins one field's values into an array, and refuses any that would change on the way."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loader._collating.paths import Path, key_of, name_of
from loader._common import Sample
from recordio._workers import Empty

NUMBERS = bool, int, float, complex, np.number, np.bool_


def type_names(values: Sequence[object]) -> str:
    return " and ".join(sorted({type(value).__name__ for value in values}))


def ragged(path: Path, what: str, found: Sequence[object]) -> ValueError:
    pad, listed = (
        (f'{{{key_of(path)!r}: "pad"}}', f'{{{path[0]!r}: "list"}}')
        if path
        else ('"pad"', '"list"')
    )
    return ValueError(
        f"cannot stack {name_of(path)}: it has {what} {', '.join(map(str, found[:8]))}. Make them "
        f"equal with a transform, or pass collator=Collator({pad}) or Collator({listed})."
    )


def are_single_values(values: Sequence[Sample], path: Path) -> bool:
    """Whether these are lists of numbers or of text, rather than lists of fields."""
    if not isinstance(values[0], list):
        return False
    kinds = set().union(*map(_item_types, values))
    are_numbers = all(issubclass(kind, NUMBERS) for kind in kinds)
    if path:
        return are_numbers or all(issubclass(kind, str) for kind in kinds)
    # A whole sample, such as [0.5, 1] or [[7, 8], 1], is likelier to be an input and its label.
    forms = {type(item) for value in values for item in value} if are_numbers else set()
    return len(forms) == 1 and list not in forms and len(set(map(len, values))) == 1


def _item_types(value: object) -> set[type]:
    """The types of what a list holds, at any depth."""
    if not isinstance(value, list | tuple):
        return {type(value)}
    kinds = set(map(type, value))
    return set().union(*map(_item_types, value)) if list in kinds else kinds


def joined_numbers(values: Sequence[Sample], path: Path) -> NDArray[Any]:
    kinds = set(map(type, values))
    if not all(issubclass(kind, (*NUMBERS, np.ndarray)) for kind in kinds):
        raise TypeError(f"{name_of(path)} mixes {type_names(values)}; give it one type")
    batch = np.array(values)
    # NumPy falls back to floats or objects for integers that fit no one dtype.
    if batch.dtype.kind not in "iub" and all(issubclass(k, int | np.integer) for k in kinds):
        raise ValueError(
            f"{name_of(path)} has integers that no one dtype holds exactly; "
            'store them as np.uint64, or collate them as a "list"'
        )
    return batch


def as_array(value: Any, path: Path) -> NDArray[Any]:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor) and value.dtype == torch.bfloat16:
        value = value.float()  # NumPy has no such dtype, and float32 holds it exactly.
    array = _from_list(value, path) if isinstance(value, list | tuple) else np.asarray(value)
    if array.dtype.hasobject:
        raise TypeError(
            f"cannot collate {name_of(path)}, of type {type(value).__name__}; convert it to an "
            'array, or collate it as a "list"'
        )
    return array


def _from_list(items: Sequence[Sample], path: Path) -> NDArray[Any]:
    remedy = 'collate it as a "list"'
    try:
        array = np.asarray(items)
    except ValueError:
        raise ValueError(
            f"{name_of(path)} holds lists of several lengths; make it a tuple if they are fields, "
            f"or {remedy}"
        ) from None
    # NumPy writes numbers out as text, drops a text's last zero bytes, and rounds huge integers.
    is_doubtful = array.dtype.kind in "SU" or (
        array.dtype.kind == "f" and _item_types(items) == {int}
    )
    if is_doubtful and array.tolist() != np.array(items, object).tolist():
        raise ValueError(
            f"no one dtype holds {name_of(path)} exactly, as in {items!r:.60}; {remedy}"
        )
    return array


def common_dtype(dtypes: set[np.dtype[Any]], path: Path) -> np.dtype[Any]:
    common: np.dtype[Any] = np.result_type(*dtypes)
    # NumPy would round integers to floats, or write numbers out as text.
    if len(dtypes) > 1:
        kinds = {dtype.kind for dtype in dtypes}
        if common.kind not in kinds or (common.kind in "SU" and len(kinds) > 1):
            names = " and ".join(sorted(map(str, dtypes)))
            raise TypeError(f"{name_of(path)} mixes {names}; give it one dtype")
    return common


def stacked(arrays: list[NDArray[Any]], path: Path, empty: Empty) -> NDArray[Any]:
    shapes = dict.fromkeys([array.shape for array in arrays])
    if len(shapes) > 1:
        raise ragged(path, "shapes", list(shapes))
    (shape,), dtypes = shapes, {array.dtype for array in arrays}
    batch = empty((len(arrays), *shape), common_dtype(dtypes, path))
    if shape and batch.size:
        np.concatenate(arrays, out=batch.reshape(-1, *shape[1:]))
    else:
        batch[...] = arrays
    return batch
