"""Joins samples into a batch."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from loader._common import Batch, Sample, WholeList, one_of
from loader._sources import Views
from recordio._format import MALFORMED, NARROW_FLOATS, UNSTACKED_TYPES, FieldView
from recordio._reading import HANDLE_TYPES
from recordio._workers import Empty

__all__ = ["Collator"]

Path = tuple[Hashable, ...]  # The keys and positions that lead to a field.

_MODES = "stack", "pad", "list"
_NUMBERS = bool, int, float, complex, np.number, np.bool_


class Collator:
    """Stacks arrays and numbers, field by field, through dicts, lists, tuples and namedtuples.

    Tuples and lists become a list of their columns; text, bytes and undecoded images stay as
    they are. For fields that vary in size, `modes` maps a key, a position or a dotted path to
    "pad" (with `pad_value`, at the end of each axis), "list" or "stack". One word sets them all,
    and makes each list of numbers, or of text, one value. Text is padded with empty strings,
    unless `pad_value` is text. A field with a None in the batch is a list, unless it is padded.
    """

    def __init__(self, modes: Mapping[Any, str] | str | None = None, pad_value: Any = 0) -> None:
        self._default = one_of("a mode", modes, *_MODES) if isinstance(modes, str) else None
        chosen = modes if isinstance(modes, Mapping) else {}
        self._modes = {str(key): one_of("a mode", mode, *_MODES) for key, mode in chosen.items()}
        self.pad_value = pad_value

    @property
    def _only_stacks(self) -> bool:
        return self._default in (None, "stack") and not self._modes

    def _stacks(self, path: Path) -> bool:
        """Whether a field of the sample is stacked, by its own mode and that of the sample."""
        is_reached = not path or "" not in self._modes
        return is_reached and self._modes.get(_dotted(path), self._default) in (None, "stack")

    def apply(self, inputs: Sequence[Sample]) -> Batch:
        """The batch of these samples."""
        return self._batch_of(inputs, {}, np.empty)

    def __call__(self, inputs: Sequence[Sample]) -> Batch:
        return self.apply(inputs)

    def _batch_of(
        self,
        samples: Sequence[Sample],
        stacked: Mapping[Path, Batch],
        empty: Empty,
    ) -> Batch:
        if not len(samples):
            raise ValueError("cannot collate an empty batch")
        return _Collation(self, stacked, empty).collate(samples, ())

    def _batch_of_views(self, views: Views, empty: Empty) -> Batch:
        """What `_batch_of` gives for the samples of these fields, or None if it must be asked."""
        if "" in self._modes:
            return None
        collation = _Collation(self, {}, empty)
        try:
            if isinstance(views, dict):
                return {key: collation.of_view(view, (key,), list) for key, view in views.items()}
            return [collation.of_view(view, (at,), tuple) for at, view in enumerate(views)]
        except MALFORMED:  # Going sample by sample raises it again, and names the record.
            return None


class _Collation(NamedTuple):
    """A collator at work on one batch, of which some fields may be `stacked` already."""

    rules: Collator
    stacked: Mapping[Path, Batch]
    empty: Empty

    def collate(self, values: Sequence[Sample], path: Path) -> Batch:
        if path in self.stacked:
            return self.stacked[path]
        first, modes, default = values[0], self.rules._modes, self.rules._default
        mode = modes.get(_dotted(path)) if modes else None
        if path and type(None) in map(type, values):
            return self._with_gaps(values, path, mode or default)
        if mode is None and default and _are_single_values(values, path):
            mode = default
        if mode is None and WholeList in map(type, values):
            return list(values)
        if mode is None and isinstance(first, Mapping | tuple | list):
            return self._collate_fields(values, path)
        if (mode or default) == "list":
            return list(values)
        if isinstance(first, UNSTACKED_TYPES + HANDLE_TYPES):
            return values
        if isinstance(first, _NUMBERS):
            return _numbers(values, path)
        arrays = [_as_array(value, path) for value in values]
        if (mode or default) == "pad":
            return _pad(arrays, path, self)
        return _stack(arrays, path, self.empty)

    def of_view(self, view: FieldView, path: Path, sequence: type[Any]) -> Batch:
        """Numbers are copied straight into their batch."""
        mode = self.rules._modes.get(_dotted(path), self.rules._default)
        form = view.form
        is_array = form and (mode or not form.is_list) and mode != "list" and not view.has_gaps
        if form and is_array and view.dtype is not None:
            pads = mode == "pad" and form.rank > 0
            allocate = partial(_padding, path=path, collation=self) if pads else self.empty
            if (batch := view.numbers(allocate, may_pad=pads)) is not None:
                return batch
        return self.collate(sequence(view.values()), path)

    def _with_gaps(self, values: Sequence[Sample], path: Path, mode: str | None) -> Batch:
        """Padding fills the row of a None, where the others are numbers or arrays of them."""
        rows = [row for row, value in enumerate(values) if value is not None]
        if mode != "pad" or not rows or isinstance(values[rows[0]], Mapping | tuple):
            return list(values)
        present = self.collate([values[row] for row in rows], path)
        if not isinstance(present, np.ndarray):
            return list(values)
        batch = _padding((len(values), *present.shape[1:]), present.dtype, path, self)
        batch[rows] = present
        return batch

    def _collate_fields(self, values: Sequence[Sample], path: Path) -> Batch:
        first = values[0]
        kind = Mapping if isinstance(first, Mapping) else (tuple, list)
        if not all(issubclass(other, kind) for other in set(map(type, values))):
            raise TypeError(f"{_name(path)} mixes {_type_names(values)}; give it one form")
        if isinstance(first, Mapping):
            for value in values:
                if value.keys() != first.keys():
                    raise ValueError(
                        f"{_name(path)} has keys {list(first)} in one sample and {list(value)} "
                        'in another; give every sample the same keys, or collate it as a "list"'
                    )
            return {key: self.collate([v[key] for v in values], (*path, key)) for key in first}
        if len(lengths := set(map(len, values))) > 1:
            if not path:
                raise ValueError(
                    f"cannot stack the sample: it has lengths {sorted(lengths)[:8]}, and a list or "
                    'tuple holds fields. If it is one value, make it an array, for Collator("pad").'
                )
            raise _ragged(path, "lengths", sorted(lengths))
        names = getattr(first, "_fields", range(len(first)))
        columns = [
            self.collate(column, (*path, name))
            for name, column in zip(names, zip(*values, strict=True), strict=True)
        ]
        return first._make(columns) if hasattr(first, "_make") else columns


def _dotted(path: Path) -> str:
    return ".".join(map(str, path))


def _name(path: Path) -> str:
    return f"field {_key(path)!r}" if path else "the sample"


def _key(path: Path) -> Hashable:
    return path[0] if len(path) == 1 else _dotted(path)


def _type_names(values: Sequence[object]) -> str:
    return " and ".join(sorted({type(value).__name__ for value in values}))


def _ragged(path: Path, what: str, found: Sequence[object]) -> ValueError:
    modes = f'{{{_key(path)!r}: "pad"}}' if path else '"pad"'
    return ValueError(
        f"cannot stack {_name(path)}: it has {what} {', '.join(map(str, found[:8]))}. Make them "
        f'equal with a transform, or pass collator=Collator({modes}), or "list" for "pad".'
    )


def _are_single_values(values: Sequence[Sample], path: Path) -> bool:
    """Whether these are lists of numbers or of text, rather than lists of fields."""
    if not isinstance(values[0], list):
        return False
    kinds = set().union(*map(_item_types, values))
    are_numbers = all(issubclass(kind, _NUMBERS) for kind in kinds)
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


def _numbers(values: Sequence[Sample], path: Path) -> NDArray[Any]:
    kinds = set(map(type, values))
    if not all(issubclass(kind, (*_NUMBERS, np.ndarray)) for kind in kinds):
        raise TypeError(f"{_name(path)} mixes {_type_names(values)}; give it one type")
    batch = np.array(values)
    # NumPy falls back to floats or objects for integers that fit no one dtype.
    if batch.dtype.kind not in "iub" and all(issubclass(k, int | np.integer) for k in kinds):
        raise ValueError(
            f"{_name(path)} has integers that no one dtype holds exactly; "
            'store them as np.uint64, or collate them as a "list"'
        )
    return batch


def _as_array(value: Any, path: Path) -> NDArray[Any]:
    torch = sys.modules.get("torch")
    if torch and isinstance(value, torch.Tensor) and value.dtype == torch.bfloat16:
        value = value.float()  # NumPy has no such dtype, and float32 holds it exactly.
    array = _from_list(value, path) if isinstance(value, list | tuple) else np.asarray(value)
    if array.dtype.hasobject:
        raise TypeError(
            f"cannot collate {_name(path)}, of type {type(value).__name__}; convert it to an "
            'array, or collate it as a "list"'
        )
    return array


def _from_list(items: Sequence[Sample], path: Path) -> NDArray[Any]:
    remedy = 'collate it as a "list"'
    try:
        array = np.asarray(items)
    except ValueError:
        raise ValueError(
            f"{_name(path)} holds lists of several lengths; make it a tuple if they are fields, "
            f"or {remedy}"
        ) from None
    # NumPy writes numbers out as text, drops a text's last zero bytes, and rounds huge integers.
    is_doubtful = array.dtype.kind in "SU" or (
        array.dtype.kind == "f" and _item_types(items) == {int}
    )
    if is_doubtful and array.tolist() != np.array(items, object).tolist():
        raise ValueError(f"no one dtype holds {_name(path)} exactly, as in {items!r:.60}; {remedy}")
    return array


def _common_dtype(dtypes: set[np.dtype[Any]], path: Path) -> np.dtype[Any]:
    common: np.dtype[Any] = np.result_type(*dtypes)
    # NumPy would round integers to floats, or write numbers out as text.
    if len(dtypes) > 1:
        kinds = {dtype.kind for dtype in dtypes}
        if common.kind not in kinds or (common.kind in "SU" and len(kinds) > 1):
            names = " and ".join(sorted(map(str, dtypes)))
            raise TypeError(f"{_name(path)} mixes {names}; give it one dtype")
    return common


def _stack(arrays: list[NDArray[Any]], path: Path, empty: Empty) -> NDArray[Any]:
    shapes = dict.fromkeys([array.shape for array in arrays])
    if len(shapes) > 1:
        raise _ragged(path, "shapes", list(shapes))
    (shape,), dtypes = shapes, {array.dtype for array in arrays}
    batch = empty((len(arrays), *shape), _common_dtype(dtypes, path))
    if shape and batch.size:
        np.concatenate(arrays, out=batch.reshape(-1, *shape[1:]))
    else:
        batch[...] = arrays
    return batch


def _pad(arrays: list[NDArray[Any]], path: Path, collation: _Collation) -> NDArray[Any]:
    # An empty list has lost its other axes and its dtype, so it fits any batch.
    shaped = [array for array in arrays if array.shape != (0,)] or arrays
    if len({array.ndim for array in shaped}) > 1:
        shapes = list(dict.fromkeys(array.shape for array in shaped))
        raise ValueError(f"cannot pad {_name(path)}: its shapes differ in rank: {shapes}")
    shape = tuple(map(max, zip(*(array.shape for array in shaped), strict=True)))
    dtype = _common_dtype({array.dtype for array in shaped}, path)
    batch = _padding((len(arrays), *shape), dtype, path, collation)
    for row, array in enumerate(arrays):
        if array.size:
            batch[row, ...][tuple(slice(size) for size in array.shape)] = array
    return batch


def _padding(
    shape: tuple[int, ...], dtype: np.dtype[Any], path: Path, collation: _Collation
) -> NDArray[Any]:
    value = collation.rules.pad_value
    if dtype.kind in "SU":
        value = np.array(value if isinstance(value, str | bytes) else "", dtype.kind)
        dtype = np.result_type(dtype, value)
    elif not _fits(value, dtype):
        raise ValueError(f"pad_value {value!r} does not fit {_name(path)}, which is {dtype}")
    batch = collation.empty(shape, dtype)
    batch[...] = value
    return batch


def _fits(value: Any, dtype: np.dtype[Any]) -> bool:
    if isinstance(value, str | bytes):
        return dtype.kind in "mM"  # Such as "NaT".
    if dtype.name in NARROW_FLOATS:
        return np.array_equal(np.array(value).astype(dtype).astype(float), value, equal_nan=True)
    return dtype.kind not in "iub" or bool(np.array(value).astype(dtype) == value)
