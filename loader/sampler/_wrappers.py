"""Samplers that choose no order: they regroup, repeat or count."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from loader._common import Key, as_batch, flag, whole_number
from loader._order import batch_count, set_epoch_within
from loader.sampler._base import MapSampler, Sampler, regrouped


class BatchSampler(Sampler):
    """Regroups what any sampler or iterable yields, single indices or lists, into batches."""

    def __init__(self, sampler: Iterable[Key], batch_size: int, drop_last: bool = False) -> None:
        self.sampler = sampler
        self.batch_size = whole_number("batch_size", batch_size, 1)
        self.drop_last = flag("drop_last", drop_last)

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch."""
        set_epoch_within(self.sampler, epoch)

    def __iter__(self) -> Iterator[list[Key]]:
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

    def __init__(self, sampler: Iterable[Key]) -> None:
        self.sampler = sampler
        self._pass: Iterator[Key] | None = None

    def set_epoch(self, epoch: int) -> None:
        """Start again, at that epoch."""
        set_epoch_within(self.sampler, epoch)
        self._pass = None

    def __iter__(self) -> Infinite:
        return self

    def __next__(self) -> Key:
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
