"""The built-in orders: sequential, shuffled and weighted."""

from __future__ import annotations

from collections.abc import Sequence, Sized

import numpy as np
from numpy.typing import NDArray

from loader._common import (
    SeededGenerator,
    checked_weights,
    flag,
    optional_seed,
    pytorch_keywords,
    whole_number,
)
from loader._order import Lookup
from loader.sampler._base import MapSampler
from recordio._common import Indices, derive_key, keys_at, permute_rounds


def _index_array(indices: Sequence[int]) -> Indices:
    array = np.asarray(indices)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(f"indices must be a sequence of integers, not {indices!r:.60}")
    return array.astype(np.int64)


def _uniform_at(positions: Indices, *key: object) -> NDArray[np.float64]:
    return (keys_at(derive_key(*key), positions) >> np.uint64(11)) * 2.0**-53


class SequentialSampler(MapSampler):
    """The dataset's indices in order, or `indices` as given."""

    @pytorch_keywords(data_source="dataset")
    def __init__(
        self,
        dataset: Sized,
        batch_size: int = 1,
        drop_last: bool = False,
        indices: Sequence[int] | None = None,
        world_size: int | None = None,
        rank: int | None = None,
    ) -> None:
        self.indices = None if indices is None else _index_array(indices)
        super().__init__(dataset, batch_size, drop_last, None, world_size, rank)
        self._size = self._size if self.indices is None else len(self.indices)

    def _settings(self) -> tuple[object, ...]:
        return (self.indices,)

    def epoch_order(self, seed: int, epoch: int) -> Lookup:
        return np.asarray if self.indices is None else self.indices.take


class RandomSampler(MapSampler):
    """A new permutation of the dataset, or of `indices`, each epoch. It builds no table.

    `num_samples` sets another length for an epoch, and `replacement` draws independently.
    With `repeats`, each sample comes that many times in a row, and so on different ranks. An epoch
    keeps its length, so `repeats` epochs together go through one permutation.
    """

    @pytorch_keywords(data_source="dataset")
    def __init__(
        self,
        dataset: Sized,
        batch_size: int = 1,
        drop_last: bool = False,
        indices: Sequence[int] | None = None,
        world_size: int | None = None,
        rank: int | None = None,
        seed: int | None = None,
        *,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: SeededGenerator | None = None,
        repeats: int = 1,
    ) -> None:
        self.indices = None if indices is None else _index_array(indices)
        self.repeats = whole_number("repeats", repeats, 1)
        self.replacement = flag("replacement", replacement)
        self._choices = len(dataset if self.indices is None else self.indices)
        seed = optional_seed(seed, generator)
        super().__init__(dataset, batch_size, drop_last, num_samples, world_size, rank, seed)
        self._size = num_samples or self._choices
        if self._size and not self._choices:
            raise ValueError(f"cannot draw {self._size} samples from an empty dataset")

    def _settings(self) -> tuple[object, ...]:
        return self.indices, self.replacement, *[self.repeats] * (self.repeats > 1)

    def epoch_order(self, seed: int, epoch: int) -> Lookup:
        first, epoch = (epoch * self._size, 0) if self.repeats > 1 else (0, epoch)

        def lookup(positions: Indices) -> Indices:
            positions = (first + positions) // self.repeats
            if self.replacement:
                uniform = _uniform_at(positions, "replacement", seed, epoch)
                chosen = (uniform * self._choices).astype(np.int64)
            else:
                chosen = permute_rounds(positions, self._choices, "shuffle", seed, epoch)
            return chosen if self.indices is None else self.indices[chosen]

        return lookup


class SubsetRandomSampler(RandomSampler):
    """A new permutation of `indices` each epoch."""

    def __init__(
        self,
        indices: Sequence[int],
        generator: SeededGenerator | None = None,
        *,
        batch_size: int = 1,
        drop_last: bool = False,
        world_size: int | None = None,
        rank: int | None = None,
        seed: int | None = None,
    ) -> None:
        seed = optional_seed(seed, generator)
        super().__init__(indices, batch_size, drop_last, indices, world_size, rank, seed)


class ReplacementSampler(MapSampler):
    """`num_samples` independent draws an epoch, uniform or in proportion to `weights`."""

    def __init__(
        self,
        dataset: Sized,
        batch_size: int = 1,
        drop_last: bool = False,
        num_samples: int | None = None,
        weights: Sequence[float] | None = None,
        world_size: int | None = None,
        rank: int | None = None,
        seed: int | None = None,
    ) -> None:
        super().__init__(dataset, batch_size, drop_last, num_samples, world_size, rank, seed)
        self.weights = None if weights is None else checked_weights(weights, len(dataset))
        if self._size and not len(dataset):
            raise ValueError(f"cannot draw {self._size} samples from an empty dataset")

    def _settings(self) -> tuple[object, ...]:
        return (self.weights,)

    def epoch_order(self, seed: int, epoch: int) -> Lookup:
        totals = None if self.weights is None else self.weights.cumsum()

        def lookup(positions: Indices) -> Indices:
            uniform = _uniform_at(positions, "replacement", seed, epoch)
            if totals is None:
                return (uniform * len(self.dataset)).astype(np.int64)
            return np.asarray(np.searchsorted(totals, uniform * totals[-1], "right"), np.int64)

        return lookup


class WeightedRandomSampler(ReplacementSampler):
    """`num_samples` draws an epoch in proportion to `weights`, with or without replacement."""

    def __init__(
        self,
        weights: Sequence[float],
        num_samples: int,
        replacement: bool = True,
        generator: SeededGenerator | None = None,
        *,
        batch_size: int = 1,
        drop_last: bool = False,
        world_size: int | None = None,
        rank: int | None = None,
        seed: int | None = None,
    ) -> None:
        seed = optional_seed(seed, generator)
        super().__init__(
            weights, batch_size, drop_last, num_samples, weights, world_size, rank, seed
        )
        self.replacement = flag("replacement", replacement)
        available = np.count_nonzero(np.asarray(self.weights))
        if not replacement and num_samples > available:
            raise ValueError(
                f"cannot draw {num_samples} without replacement from {available} non-zero weights"
            )

    def _settings(self) -> tuple[object, ...]:
        return self.weights, self.replacement

    def epoch_order(self, seed: int, epoch: int) -> Lookup:
        if self.replacement:
            return super().epoch_order(seed, epoch)
        # A race of exponential clocks finishes in the order of successive weighted draws.
        weights = np.asarray(self.weights)
        runners = np.flatnonzero(weights)
        times = -np.log1p(-_uniform_at(runners, "race", seed, epoch)) / weights[runners]
        return runners[np.argsort(times, kind="stable")].take


WeightedSampler = WeightedRandomSampler
