"""What a sampler is, and how an epoch is split among ranks and into batches."""

from __future__ import annotations

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence, Sized

import numpy as np

from loader._common import Key, as_batch, digest, flag, is_ours, optional_seed, whole_number
from loader._order import EpochCounter, Lookup, Order, World, batch_count, given_world, job_world
from recordio._common import derive_key


class Sampler(ABC):
    """A sampler needs only `__iter__`, which may yield single indices or lists of them."""

    def __init__(self, data_source: object = None) -> None:  # noqa: B027  PyTorch's subclasses pass it.
        pass

    @abstractmethod
    def __iter__(self) -> Iterator[Key]: ...

    def __class_getitem__(cls, item: object) -> type:
        return cls


class MapSampler(EpochCounter, Sampler):
    """Splits an epoch's indices among ranks and into batches.

    A subclass writes `epoch_order`, and then resumes at once, at any world size. One that writes
    `sample` instead is replayed to resume.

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

    def epoch_order(self, seed: int, epoch: int) -> Lookup:
        """A function from an array of positions in that epoch to the dataset's indices there."""
        raise NotImplementedError(f"{type(self).__name__} needs a sample method, or epoch_order")

    def sample(self) -> Sequence[int]:
        """The whole epoch's indices. For the same order on every rank, draw from `self.rng`."""
        lookup = self.epoch_order(self.seed or 0, self._running_epoch)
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
        if not self._is_addressable:
            return self.batch()
        order = self._order()
        share = order.share(World(self.world_size, self.rank))
        share.places = share.places[: len(self) * self.batch_size]
        lookup = self.epoch_order(self.seed or 0, self._running_epoch)
        return (batch.indices.tolist() for batch in order.batches(lookup, share, self.batch_size))

    @property
    def _is_addressable(self) -> bool:
        """Whether `epoch_order` tells the order. A subclass that inherits it may not follow it."""
        return is_ours(self) or not self.epoch_order.__module__.startswith("loader.")

    def _begin(self, epoch: int) -> None:
        self._running_epoch = epoch
        self.rng = np.random.RandomState(derive_key("sampler", self.seed or 0, epoch) >> 32)

    def _settings(self) -> tuple[object, ...]:
        """Whatever decides the order besides the size, the seed and the epoch."""
        return ()

    def _order(self) -> Order:
        def describe() -> str:
            return f"{type(self).__name__} of {self._size} ({digest(*self._settings())[:8]})"

        return Order(self._size, self.epoch_order, describe)


def regrouped(items: Iterable[Key], batch_size: int, drop_last: bool) -> Iterator[list[Key]]:
    """Batches of `batch_size` from single indices or from lists of any length."""
    indices = itertools.chain.from_iterable(map(as_batch, items))
    while batch := list(itertools.islice(indices, batch_size)):
        if len(batch) == batch_size or not drop_last:
            yield batch
