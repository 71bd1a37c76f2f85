"""The datasets of an HDF5 file as columns."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from recordio import RecordError, StorageError, limits
from recordio._common import Array, require

from ..files import InputFile, Scratch

_MAGIC = b"\x89HDF\r\n\x1a\n"
_LEAST_CACHE, _MOST_CACHE = 8 << 20, 256 << 20
_COPIED_BYTES = 16 << 20


def is_hdf5(start: bytes) -> bool:
    return start.startswith((_MAGIC, b"MATLAB 7.3"))


@contextlib.contextmanager
def _naming(origin: str) -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, KeyError, TypeError, ValueError) as error:
        raise StorageError(
            f"{origin} cannot be read: {error}. Fetch it anew, or save it with gzip or no filter."
        ) from None


def datasets_in(file: InputFile, inner: str) -> list[Dataset]:
    """Those at or under the path `inner`, but for single values, which describe the file."""
    h5py, found = require("h5py", "hdf5"), list[Any]()
    with _naming(file.name), file.open() as stream, h5py.File(stream) as root:
        if (start := root.get(inner or "/")) is None:
            raise RecordError(f"{file.name} has no {inner!r}, only {list(root)!r:.200}.")
        if isinstance(start, h5py.Group):
            start.visititems(lambda name, item: found.append((name, item)))
        found = [(name, it) for name, it in found if isinstance(it, h5py.Dataset) and it.shape]
        if isinstance(start, h5py.Dataset):
            found = [(inner.rpartition("/")[2], start)]
        if not found:
            raise RecordError(f"{file.name} holds no arrays there. Check the input.")
        return [Dataset(name, file, dataset) for name, dataset in found]


class Dataset:
    """HDF5's cache is made to hold the chunks of a row, so that each is decompressed once."""

    def __init__(self, name: str, file: InputFile, dataset: Any) -> None:
        self.name, self.file, self._path = name, file, dataset.name
        self.origin = f"{file.name}, dataset {dataset.name!r}"
        self.shape: tuple[int, ...] = dataset.shape or ()
        self.dtype, self._chunks = dataset.dtype, dataset.chunks
        self.row_bytes = math.prod(self.shape[1:]) * self.dtype.itemsize
        self._opened: tuple[int, Any] | None = None
        if math.prod(self._chunks or ()) * self.dtype.itemsize > limits.record_bytes:
            raise RecordError(
                f"{self.origin} has chunks of over {limits.record_bytes:,} bytes, which is the "
                "limit. Save it with smaller ones."
            )
        if dataset.is_virtual or dataset.external:
            raise RecordError(f"{self.origin} lies in other files. Give those files instead.")

    def __getstate__(self) -> dict[str, object]:
        return {**vars(self), "_opened": None}

    @property
    def _dataset(self) -> Any:
        if self._opened is None or self._opened[0] != os.getpid():
            cache = min(2 * (self._chunks or [0])[0] * self.row_bytes + _LEAST_CACHE, _MOST_CACHE)
            h5py = require("h5py", "hdf5")
            file = h5py.File(self.file.open(), rdcc_nbytes=cache, rdcc_nslots=100_003)
            self._opened = os.getpid(), file[self._path]
        return self._opened[1]

    def prepare(self, scratch: Scratch, for_shuffle: bool) -> None:
        """A shuffled pack would decompress a chunk for each row, so it reads a plain copy."""
        if not (for_shuffle and self._chunks and self._chunks[0] > 1):
            return
        path, step = scratch.save(()), max(1, _COPIED_BYTES // max(self.row_bytes, 1))
        with _naming(self.origin), require("h5py", "hdf5").File(path, "w") as file:
            copy = file.create_dataset(self._path, self.shape, self.dtype)
            for start in range(0, self.shape[0], step):
                copy[start : start + step] = self._dataset[start : start + step]
        self.file, self._chunks, self._opened = InputFile(path), None, None

    def rows(self, indices: Sequence[int]) -> Array:
        runs = np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1)
        with _naming(self.origin):
            return np.concatenate([self._dataset[run[0] : run[-1] + 1] for run in runs])
