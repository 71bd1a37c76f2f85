"""A stored array of which indexing reads only the part that it needs."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from recordio._common import Array, Indices, Value
from recordio._format import BLOCK
from recordio._reading.stretch import Stretch

Pick = range | Indices  # The places along one axis that are wanted, in ascending order.

_BYTES_AT_ONCE = 16 << 20


class LazyArray:
    """Has `shape` and `dtype`. Indexing gives what NumPy's would, as a new array."""

    def __init__(self, stretch: Stretch, dtype: np.dtype[Any], shape: tuple[int, ...]) -> None:
        if math.prod(shape) * dtype.itemsize != stretch.size:
            raise ValueError(f"{stretch.size} bytes do not make a {dtype} array of shape {shape}")
        self._stretch, self.dtype, self.shape = stretch, dtype, shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array with no axes has no length")
        return self.shape[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self[...], dtype)

    def __repr__(self) -> str:
        return f"<a stored {self.dtype} array of shape {self.shape}>"

    def __getitem__(self, key: Any) -> Value:
        np.broadcast_to(False, self.shape)[key]  # Raises NumPy's own errors.
        picks, rest = _split(key if isinstance(key, tuple) else (key,), self.shape)
        picked = np.empty([len(pick) for pick in picks], self.dtype)
        if picked.size:
            self._fill(picked, picks)
        return picked[rest]

    def _fill(self, out: Array, picks: Sequence[Pick]) -> None:
        """Reads one run of bytes for each place on the outer axes, whose picks lie far apart."""
        item = self.dtype.itemsize
        strides = [item * math.prod(self.shape[axis + 1 :]) for axis in range(self.ndim)]
        outer, length = self.ndim, item
        while outer:
            pick = picks[outer - 1]
            extent = int(pick[-1] - pick[0]) * strides[outer - 1]
            if extent > (len(pick) - 1) * (length + BLOCK):
                break
            outer, length = outer - 1, length + extent
        starts = np.array([sum(map(operator.mul, (p[0] for p in picks[outer:]), strides[outer:]))])
        for pick, stride in zip(picks[:outer], strides, strict=False):
            starts = np.add.outer(starts, np.asarray(pick) * stride).ravel()
        rows = out.reshape(len(starts), *out.shape[outer:])
        step = _BYTES_AT_ONCE // (length + BLOCK) + 1
        bounds = [pick[-1] - pick[0] + 1 for pick in picks[outer:]]
        for first in range(0, len(starts), step):
            runs = self._stretch.read(starts[first : first + step].tolist(), length)
            for row, run in enumerate(runs, first):
                box = np.ndarray(bounds, self.dtype, run, strides=strides[outer:])
                rows[row] = _picked(box, picks[outer:])


def _picked(box: Array, picks: Sequence[Pick]) -> Array:
    steps: Any = ..., *(slice(None, None, getattr(pick, "step", 1)) for pick in picks)
    picked: Array = box[steps]
    for axis, pick in enumerate(picks):
        if not isinstance(pick, range):
            picked = picked.take(pick - pick[0], axis)
    return picked


def _split(key: tuple[Any, ...], shape: tuple[int, ...]) -> tuple[list[Pick], tuple[Any, ...]]:
    """What a valid key wants of each axis, and the key that gives its result from only that."""
    parts = [part for given in key for part in _without_masks(given)]
    if not any(part is Ellipsis for part in parts):
        unnamed = len(shape) - sum(map(_takes_axis, parts))
        parts += [slice(None)] * unnamed
    picks: list[Pick] = []
    rest = []
    for part in parts:
        if part is Ellipsis:
            picks += map(range, shape[len(picks) :][: len(shape) - sum(map(_takes_axis, parts))])
        elif isinstance(part, slice):
            places = range(shape[len(picks)])[part]
            part = slice(None, None, 1 if places.step > 0 else -1)
            picks.append(places[part])
        elif _takes_axis(part):
            places_given = part.astype(np.int64) % max(shape[len(picks)], 1)
            picks.append(np.unique(places_given))
            part = np.searchsorted(picks[-1], places_given)
        rest.append(part)
    return picks, tuple(rest)


def _without_masks(part: Any) -> Sequence[Any]:
    if part is None or part is Ellipsis or isinstance(part, slice):
        return [part]
    array = np.asarray(part)
    return array.nonzero() if array.dtype == bool and array.ndim else [array]


def _takes_axis(part: Any) -> bool:
    return isinstance(part, slice) or (isinstance(part, np.ndarray) and part.dtype != bool)
