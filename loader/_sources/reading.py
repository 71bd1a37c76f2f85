"""How the loader takes a batch's samples from any dataset."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike, NDArray

from loader._common import Draws, Indexed, Key, Sample, scope
from loader._pipeline import BatchChain
from loader._pixels import Clock
from recordio._common import Indices
from recordio._format import FieldView
from recordio._reading import Target, record_number
from recordio._workers import Empty

Columns = list[NDArray[Any]] | dict[str, NDArray[Any]]  # A batch as the default Collator gives it.
Views = list[FieldView] | dict[str, FieldView]


class Request(NamedTuple):
    """Samples to read. While user code runs for one, `scope.draws` must be that one's."""

    indices: Key  # An array, or a list of whatever a sampler gave.
    draws: Sequence[Draws | None]
    clock: Clock

    @property
    def epoch(self) -> int | None:
        return self.draws[0].epoch if self.draws[0] else None


class Drawing(NamedTuple):
    """How to make a batch's images, where no sample needs Python of its own."""

    chain: BatchChain
    epoch: int
    empty: Empty
    clock: Clock


class BatchReader(Protocol):
    """A dataset that reads many samples at once, and leaves their images as plans."""

    def _samples(self, request: Request) -> list[Sample]: ...

    def _columns(self, indices: Indices, epoch: int, target: Target) -> Columns | None:
        """The target's batch with these samples in it, where that is quicker than one by one."""

    def _views(self, indices: Indices) -> Views | None:
        """The samples field by field, where the collator can then join each by itself."""

    def _drawn(self, indices: Indices, drawing: Drawing) -> Columns | None:
        """As `_columns`, for samples with an image, which is transformed as well."""


def _overrides_items(dataset: object, hook: str) -> bool:
    """Whether `[]` was replaced since `hook` was defined, so that it alone gives the samples."""
    for base in type(dataset).__mro__:
        own = base.__dict__
        if own.get(hook):
            return False
        if "__getitem__" in own:
            break
    return True


def batch_reader(dataset: Any) -> BatchReader | None:
    return None if _overrides_items(dataset, "_reads_batches") else dataset


def read_samples(dataset: Any, request: Request) -> list[Sample]:
    indices, draws = request.indices, request.draws
    if (reader := batch_reader(dataset)) is not None:
        return reader._samples(request._replace(indices=in_range(indices, len(dataset))))
    keys = indices.tolist() if isinstance(indices, np.ndarray) else indices
    if not _overrides_items(dataset, "__getitems__"):  # PyTorch's hook for a batch.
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


def read_columns(
    dataset: Indexed, indices: ArrayLike, epoch: int, target: Target
) -> Columns | None:
    reader = batch_reader(dataset)
    if reader is None:
        return None
    return reader._columns(in_range(indices, len(dataset)), epoch, target)


def read_views(dataset: Indexed, indices: ArrayLike) -> Views | None:
    reader = batch_reader(dataset)
    return None if reader is None else reader._views(in_range(indices, len(dataset)))


def read_drawn(dataset: Indexed, indices: ArrayLike, drawing: Drawing) -> Columns | None:
    reader = batch_reader(dataset)
    return None if reader is None else reader._drawn(in_range(indices, len(dataset)), drawing)


def in_range(indices: ArrayLike, length: int) -> Indices:
    array = np.asarray(indices)
    if not array.size:
        return array.astype(np.int64)
    if array.dtype.kind not in "iu" or array.ndim != 1:
        raise TypeError(f"indices must be integers, not {indices!r:.60}")
    lowest = int(array[array.argmin()])  # Several times quicker than `min`, for one batch.
    record_number(lowest, length)
    record_number(int(array[array.argmax()]), length)
    array = np.ascontiguousarray(array, np.int64)
    return array % length if lowest < 0 else array
