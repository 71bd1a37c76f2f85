"""The randomness of the sample being loaded, which depends on (seed, epoch, position) alone."""

from __future__ import annotations

import contextlib
import copy
import math
import random
import sys
import threading
from collections.abc import Iterator

import numpy as np

from loader._common.fingerprint import digest
from recordio._common import GOLDEN_GAMMA

_MASK = (1 << 64) - 1


class Draws:
    """One sample's random numbers.

    Built-in transforms call `uniform`, as making a NumPy generator costs more than all they do.
    """

    __slots__ = ("_generator", "_state", "epoch", "key")

    def __init__(self, key: int, epoch: int | None = None) -> None:
        self.key = self._state = key
        self.epoch = epoch
        self._generator: np.random.Generator | None = None

    def uniform(self) -> float:
        """The next number in [0, 1), by SplitMix64."""
        value = self._state = (self._state + GOLDEN_GAMMA) & _MASK
        value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 & _MASK
        value = (value ^ value >> 27) * 0x94D049BB133111EB & _MASK
        return ((value ^ value >> 31) >> 11) * 2.0**-53

    def between(self, low: float, high: float) -> float:
        return low + (high - low) * self.uniform()

    def below(self, count: int) -> int:
        return int(self.uniform() * count)

    def sign(self) -> int:
        return 1 if self.uniform() < 0.5 else -1

    def normal(self) -> float:
        """By Box and Muller's method."""
        return math.sqrt(-2 * math.log(1 - self.uniform())) * math.cos(math.tau * self.uniform())

    def shuffled(self, count: int) -> list[int]:
        return sorted(range(count), key=lambda _: self.uniform())

    def again(self, times: int) -> Iterator[Draws]:
        """Copies that give the same numbers, and last this one, which then goes on from there."""
        for _ in range(times - 1):
            yield copy.deepcopy(self) if self._generator else copy.copy(self)
        yield self

    @property
    def generator(self) -> np.random.Generator:
        if self._generator is None:
            self._generator = np.random.default_rng(self.key)
        return self._generator


class WholeStreamDraws(Draws):
    """Those of a user's stream that the loader splits, so that no stream within it may do so."""


class _Scope(threading.local):
    draws: Draws | None = None  # Set while a DataLoader works on a sample.


scope = _Scope()


def current_draws() -> Draws:
    return scope.draws or Draws(int.from_bytes(np.random.bytes(8), "little"))


def rng() -> np.random.Generator:
    """The random generator of the sample being loaded, for use in datasets and transforms.

    Under a DataLoader it depends only on the seed, the epoch and the sample's position, whatever
    the workers. In a collator it is the batch's. Elsewhere each call seeds one from `np.random`.
    """
    return current_draws().generator


def seed_globals(key: int) -> None:
    """Seed the generators that code written for other loaders draws from."""
    random.seed(key)
    # Other words than `random` gets, or the two would give the same numbers.
    np.random.seed([key >> 32, key & 0xFFFFFFFF, 1])
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(key)


def globals_digest() -> str:
    """Changes when anything draws from those generators."""
    torch = sys.modules.get("torch")
    states = hash(random.getstate()[1]), np.random.get_state(), torch and torch.get_rng_state()
    return digest(*states)


@contextlib.contextmanager
def globals_restored() -> Iterator[None]:
    torch = sys.modules.get("torch")
    states = random.getstate(), np.random.get_state(legacy=False), torch and torch.get_rng_state()
    try:
        yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])
        if torch:
            torch.set_rng_state(states[2])
