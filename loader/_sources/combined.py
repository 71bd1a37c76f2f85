"""Datasets made of other datasets. They keep their members' fast paths."""

from __future__ import annotations

import itertools
import math
import warnings
from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loader._common import (
    Indexed,
    Sample,
    SeededGenerator,
    digest,
    fingerprint_of,
    optional_seed,
    scope,
)
from loader._pixels import UNREAD_CLOCK, shallow
from loader._sources.base import BuiltinDataset, is_stream
from loader._sources.reading import (
    Columns,
    Drawing,
    Request,
    Views,
    in_range,
    read_columns,
    read_drawn,
    read_samples,
    read_views,
)
from recordio._common import Indices, derive_key, permute
from recordio._workers import Empty
from recordio._writing import record_of, shared_classes


class Combined(BuiltinDataset):
    def __init__(self, datasets: Iterable[Indexed]) -> None:
        self.datasets = list(datasets)
        if not self.datasets:
            raise ValueError(f"{type(self).__name__} needs at least one dataset")
        if any(map(is_stream, self.datasets)):
            raise TypeError(
                f"{type(self).__name__} takes datasets with len and [], not streams; "
                "open packed records as a RecordDataset"
            )
        self.classes = shared_classes(self.datasets)

    @abstractmethod
    def _route(self, indices: Indices, epoch: int | None) -> tuple[Indices, Indices]:
        """The member that holds each index, and its index there."""

    @property
    def order(self) -> Sequence[str] | None:
        """The roles of a sample's fields: as set, or else as the first member names them."""
        return vars(self).get("order") or getattr(self.datasets[0], "order", None)

    @order.setter
    def order(self, roles: Sequence[str]) -> None:
        vars(self)["order"] = roles

    def _inner_stages(self) -> list[Indexed]:
        return self.datasets

    def _sample(self, index: int) -> Sample:
        return self._samples(Request(np.array([index]), [scope.draws], UNREAD_CLOCK))[0]

    def _samples(self, request: Request) -> list[Sample]:
        members, within = self._route(request.indices, request.epoch)
        samples: list[Sample] = [None] * len(members)
        for member in np.unique(members).tolist():
            rows = np.flatnonzero(members == member).tolist()
            own = Request(within[rows], [request.draws[row] for row in rows], request.clock)
            for row, sample in zip(rows, read_samples(self.datasets[member], own), strict=True):
                samples[row] = sample
        return samples

    def _columns(self, indices: Indices, epoch: int, empty: Empty) -> Columns | None:
        members, within = self._route(indices, epoch)
        parts: list[tuple[Indices, Columns]] = []
        for member in np.unique(members).tolist():
            rows = np.flatnonzero(members == member)
            columns = read_columns(self.datasets[member], within[rows], epoch, empty)
            if columns is None or (parts and _layout(columns) != _layout(parts[0][1])):
                return None
            parts.append((rows, columns))
        first = parts[0][1]
        if len(parts) == 1:
            return first
        batches = [empty((len(indices), *c.shape[1:]), c.dtype) for c in _arrays(first)]
        for rows, columns in parts:
            for batch, column in zip(batches, _arrays(columns), strict=True):
                batch[rows] = column
        return dict(zip(first, batches, strict=True)) if isinstance(first, dict) else batches

    def _record(self, index: int) -> Sample:
        members, within = self._route(np.array([index]), None)
        return record_of(self.datasets[members[0]], int(within[0]))


def _arrays(columns: Columns) -> list[NDArray[Any]]:
    return list(columns.values()) if isinstance(columns, dict) else columns


def _layout(columns: Columns) -> object:
    names = list(columns) if isinstance(columns, dict) else None
    return names, [(column.dtype, column.shape[1:]) for column in _arrays(columns)]


class WrappedDataset(Combined):
    """Changes, adds to or picks among the samples of `dataset`, at that dataset's speed.

    A subclass writes `wrap_sample`, or `map_indices` and `__len__`, or all three. One that
    writes `__getitem__` instead has every image decoded whole.
    """

    def __init__(self, dataset: Indexed) -> None:
        super().__init__([dataset])
        self.dataset = dataset

    def __len__(self) -> int:
        return len(self.dataset)

    def map_indices(self, indices: Indices) -> Indices:
        """For an array of this dataset's indices, those of the samples in `dataset`.

        It may be asked several times for one batch, and must answer the same each time.
        """
        return indices

    def wrap_sample(self, sample: Sample, index: int) -> Sample:
        """This dataset's sample `index`, given that of `dataset`.

        An image in it is not yet decoded. Keep it as a field of the tuple or dict that you return.
        It has a `shape`, and `np.asarray` decodes it.
        """
        return sample

    @property
    def fingerprint(self) -> str:
        return digest(self, len(self), fingerprint_of(self.dataset))

    @property
    def _changes_samples(self) -> bool:
        return type(self).wrap_sample is not WrappedDataset.wrap_sample

    def _route(self, indices: Indices, epoch: int | None) -> tuple[Indices, Indices]:
        return np.zeros_like(indices), np.asarray(self.map_indices(indices))

    def _samples(self, request: Request) -> list[Sample]:
        samples = super()._samples(request)
        if self._changes_samples:
            for row, (index, scope.draws) in enumerate(
                zip(request.indices.tolist(), request.draws, strict=True)
            ):
                samples[row] = shallow(self.wrap_sample(samples[row], index))
        return samples

    def _columns(self, indices: Indices, epoch: int, empty: Empty) -> Columns | None:
        return None if self._changes_samples else super()._columns(indices, epoch, empty)

    def _views(self, indices: Indices) -> Views | None:
        if self._changes_samples:
            return None
        return read_views(self.dataset, self._route(indices, None)[1])

    def _drawn(self, indices: Indices, drawing: Drawing) -> Columns | None:
        if self._changes_samples:
            return None
        return read_drawn(self.dataset, self._route(indices, drawing.epoch)[1], drawing)

    def _record(self, index: int) -> Sample:
        return self[index] if self._changes_samples else super()._record(index)


class Subset(WrappedDataset):
    """The samples of `dataset` at `indices`."""

    def __init__(self, dataset: Indexed, indices: Sequence[int]) -> None:
        super().__init__(dataset)
        self.indices = in_range(indices, len(dataset))

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def fingerprint(self) -> str:
        return digest(fingerprint_of(self.dataset), self.indices)

    def map_indices(self, indices: Indices) -> Indices:
        return self.indices[indices]

    def _several(self, indices: Indices) -> Sample:
        return self.dataset[self.indices[indices].tolist()]


class ConcatDataset(Combined):
    """The samples of each dataset in turn."""

    def __init__(self, datasets: Iterable[Indexed]) -> None:
        super().__init__(datasets)
        self._starts = np.array([0, *itertools.accumulate(map(len, self.datasets))])

    def __len__(self) -> int:
        return int(self._starts[-1])

    @property
    def fingerprint(self) -> str:
        return digest(*map(fingerprint_of, self.datasets))

    def _route(self, indices: Indices, epoch: int | None) -> tuple[Indices, Indices]:
        members = np.searchsorted(self._starts, indices, "right") - 1
        return members, indices - self._starts[members]


def random_split(
    dataset: Indexed,
    lengths: Sequence[float],
    generator: SeededGenerator | None = None,
    *,
    seed: int | None = None,
) -> list[Subset]:
    """Disjoint random subsets, of these sizes or of these fractions. One seed gives one split."""
    total = len(dataset)
    sizes = [int(length) for length in lengths]
    is_fractions = math.isclose(sum(lengths), 1) and all(0 <= length <= 1 for length in lengths)
    if is_fractions:
        sizes = [math.floor(total * fraction) for fraction in lengths]
        takers = itertools.cycle(at for at, fraction in enumerate(lengths) if fraction)
        for at in itertools.islice(takers, total - sum(sizes)):
            sizes[at] += 1
    elif sizes != list(lengths) or sum(sizes) != total or min(sizes, default=0) < 0:
        raise ValueError(
            f"lengths must add up to the dataset's {total} samples, or be fractions that add up "
            f"to 1; got {list(lengths)}"
        )
    if generator is not None and seed is None:
        warnings.warn(
            "this is not the split that torch makes from that generator, so a model trained on "
            "torch's may have seen this validation set. For that one, call "
            "torch.utils.data.random_split; to keep this one, pass seed=generator.initial_seed().",
            stacklevel=2,
        )
    key = derive_key("split", optional_seed(seed, generator) or 0)
    parts = np.split(permute(np.arange(total), total, key), np.cumsum(sizes)[:-1])
    return [Subset(dataset, part) for part in parts]  # type: ignore[arg-type]
