"""Datasets interleaved in given shares."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from loader._common import (
    Indexed,
    checked_weights,
    digest,
    fingerprint_of,
    optional_seed,
    whole_number,
)
from loader._order import EpochCounter, Interleaving, Lookup, OldEpoch, permute_windows
from loader._sources import Combined, ConcatDataset, in_range
from recordio._common import Indices, derive_key, permute, permute_rounds


class MixedDataset(EpochCounter, Combined):
    """Interleaves datasets so that each fills its weight's share of an epoch of `length` samples.

    `length` defaults to their total. Each member is drawn without replacement, and goes on in the
    next epoch where it stopped, so no sample recurs before all of its dataset has been used.
    A DataLoader supplies the epoch; elsewhere call `set_epoch`.
    """

    def __init__(
        self,
        datasets: Iterable[Indexed],
        weights: Sequence[float],
        *,
        length: int | None = None,
        seed: int = 0,
    ) -> None:
        super().__init__(datasets)
        shares = checked_weights(weights, len(self.datasets))
        self._lengths = [len(dataset) for dataset in self.datasets]
        for number, (share, size) in enumerate(zip(shares, self._lengths, strict=True)):
            if share and not size:
                raise ValueError(f"dataset {number} is empty, so its weight must be 0")
        total = sum(self._lengths) if length is None else whole_number("length", length, 1)
        totals = shares.cumsum()
        self._starts = np.rint(np.append(0, totals / totals[-1] * total)).astype(np.int64)
        self._quotas = np.diff(self._starts)
        self.seed = optional_seed(seed) or 0

    def __len__(self) -> int:
        return int(self._starts[-1])

    @property
    def fingerprint(self) -> str:
        return digest(*map(fingerprint_of, self.datasets), self._starts, self.seed)

    def _route(self, indices: Indices, epoch: int | None) -> tuple[Indices, Indices]:
        epoch = self.epoch if epoch is None else epoch
        if self._needs_order(epoch):
            members, turns = self._interleaving(epoch).turns_at(indices)
        else:
            slots = permute(indices, len(self), derive_key("mix", self.seed))
            members = np.searchsorted(self._starts, slots, "right") - 1
            turns = slots - self._starts[members]
        drawn = epoch * self._quotas[members] + turns
        for member in np.unique(members).tolist():
            own = members == member
            drawn[own] = permute_rounds(drawn[own], self._lengths[member], "mix", self.seed, member)
        return members, drawn

    @functools.cached_property
    def _pool(self) -> ConcatDataset:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Any about class names was given already.
            return ConcatDataset(self.datasets)

    def _pooled(self, indices: Indices, epoch: int) -> Indices:
        members, within = self._route(in_range(indices, len(self)), epoch)
        pooled: Indices = self._pool._starts[members] + within
        return pooled

    def _needs_order(self, epoch: int) -> bool:
        """Whether a member is used up within the epoch, so that its draws must come in turn."""
        pairs = zip(self._quotas.tolist(), self._lengths, strict=True)
        starts_again = any(quota and epoch * quota % size + quota > size for quota, size in pairs)
        return starts_again and not isinstance(epoch, OldEpoch)

    def _interleaving(self, epoch: int, *key: object) -> Interleaving:
        return Interleaving(self._quotas.tolist(), derive_key("turns", self.seed, epoch, *key))

    def _shuffled(self, shuffle: Callable[[int, int], Lookup], seed: int, epoch: int) -> Lookup:
        """A sampler's `shuffle`, or where the members' turns matter, one that keeps them."""
        if not self._needs_order(epoch):
            return shuffle(seed, epoch)
        stored, shuffled = self._interleaving(epoch), self._interleaving(epoch, seed)

        def lookup(positions: Indices) -> Indices:
            members, turns = shuffled.turns_at(positions)
            for member in np.unique(members).tolist():
                own, quota = members == member, int(self._quotas[member])
                draws, key = range(epoch * quota, (epoch + 1) * quota), (seed, epoch, member)
                drawn = permute_windows(
                    turns[own] + draws.start, self._lengths[member], draws, *key
                )
                turns[own] = drawn - draws.start
            return stored.positions_of(members, turns)

        return lookup
