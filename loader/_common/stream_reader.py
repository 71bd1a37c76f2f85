"""Takes samples from a user's stream."""

from __future__ import annotations

import copy
import itertools
import sys
from collections.abc import Iterable

import numpy as np

from loader._common.draws import Draws, scope
from loader._common.protocols import Sample

_IMMUTABLE = frozenset({int, float, bool, str, bytes, type(None)})


class StreamReader:
    """The stream has one generator for the epoch in `loader.rng()`."""

    def __init__(self, stream: Iterable[Sample], draws: Draws) -> None:
        self._samples = itertools.chain(stream)  # It calls __iter__ only at the first `take`.
        self._draws = draws

    def take(self, count: int) -> list[Sample]:
        """Copies, since a stream may fill one buffer again for each sample."""
        previous, scope.draws = scope.draws, self._draws
        try:
            return list(map(copied, itertools.islice(self._samples, count)))
        finally:
            scope.draws = previous


def rebuilt(sample: Sample, values: Iterable[Sample]) -> Sample:
    """A tuple of the same type as `sample`, which may be a namedtuple."""
    return sample._make(values) if hasattr(sample, "_make") else tuple(values)


def copied(value: Sample) -> Sample:
    """A copy of arrays, tensors and the plain containers around them. Other objects are shared."""
    kind = type(value)
    if kind in _IMMUTABLE:
        return value
    if isinstance(value, np.ndarray):
        return value.copy("K")
    if kind is tuple or kind is list:
        return kind(value if _IMMUTABLE.issuperset(map(type, value)) else map(copied, value))
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(copied, value))
    if isinstance(value, dict):
        duplicate = {} if kind is dict else copy.copy(value)
        for key, item in value.items():
            duplicate[key] = copied(item)
        return duplicate
    if kind is bytearray:
        return value.copy()
    torch = sys.modules.get("torch")
    return value.clone() if torch and isinstance(value, torch.Tensor) else value
