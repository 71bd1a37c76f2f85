"""A dataset over arrays in memory, or mapped from disk."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np

from loader._common import Sample, digest
from loader._sources import BuiltinDataset, Columns
from recordio._common import Indices
from recordio._reading import Target


class ArrayDataset(BuiltinDataset):
    """Sample i is the tuple of each array's row i."""

    def __init__(self, *arrays: Any) -> None:
        lengths = [len(array) for array in arrays]
        if len(set(lengths)) != 1:
            raise ValueError(f"ArrayDataset needs arrays of one length, not of lengths {lengths}")
        self.arrays = arrays

    def __len__(self) -> int:
        return len(self.arrays[0])

    @functools.cached_property
    def fingerprint(self) -> str:
        return digest(*self.arrays)

    def _inner_stages(self) -> list[object]:
        # Anything else, such as a file's handle, may not be safe to share among threads.
        return [array for array in self.arrays if not isinstance(array, np.ndarray | list)]

    def _sample(self, index: int) -> tuple[Sample, ...]:
        return tuple([array[index] for array in self.arrays])

    def _several(self, indices: Indices) -> tuple[Sample, ...]:
        rows = indices.tolist()
        return tuple([a[n] for n in rows] if isinstance(a, list) else a[rows] for a in self.arrays)

    def _columns(self, indices: Indices, epoch: int, target: Target) -> Columns | None:
        for array in self.arrays:
            is_plain = type(array) in (np.ndarray, np.memmap) and array.flags.c_contiguous
            if not (is_plain and array.dtype.kind in "biufc" and array.dtype.isnative):
                return None
        batches = [target.column(array.shape[1:], array.dtype) for array in self.arrays]
        for array, batch in zip(self.arrays, batches, strict=True):
            if len(indices) == target.length:
                array.take(indices, 0, batch, "clip")  # The default mode would copy twice.
            else:
                batch[target.rows] = array[indices]
        return batches
