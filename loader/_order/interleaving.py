"""A random interleaving of several sequences, in which any position is looked up at once."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recordio._common import Indices, derive_key, keys_at


def _scaled(values: Indices, times: int, over: int, less: int = 0) -> Indices:
    """(values * times - less) // over, where the product may pass 64 bits."""
    is_small = int(values.max(initial=0)) * times < 2**63
    exact = values if is_small else values.astype(object)
    return ((exact * times - less) // over).astype(np.int64)


class _Claim(NamedTuple):
    """A member cuts `free` positions into `quota` equal stretches, and takes one from each."""

    member: int
    quota: int
    free: int
    key: int

    def position(self, turns: Indices) -> Indices:
        first, end = (_scaled(turns + n, self.free, self.quota) for n in (0, 1))
        return first + (keys_at(self.key, turns) % (end - first).astype(np.uint64)).astype(np.int64)


class Interleaving:
    """Member m has `quotas[m]` turns, which come in order. The rarest member chooses first."""

    def __init__(self, quotas: Sequence[int], key: int) -> None:
        self._claims: list[_Claim] = []
        self._members, free = len(quotas), sum(quotas)
        for quota, member in sorted((quota, n) for n, quota in enumerate(quotas) if quota):
            self._claims.append(_Claim(member, quota, free, derive_key(key, member)))
            free -= quota

    def turns_at(self, positions: Indices) -> tuple[Indices, Indices]:
        """The member at each position, and which of its turns that is."""
        members, turns = np.empty_like(positions), np.empty_like(positions)
        rows = np.arange(len(positions))
        for claim in self._claims:
            stretches = _scaled(positions + 1, claim.quota, claim.free, less=1)
            taken = claim.position(stretches)
            own = positions == taken
            members[rows[own]], turns[rows[own]] = claim.member, stretches[own]
            rows, positions = rows[~own], (positions - stretches - (positions > taken))[~own]
        return members, turns

    def counts_before(self, positions: Indices) -> Indices:
        """A row for each position, with the turns that each member has had before it."""
        counts = np.zeros((len(positions), self._members), np.int64)
        for claim in self._claims:
            stretches = _scaled(positions + 1, claim.quota, claim.free, less=1)
            counts[:, claim.member] = stretches + (claim.position(stretches) < positions)
            positions = positions - counts[:, claim.member]
        return counts

    def positions_of(self, members: Indices, turns: Indices) -> Indices:
        """The inverse of `turns_at`."""
        positions, is_placed = np.empty_like(turns), np.zeros(len(turns), bool)
        for claim in reversed(self._claims):
            if is_placed.any():
                among_rest = positions[is_placed]
                stretches = _scaled(among_rest + 1, claim.quota, claim.free - claim.quota, less=1)
                before = among_rest + stretches
                positions[is_placed] = before + (before >= claim.position(stretches))
            own = members == claim.member
            positions[own] = claim.position(turns[own])
            is_placed |= own
        return positions
