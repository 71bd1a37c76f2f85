"""Keyed randomness that needs no state: hashed keys and a table-free permutation.

Packed datasets and saved loader states depend on these exact values. They must never change.
"""

import hashlib
import math

import numpy as np
from numpy.typing import NDArray

from recordio._common.aliases import Array, Indices

Keys = NDArray[np.uint64]

GOLDEN_GAMMA = 0x9E3779B97F4A7C15
_ROUNDS = 6
# With few values a half, a Feistel network needs more rounds to reach every order evenly.
_SMALL_SIZE, _SMALL_ROUNDS = 256, 24


def derive_key(*parts: object) -> int:
    """A 64-bit key for a purpose, a seed, an epoch and so on. No two tuples collide by sum."""
    text = "/".join(map(str, parts)).encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little")


def mix(values: Keys) -> Keys:
    """SplitMix64's finaliser, in place."""
    values ^= values >> np.uint64(30)
    values *= np.uint64(0xBF58476D1CE4E5B9)
    values ^= values >> np.uint64(27)
    values *= np.uint64(0x94D049BB133111EB)
    values ^= values >> np.uint64(31)
    return values


def keys_at(key: int, positions: Array) -> Keys:
    """An independent key for each position."""
    return mix(positions.astype(np.uint64) * np.uint64(GOLDEN_GAMMA) + np.uint64(key))


def permute(positions: Indices, size: int, key: int) -> Indices:
    """Where each position lies in the permutation of range(size) that `key` chooses."""
    if size <= 1:
        return np.zeros_like(positions)
    # The network permutes a near-square grid, so only about sqrt(size) values need a second walk.
    columns = math.isqrt(size - 1) + 1
    rows = -(-size // columns)
    round_keys = keys_at(key, np.arange(_SMALL_ROUNDS if size <= _SMALL_SIZE else _ROUNDS))
    values = _feistel(positions.astype(np.uint64), rows, columns, round_keys)
    outside = np.flatnonzero(values >= size)
    while outside.size:
        values[outside] = _feistel(values[outside], rows, columns, round_keys)
        outside = outside[values[outside] >= size]
    return values.astype(np.int64)


def _feistel(values: Keys, rows: int, columns: int, round_keys: Keys) -> Keys:
    left_size, right_size = np.uint64(rows), np.uint64(columns)
    left = values // right_size
    right = values - left * right_size
    for round_key in round_keys:
        step = mix(right + round_key)
        step >>= np.uint64(32)
        step *= left_size
        step >>= np.uint64(32)
        step += left
        # Modulo left_size: where the subtraction wraps round, the smaller value is the sum.
        np.minimum(step, step - left_size, out=step)
        left, right = right, step
        left_size, right_size = right_size, left_size
    return left * right_size + right


def permute_rounds(positions: Indices, size: int, *key: object) -> Indices:
    """The same for positions of any size: each `size` of them in turn is a new permutation."""
    rounds, within = np.divmod(positions, max(size, 1))
    if not rounds.any():
        return permute(within, size, derive_key(*key, 0))
    for number in np.unique(rounds).tolist():
        chosen = rounds == number
        within[chosen] = permute(within[chosen], size, derive_key(*key, number))
    return within
