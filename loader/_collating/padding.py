"""Pads one field's values to one shape."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from loader._collating.paths import Path, name_of
from loader._collating.stacking import common_dtype
from recordio._common import Array
from recordio._format import NARROW_FLOATS
from recordio._workers import Empty

Shape = tuple[int, ...]


class Padding(NamedTuple):
    """For the field at `path`. `axes` are a value's that are rounded up, and that a mask has."""

    path: Path
    value: Any
    side: str
    multiple: int
    axes: tuple[int, ...]

    def padded(self, arrays: list[Array], empty: Empty) -> Array:
        # An empty list has lost its other axes and its dtype, so it fits any batch.
        shaped = [array for array in arrays if array.shape != (0,)] or arrays
        if len({array.ndim for array in shaped}) > 1:
            shapes = list(dict.fromkeys(array.shape for array in shaped))
            raise ValueError(
                f"cannot pad {name_of(self.path)}: its shapes differ in rank: {shapes}"
            )
        shape = tuple(map(max, zip(*(array.shape for array in shaped), strict=True)))
        dtype = common_dtype({array.dtype for array in shaped}, self.path)
        batch = self.blank((len(arrays), *shape), dtype, empty)
        for row, array in enumerate(arrays):
            if array.size:
                batch[row, ...][self._corner(array.shape, batch.shape[1:])] = array
        return batch

    def mask(self, shapes: list[Shape | None], batch: Array) -> Array:
        """True where the batch has a value of one of these shapes."""
        axes = self._axes_among(batch.ndim - 1)
        sides = [batch.shape[1 + axis] for axis in axes]
        mask = np.zeros((len(batch), *sides), bool)
        for row, shape in enumerate(shapes):
            if shape is not None and 0 not in shape:
                mask[row, ...][self._corner([shape[axis] for axis in axes], sides)] = True
        return mask

    def blank(self, shape: Shape, dtype: np.dtype[Any], empty: Empty) -> Array:
        """A batch of at least this shape, with nothing but padding."""
        value, sides = self.value, list(shape)
        if dtype.kind in "SU":
            value = np.array(value if isinstance(value, str | bytes) else "", dtype.kind)
            dtype = np.result_type(dtype, value)
        elif not _fits(value, dtype):
            raise ValueError(
                f"pad_value {value!r} does not fit {name_of(self.path)}, which is {dtype}"
            )
        for axis in self._axes_among(len(shape) - 1) if self.multiple > 1 else ():
            sides[1 + axis] += -sides[1 + axis] % self.multiple
        batch = empty(tuple(sides), dtype)
        batch[...] = value
        return batch

    @property
    def only_lengthens(self) -> bool:
        """Whether each value, flattened, is the start of its row."""
        return self.side == "right" and (self.multiple == 1 or self.axes == (0,))

    def _axes_among(self, rank: int) -> list[int]:
        if rank and not all(-rank <= axis < rank for axis in self.axes):
            raise ValueError(
                f"pad_axis is {self.axes}, but {name_of(self.path)} has {rank} axes; "
                "give pad_axis as a dict by field"
            )
        return sorted({axis % rank for axis in self.axes}) if rank else []

    def _corner(self, shape: Shape | list[int], sides: Shape | list[int]) -> tuple[slice, ...]:
        if self.side == "right":
            return tuple(map(slice, shape))
        return tuple(slice(side - size, None) for size, side in zip(shape, sides, strict=True))


def _fits(value: Any, dtype: np.dtype[Any]) -> bool:
    if isinstance(value, str | bytes):
        return dtype.kind in "mM"  # Such as "NaT".
    if dtype.name in NARROW_FLOATS:
        return np.array_equal(np.array(value).astype(dtype).astype(float), value, equal_nan=True)
    return dtype.kind not in "iub" or bool(np.array(value).astype(dtype) == value)
