"""What the loader asks of a user's objects. None of them needs a base class of ours."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Protocol


class Indexed(Protocol):
    """A dataset with random access."""

    def __len__(self) -> int: ...

    def __getitem__(self, index: Any, /) -> Any: ...


class Applies(Protocol):
    """MegEngine's form of a transform or a collator."""

    def apply(self, value: Any, /) -> Any: ...


class SeededGenerator(Protocol):
    """Such as a torch.Generator."""

    def initial_seed(self) -> int: ...


Source = Indexed | Iterable[Any]
Stage = Callable[[Any], Any] | Applies
