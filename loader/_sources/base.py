"""What a dataset is, and how the loader takes samples from one."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import NDArray

from loader._common import Draws, scope
from loader._pixels import rendered
from recordio._common import Indices
from recordio._reading import record_number
from recordio._writing import length_of

Columns = list[NDArray[Any]] | dict[str, NDArray[Any]]  # A batch as the default Collator gives it.


class Dataset(ABC):
    """Samples by index. The loader takes any object with `len` and `[]`, subclass or not."""

    @abstractmethod
    def __getitem__(self, index: Any) -> Any: ...

    @abstractmethod
    def __len__(self) -> int: ...

    def __add__(self, other: Any) -> Dataset:
        from loader.dataset._combine import ConcatDataset  # It subclasses this class.

        return ConcatDataset([self, other])

    def __class_getitem__(cls, item: Any) -> Any:
        return cls


class StreamAccessError(AssertionError, TypeError):
    """MegEngine raises the first; Python takes the second to mean "has no length"."""


class StreamDataset(Dataset):
    """Samples in sequence. The loader takes any iterable, subclass or not."""

    @abstractmethod
    def __iter__(self) -> Iterator[Any]: ...

    def __getitem__(self, index: Any) -> Any:
        raise StreamAccessError("can not get item from StreamDataset by index")

    def __len__(self) -> int:
        raise StreamAccessError("StreamDataset does not have length")

    def __bool__(self) -> bool:
        return True

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        # torch's DataLoader tells a stream by isinstance, which reads this attribute first. So a
        # stream becomes one of torch's whenever torch is imported, and we never import it.
        if streams := getattr(sys.modules.get("torch.utils.data"), "IterableDataset", None):
            streams.register(StreamDataset)
        return type(self)


def is_stream(dataset: Any) -> bool:
    if isinstance(dataset, StreamDataset):
        return True
    if length_of(dataset) is not None:
        return False
    if not hasattr(dataset, "__iter__"):
        raise TypeError(
            f"a dataset has len and [], or is iterable; {type(dataset).__name__} is neither"
        )
    return True


class BuiltinDataset(Dataset):
    """One of ours. Its samples hold plans of their images, so that transforms can be fused."""

    @abstractmethod
    def _sample(self, index: int) -> Any:
        """The sample at an index that is in range, with an ImagePlan for each image."""

    def _samples(self, indices: Indices, draws: Sequence[Draws | None]) -> list[Any]:
        """Many samples. While user code runs for one, `scope.draws` must be that one's."""
        samples = []
        for index, scope.draws in zip(indices.tolist(), draws, strict=True):
            samples.append(self._sample(index))
        return samples

    def _columns(self, indices: Indices) -> Columns | None:
        """The collated batch, where there is a quicker way to it than sample by sample."""
        return None

    def _record(self, index: int) -> Any:
        return self[index]

    def _several(self, indices: Indices) -> Any:
        """What `[]` gives for a slice or a list."""
        raise TypeError(f"{type(self).__name__} takes one index at a time; for several, use Subset")

    def __getitem__(self, index: SupportsIndex | slice | list[int]) -> Any:
        if isinstance(index, slice | list):
            indices = range(len(self))[index] if isinstance(index, slice) else index
            return self._several(in_range(indices, len(self)))
        return rendered(self._sample(record_number(index, len(self))))

    def __iter__(self) -> Iterator[Any]:
        # Python's own loop over [] would take an IndexError in a transform for the end.
        return (self[index] for index in range(len(self)))

    def as_record(self, index: int) -> Any:
        """What `recordio.pack` stores: images as their original bytes, untransformed."""
        return self._record(record_number(index, len(self))) if _is_intact(self) else self[index]


def _is_intact(dataset: Any) -> bool:
    """Whether `[]` is ours. A subclass that overrides it must be asked through it."""
    return getattr(type(dataset), "__getitem__", None) is BuiltinDataset.__getitem__


def in_range(indices: Any, length: int) -> Indices:
    array = np.asarray(indices)
    if not array.size:
        return array.astype(np.int64)
    if array.dtype.kind not in "iu" or array.ndim != 1:
        raise TypeError(f"indices must be integers, not {indices!r:.60}")
    lowest = int(array.min())
    record_number(lowest, length)
    record_number(int(array.max()), length)
    array = np.ascontiguousarray(array, np.int64)
    return array % length if lowest < 0 else array


def fetch(dataset: Any, indices: Any, draws: Sequence[Draws | None]) -> list[Any]:
    """Any dataset's samples. Those of ours may hold plans."""
    if _is_intact(dataset):
        samples: list[Any] = dataset._samples(in_range(indices, len(dataset)), draws)
        return samples
    keys = indices.tolist() if isinstance(indices, np.ndarray) else indices
    if _fetches_batches(type(dataset)):
        scope.draws = draws[0]
        batch = dataset.__getitems__(keys)
        if isinstance(batch, Mapping):
            raise TypeError(
                f"{type(dataset).__name__}.__getitems__ gave a dict, not a list of samples"
            )
        return list(batch)
    samples = []
    for key, scope.draws in zip(keys, draws, strict=True):
        samples.append(dataset[key])
    return samples


def _fetches_batches(kind: type) -> bool:
    """PyTorch's hook for a batch, unless a subclass has since replaced `[]`."""
    for base in kind.__mro__:
        if vars(base).get("__getitems__") or "__getitem__" in vars(base):
            return bool(vars(base).get("__getitems__"))
    return False


def fetch_columns(dataset: Any, indices: Any) -> Columns | None:
    if not _is_intact(dataset):
        return None
    columns: Columns | None = dataset._columns(in_range(indices, len(dataset)))
    return columns


def column_list(columns: Columns) -> list[NDArray[Any]]:
    return list(columns.values()) if isinstance(columns, Mapping) else columns
