"""What a dataset is."""

from __future__ import annotations

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import SupportsIndex, TypeGuard

from loader._common import Indexed, Key, Sample, scope
from loader._order import Traversal
from loader._pixels import rendered, timed
from loader._sources.reading import Columns, Drawing, Request, Views, batch_reader, in_range
from recordio._common import Indices
from recordio._reading import Target, record_number
from recordio._writing import length_of


class Dataset(ABC):
    """Samples by index. The loader takes any object with `len` and `[]`, subclass or not."""

    @abstractmethod
    def __getitem__(self, index: Key) -> Sample: ...

    @abstractmethod
    def __len__(self) -> int: ...

    def __add__(self, other: Indexed) -> Dataset:
        from loader._sources.combined import ConcatDataset  # It subclasses this class.

        return ConcatDataset([self, other])

    def __class_getitem__(cls, item: object) -> type:
        return cls


class StreamAccessError(AssertionError, TypeError):
    """MegEngine raises the first; Python takes the second to mean "has no length"."""


class StreamDataset(Dataset):
    """Samples in sequence. The loader takes any iterable, subclass or not."""

    @abstractmethod
    def __iter__(self) -> Iterator[Sample]: ...

    def __getitem__(self, index: Key) -> Sample:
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


def is_stream(dataset: object) -> bool:
    if isinstance(dataset, StreamDataset):
        return True
    if length_of(dataset) is not None:
        return False
    if not hasattr(dataset, "__iter__"):
        raise TypeError(
            f"a dataset has len and [], or is iterable; {type(dataset).__name__} is neither"
        )
    return True


class Traversable(ABC):
    """A dataset that gives the loader an order which suits its shards."""

    @abstractmethod
    def __iter__(self) -> Iterator[Sample]: ...

    @abstractmethod
    def _traversal(self, shuffle: bool) -> Traversal: ...

    @property
    def _has_traversal(self) -> bool:
        """A subclass with its own `__iter__` has chosen another order."""
        return type(self).__iter__.__module__.startswith("loader.")


def has_traversal(dataset: object) -> TypeGuard[Traversable]:
    return isinstance(dataset, Traversable) and dataset._has_traversal


class BuiltinDataset(Dataset):
    """A BatchReader. Its samples hold plans of their images, so that transforms cost one pass."""

    _reads_batches = True

    @abstractmethod
    def _sample(self, index: int) -> Sample:
        """The stored sample at an index that is in range, with an ImagePlan for each image."""

    def _stored(self, indices: Indices) -> Iterable[Sample]:
        return map(self._sample, indices.tolist())

    def _own_transform(self) -> Callable[[Sample], Sample] | None:
        return None

    def _samples(self, request: Request) -> list[Sample]:
        samples, transform = [], self._own_transform()
        stored = iter(self._stored(request.indices))
        for scope.draws in request.draws:
            sample = timed(next(stored), request.clock)
            samples.append(transform(sample) if transform else sample)
        return samples

    def _columns(self, indices: Indices, epoch: int, target: Target) -> Columns | None:
        return None

    def _views(self, indices: Indices) -> Views | None:
        return None

    def _drawn(self, indices: Indices, drawing: Drawing) -> Columns | None:
        return None

    def _record(self, index: int) -> Sample:
        return self[index]

    def _several(self, indices: Indices) -> Sample:
        """What `[]` gives for a slice or a list."""
        return [self[index] for index in indices.tolist()]

    def __getitem__(self, index: SupportsIndex | slice | list[int]) -> Sample:
        if isinstance(index, (slice, list)):
            indices = range(len(self))[index] if isinstance(index, slice) else index
            return self._several(in_range(indices, len(self)))
        sample, transform = self._sample(record_number(index, len(self))), self._own_transform()
        return rendered(transform(sample) if transform else sample)

    def __iter__(self) -> Iterator[Sample]:
        # Python's own loop over [] would take an IndexError in a transform for the end.
        return (self[index] for index in range(len(self)))

    def as_record(self, index: int) -> Sample:
        """What `recordio.pack` stores: images as their original bytes, untransformed."""
        is_own = batch_reader(self) is not None
        return self._record(record_number(index, len(self))) if is_own else self[index]
