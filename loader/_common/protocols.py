"""What the loader asks of a user's objects. None of them needs a base class of ours."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Protocol

# These are the user's own values, of whatever type their dataset, collator and sampler give.
Sample = Any
Batch = Any
Key = Any  # An index, which need not be a number.


class Indexed(Protocol):
    """A dataset with random access."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: Key, /) -> Sample: ...


class Applies(Protocol):
    """MegEngine's form of a transform or a collator."""

    def apply(self, value: Sample, /) -> Sample: ...


class SeededGenerator(Protocol):
    """Such as a torch.Generator."""

    def initial_seed(self) -> int: ...


Source = Indexed | Iterable[Sample]
Stage = Callable[[Sample], Sample] | Applies
