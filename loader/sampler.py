"""Samplers choose which samples make each batch. All of them yield lists of indices."""

from __future__ import annotations

import itertools
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from loader._arguments import flag, is_ours, optional_seed, pytorch_keywords, whole_number
from loader._epochs import EpochCounter, set_epoch_within
from loader._fingerprint import digest
from loader._order import Lookup, Order, batch_count, cut_batches
from loader._ranks import Share, World, given_world, job_world
from recordio._shuffle import Indices, derive_key, keys_at, permute_rounds

__all__ = [
    "BatchSampler",
    "Infinite",
    "MapSampler",
    "RandomSampler",
    "ReplacementSampler",
    "Sampler",
    "SequentialSampler",
    "StreamSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
    "WeightedSampler",
]


class Sampler(ABC):
    """A sampler needs only `__iter__`, which may yield single indices or lists of them."""

    def __init__(self, data_source: Any = None) -> None:  # noqa: B027  PyTorch's subclasses pass it.
        pass

    @abstractmethod
    def __iter__(self) -> Iterator[Any]: ...

    def __class_getitem__(cls, item: Any) -> Any:
        return cls


class MapSampler(EpochCounter, Sampler):
    """Splits an epoch's indices among ranks and into batches. Subclasses write `sample`.

    Rank r takes every `world_size`th index from the rth. The epoch's first indices are repeated
    where the ranks' shares would differ in length. Each pass is a new epoch.
    """

    def __init__(
        self,
        dataset: Sized,
        batch_size: int = 1,
        drop_last: bool = False,
        num_samples: int | None = None,
        world_size: int | None = None,
        rank: int | None = None,
        seed: int | None = None,
    ) -> None:
        self.dataset = dataset
        self.batch_size = whole_number("batch_size", batch_size, 1)
        self.drop_last = flag("drop_last", drop_last)
        self.seed = optional_seed(seed)
        self._size = len(dataset) if num_samples is None else num_samples
        self._size = whole_number("num_samples", self._size, int(num_samples is not None))
        self._given_world = given_world(world_size, rank)
        self.world_size, self.rank = self._given_world or job_world()
        self._begin(0)

    @property
    def num_samples(self) -> int:
        """How many samples this rank takes in an epoch."""
        return -(-self._size // self.world_size)

    def sample(self) -> Sequence[int]:
        """The whole epoch's indices. For the same order on every rank, draw from `self.rng`."""
        lookup = self._lookup(self.seed or 0, self._running_epoch)
        indices: list[int] = lookup(np.arange(self._size)).tolist()
        return indices

    def scatter(self, indices: Sequence[int]) -> list[int]:
        """This rank's share of an epoch's indices."""
        end = -(-len(indices) // self.world_size) * self.world_size
        return [indices[at % len(indices)] for at in range(self.rank, end, self.world_size)]

    def batch(self) -> Iterator[list[int]]:
        """This rank's batches of `sample()`."""
        return regrouped(self.scatter(list(self.sample())), self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return batch_count(self.num_samples, self.batch_size, self.drop_last)

    def __iter__(self) -> Iterator[list[int]]:
        self._begin(self._take_epoch())
        if not is_ours(self):
            return self.batch()
        share = Share(self._size, (), World(self.world_size, self.rank), contiguous=False)
        lookup = self._lookup(self.seed or 0, self._running_epoch)
        stop = min(len(self) * self.batch_size, share.length)
        cuts = cut_batches(self._order(), lookup, share, 0, stop, self.batch_size)
        return (cut.indices.tolist() for cut in cuts)

    def _begin(self, epoch: int) -> None:
        self._running_epoch = epoch
        self.rng = np.random.RandomState(derive_key("sampler", self.seed or 0, epoch) >> 32)

    def _lookup(self, seed: int, epoch: int) -> Lookup:
        raise NotImplementedError(f"{type(self).__name__} needs a sample method")

    def _settings(self) -> tuple[Any, ...]:
        """Whatever decides the order besides the size, the seed and the epoch."""
        return ()

    def _order(self) -> Order:
        def describe() -> str:
            return f"{type(self).__name__} of {self._size} ({digest(*self._settings())[:8]})"

        return Order(self._size, self._lookup, describe)


def _index_array(indices: Any) -> Indices:
    array = np.asarray(indices)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise ValueError(f"indices must be a sequence of integers, not {indices!r:.60}")
    return array.astype(np.int64)


def checked_weights(weights: Any, count: int | None = None) -> NDArray[np.float64]:
    array = np.array(weights.tolist() if hasattr(weights, "detach") else weights, np.float64)
    if array.ndim != 1 or count not in (None, len(array)):
        raise ValueError(f"weights must be a sequence of {count} numbers, not shape {array.shape}")
    if not (np.isfinite(array).all() and (array >= 0).all() and array.any()):
        raise ValueError("weights must be finite, not negative, and not all zero")
    return array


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

    def _settings(self) -> tuple[Any, ...]:
        return (self.indices,)

    def _lookup(self, seed: int, epoch: int) -> Lookup:
        return np.asarray if self.indices is None else self.indices.take


class RandomSampler(MapSampler):
    """A new permutation of the dataset, or of `indices`, each epoch. It builds no table.

    `num_samples` sets another length for an epoch, and `replacement` draws independently.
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
        generator: Any = None,
    ) -> None:
        self.indices = None if indices is None else _index_array(indices)
        self.replacement = flag("replacement", replacement)
        self._choices = len(dataset if self.indices is None else self.indices)
        seed = optional_seed(seed, generator)
        super().__init__(dataset, batch_size, drop_last, num_samples, world_size, rank, seed)
        self._size = num_samples or self._choices
        if self._size and not self._choices:
            raise ValueError(f"cannot draw {self._size} samples from an empty dataset")

    def _settings(self) -> tuple[Any, ...]:
        return self.indices, self.replacement

    def _lookup(self, seed: int, epoch: int) -> Lookup:
        def lookup(positions: Indices) -> Indices:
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
        generator: Any = None,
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

    def _settings(self) -> tuple[Any, ...]:
        return (self.weights,)

    def _lookup(self, seed: int, epoch: int) -> Lookup:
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
        generator: Any = None,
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

    def _settings(self) -> tuple[Any, ...]:
        return self.weights, self.replacement

    def _lookup(self, seed: int, epoch: int) -> Lookup:
        if self.replacement:
            return super()._lookup(seed, epoch)
        # A race of exponential clocks finishes in the order of successive weighted draws.
        weights = np.asarray(self.weights)
        runners = np.flatnonzero(weights)
        times = -np.log1p(-_uniform_at(runners, "race", seed, epoch)) / weights[runners]
        return runners[np.argsort(times, kind="stable")].take


WeightedSampler = WeightedRandomSampler


def regrouped(items: Iterable[Any], batch_size: int, drop_last: bool) -> Iterator[list[Any]]:
    """Batches of `batch_size` from single indices or from lists of any length."""
    indices = itertools.chain.from_iterable(map(as_batch, items))
    while batch := list(itertools.islice(indices, batch_size)):
        if len(batch) == batch_size or not drop_last:
            yield batch


def as_batch(item: Any) -> list[Any]:
    """What a sampler yielded, as a list of indices."""
    item = item.tolist() if hasattr(item, "tolist") else item
    return list(item) if isinstance(item, list | tuple | range) else [item]


class BatchSampler(Sampler):
    """Regroups what any sampler or iterable yields, single indices or lists, into batches."""

    def __init__(self, sampler: Iterable[Any], batch_size: int, drop_last: bool = False) -> None:
        self.sampler = sampler
        self.batch_size = whole_number("batch_size", batch_size, 1)
        self.drop_last = flag("drop_last", drop_last)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch."""
        set_epoch_within(self.sampler, epoch)

    def __iter__(self) -> Iterator[list[Any]]:
        return regrouped(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        if isinstance(self.sampler, Infinite):
            return sys.maxsize
        return batch_count(_index_count(self.sampler), self.batch_size, self.drop_last)


def _index_count(sampler: Any) -> int:
    """How many indices a pass yields, found without using up a pass."""
    size = getattr(sampler, "batch_size", None)
    if isinstance(sampler, list | tuple):
        return sum(len(as_batch(item)) for item in sampler)
    if size is None:
        return len(sampler)
    if getattr(sampler, "drop_last", False):
        return int(len(sampler) * size)
    if isinstance(sampler, MapSampler):
        return sampler.num_samples
    if hasattr(sampler, "sampler"):
        return _index_count(sampler.sampler)
    raise TypeError(f"cannot tell how many indices {type(sampler).__name__} yields")


class Infinite(Sampler):
    """Repeats a sampler for ever, one epoch after another. It is its own iterator."""

    def __init__(self, sampler: Iterable[Any]) -> None:
        self.sampler = sampler
        self._pass: Iterator[Any] | None = None

    def set_epoch(self, epoch: int) -> None:
        """Start again, at that epoch."""
        set_epoch_within(self.sampler, epoch)
        self._pass = None

    def __iter__(self) -> Infinite:
        return self

    def __next__(self) -> Any:
        for item in self._pass or ():
            return item
        self._pass = (item for item in self.sampler)
        for item in self._pass:
            return item
        raise ValueError("Infinite cannot repeat a sampler that yields nothing")

    def __len__(self) -> int:
        return sys.maxsize

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "sampler":
            raise AttributeError(name)
        return getattr(self.sampler, name)


class StreamSampler(Sampler):
    """Carries the batch size for a stream. Iterating it counts up for ever."""

    def __init__(self, batch_size: int = 1) -> None:
        self.batch_size = whole_number("batch_size", batch_size, 1)

    def __iter__(self) -> Iterator[list[int]]:
        return regrouped(itertools.count(), self.batch_size, False)
