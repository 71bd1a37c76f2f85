"""Datasets made of other datasets. They keep their members' fast paths."""

from __future__ import annotations

import itertools
import operator
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from loader._common import (
    Indexed,
    Sample,
    digest,
    fingerprint_of,
    scope,
)
from loader._pixels import UNREAD_CLOCK
from loader._sources.base import BuiltinDataset, is_stream
from loader._sources.reading import (
    Columns,
    Drawing,
    Request,
    read_columns,
    read_drawn,
    read_samples,
)
from recordio._common import Array, Indices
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
        """The first member makes the batch's arrays, and each other fills its rows of those."""
        batch: Columns | None = None
        for dataset, rows, within in self._by_member(indices, epoch):
            allocate = target.allocate if batch is None else _lender(_arrays(batch))
            own = Target(allocate, target.length, target.rows[rows])
            columns = read_columns(dataset, within, epoch, own)
            if columns is None or (batch is not None and not _is_same(columns, batch)):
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


def _names(columns: Columns) -> list[str] | int:
    return list(columns) if isinstance(columns, dict) else len(columns)


def _is_same(one: Columns, other: Columns) -> bool:
    return _names(one) == _names(other) and all(map(operator.is_, _arrays(one), _arrays(other)))


def _layout(columns: Columns) -> object:
    return _names(columns), [(column.dtype, column.shape[1:]) for column in _arrays(columns)]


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
