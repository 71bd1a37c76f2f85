"""Datasets made of other datasets. They keep their members' fast paths."""

from __future__ import annotations

import itertools
import math
import warnings
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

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
from recordio._common import Array, Indices, derive_key, permute
from recordio._reading import Target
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

    def _by_member(
        self, indices: Indices, epoch: int | None
    ) -> Iterator[tuple[Indexed, Indices, Indices]]:
        """Each member that has any of these samples, their places among them, and its indices."""
        members, within = self._route(indices, epoch)
        for member in np.bincount(members).nonzero()[0].tolist():
            rows = (members == member).nonzero()[0]
            yield self.datasets[member], rows, within[rows]

    def _samples(self, request: Request) -> list[Sample]:
        samples: list[Sample] = [None] * len(request.indices)
        for dataset, rows, within in self._by_member(request.indices, request.epoch):
            own = Request(within, [request.draws[row] for row in rows.tolist()], request.clock)
            for row, sample in zip(rows.tolist(), read_samples(dataset, own), strict=True):
                samples[row] = sample
        return samples

    def _columns(self, indices: Indices, epoch: int, target: Target) -> Columns | None:
        batch: Columns | None = None
        for dataset, rows, within in self._by_member(indices, epoch):
            allocate = target.allocate if batch is None else _lender(_arrays(batch))
            own = Target(allocate, target.length, target.rows[rows])
            columns = read_columns(dataset, within, epoch, own)
            if columns is None or (batch is not None and _layout(columns) != _layout(batch)):
                return None
            batch = columns
        return batch

    def _drawn(self, indices: Indices, drawing: Drawing) -> Columns | None:
        batch: Columns | None = None
        for dataset, rows, within in self._by_member(indices, drawing.epoch):
            chain = drawing.chain._replace(keys=drawing.chain.keys[rows])
            columns = read_drawn(dataset, within, drawing._replace(chain=chain))
            if columns is None or len(rows) == len(indices):
                return columns
            batch = batch or _like(columns, Target.whole(drawing.empty, len(indices)))
            if _layout(columns) != _layout(batch):
                return None
            for whole, part in zip(_arrays(batch), _arrays(columns), strict=True):
                whole[rows] = part
        return batch

    def _record(self, index: int) -> Sample:
        members, within = self._route(np.array([index]), None)
        return record_of(self.datasets[members[0]], int(within[0]))


def _arrays(columns: Columns) -> list[Array]:
    return list(columns.values()) if isinstance(columns, dict) else columns


def _like(columns: Columns, target: Target) -> Columns:
    arrays = [target.column(column.shape[1:], column.dtype) for column in _arrays(columns)]
    return dict(zip(columns, arrays, strict=True)) if isinstance(columns, dict) else arrays


def _lender(arrays: list[Array]) -> Empty:
    """Gives a further member the arrays that the first one made, as long as they suit it."""
    unused = iter(arrays)

    def lend(shape: tuple[int, ...], dtype: Any) -> Array:
        array = next(unused, None)
        if array is None or array.shape != shape or array.dtype != dtype:
            return np.empty(shape, dtype)
        return array

    return lend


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

    def _columns(self, indices: Indices, epoch: int, target: Target) -> Columns | None:
        return None if self._changes_samples else super()._columns(indices, epoch, target)

    def _views(self, indices: Indices) -> Views | None:
        if self._changes_samples:
            return None
        return read_views(self.dataset, self._route(indices, None)[1])

    def _drawn(self, indices: Indices, drawing: Drawing) -> Columns | None:
        return None if self._changes_samples else super()._drawn(indices, drawing)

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
        members = self._starts.searchsorted(indices, "right") - 1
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
