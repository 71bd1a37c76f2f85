"""A loader in the shapes that trainers expect of PyTorch's."""

from __future__ import annotations

import functools
import itertools
import operator
import sys
from collections.abc import Callable, Iterator
from types import SimpleNamespace

from loader._common import Batch, Key
from loader._engine.engine import Engine


class BatchSamplerView:
    """`loader.batch_sampler`. Lightning tells every epoch to its `sampler`."""

    def __init__(self, loader: Engine) -> None:
        self._loader = loader
        self.batch_size, self.drop_last = loader.arranged.batch_size, loader.arranged.drop_last
        self.set_epoch = loader.set_epoch
        self.sampler = SimpleNamespace(set_epoch=loader.follow_trainer)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[list[Key]]:
        return self._loader.coming_indices()


class _Turns:
    """As a batch sampler it counts a pass's batches, and as a dataset it gives them."""

    def __init__(self, loader: Engine) -> None:
        self._loader = loader
        self.set_epoch = loader.set_epoch

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[list[Callable[[], Batch]]]:
        batches: Iterator[Batch] | None = None

        def take(number: int) -> Batch:
            """The first number to be asked for tells how many batches were skipped."""
            nonlocal batches
            batches = batches or self._loader.pass_without_first(number)
            return next(batches)  # Its StopIteration ends torch's pass too.

        return ([functools.partial(take, number)] for number in itertools.count())

    def __getitem__(self, take: Callable[[], Batch]) -> Batch:
        return take()


_SKIPPERS_SETTINGS = {
    "sampler": None,
    "collate_fn": operator.itemgetter(0),
    "num_workers": 0,
    "prefetch_factor": None,
}
SKIPPERS_NAMES = frozenset({"dataset", "batch_sampler", "generator", *_SKIPPERS_SETTINGS})


def as_skip_first_batches_sees(loader: Engine, name: str) -> object:
    """Accelerate builds a torch DataLoader from a loader's attributes, and would so drop our
    transform, seed and epoch. From these it builds one that only passes our batches on.
    """
    if name == "generator":  # Without one, torch would draw from the global generator.
        return sys.modules["torch"].Generator()
    return _SKIPPERS_SETTINGS.get(name, _Turns(loader))
