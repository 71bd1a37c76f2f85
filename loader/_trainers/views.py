"""A loader in the shapes that trainers expect of PyTorch's."""

from __future__ import annotations

import functools
import itertools
import operator
import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import Any, Protocol


class Passes(Protocol):
    """A loader's engine."""

    def __len__(self) -> int: ...

    def set_epoch(self, epoch: int) -> None: ...

    def follow_trainer(self, epoch: int) -> None: ...

    def coming_indices(self) -> Iterator[list[Any]]: ...

    def pass_without_first(self, count: int) -> Iterator[Any]: ...


class BatchSamplerView:
    """`loader.batch_sampler`. Lightning tells every epoch to its `sampler`."""

    def __init__(self, loader: Passes, batch_size: int | None, drop_last: bool) -> None:
        self._loader = loader
        self.batch_size, self.drop_last = batch_size, drop_last
        self.set_epoch = loader.set_epoch
        self.sampler = SimpleNamespace(set_epoch=loader.follow_trainer)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[list[Any]]:
        return self._loader.coming_indices()


class _Turns:
    """As a batch sampler it counts a pass's batches, and as a dataset it gives them."""

    def __init__(self, loader: Passes) -> None:
        self._loader = loader
        self.set_epoch = loader.set_epoch

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[list[Callable[[], Any]]]:
        batches: Iterator[Any] | None = None

        def take(number: int) -> Any:
            """The first number to be asked for tells how many batches were skipped."""
            nonlocal batches
            batches = batches or self._loader.pass_without_first(number)
            return next(batches)  # Its StopIteration ends torch's pass too.

        return ([functools.partial(take, number)] for number in itertools.count())

    def __getitem__(self, take: Callable[[], Any]) -> Any:
        return take()


_SKIPPERS_SETTINGS = {
    "sampler": None,
    "collate_fn": operator.itemgetter(0),
    "num_workers": 0,
    "prefetch_factor": None,
}
SKIPPERS_NAMES = frozenset({"dataset", "batch_sampler", "generator", *_SKIPPERS_SETTINGS})


def as_skip_first_batches_sees(loader: Passes, name: str) -> Any:
    """Accelerate builds a torch DataLoader from a loader's attributes, and would so drop our
    transform, seed and epoch. From these it builds one that only passes our batches on.
    """
    if name == "generator":  # Without one, torch would draw from the global generator.
        return sys.modules["torch"].Generator()
    return _SKIPPERS_SETTINGS.get(name, _Turns(loader))
