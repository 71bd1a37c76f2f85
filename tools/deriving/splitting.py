"""Deals records to splits, by rules that no later record can change."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from recordio._common import Array, Indices, Value, derive_key, keys_at, mix
from recordio._reading import Store

from .keys import keys_of


def split_records(
    store: Store, shares: Sequence[float], stratify: str | None, group: str | None, seed: int
) -> Indices:
    """Each record's split."""
    units = firsts = np.arange(store.index.records)
    if group is not None:
        # A record that has no group is one by itself. No field's value is a tuple.
        keys = enumerate(keys_of(store, group))
        groups, units, firsts = _distinct([(n,) if _is_gap(key) else key for n, key in keys])
        if stratify is None:
            places = _hashes(groups, seed) / 2.0**64
            return np.searchsorted(np.cumsum(shares[:-1]), places, "right")[units]
    if stratify is None:
        classes, labels = [None], np.zeros(len(firsts), np.int64)
    else:  # A group counts for the class of its first record.
        classes, labels, _ = _distinct(keys_of(store, stratify))
        labels = labels[firsts]
    return _dealt(labels, _hashes(classes, seed), shares)[units]


def _is_gap(key: Value) -> bool:
    return key is None or key != key


def _distinct(keys: list[Value]) -> tuple[list[Value], Indices, Indices]:
    """The keys as they first appear, each record's among them, and the first record of each."""
    keys = [None if _is_gap(key) else key for key in keys]  # No NaN equals another.
    places = {key: place for place, key in enumerate(dict.fromkeys(keys))}
    own = np.fromiter(map(places.__getitem__, keys), np.int64, len(keys))
    return list(places), own, np.flatnonzero(np.diff(np.maximum.accumulate(own), prepend=-1))


def _hashes(keys: list[Value], seed: int) -> Array:
    return np.array([derive_key("split", seed, ascii(key)) for key in keys], np.uint64)


def _dealt(labels: Indices, keys: Array, shares: Sequence[float]) -> Indices:
    """Each split in turn takes its share of what is left of each class."""
    splits, left = np.full(len(labels), len(shares) - 1), np.argsort(labels, kind="stable")
    for split, share in enumerate(shares[:-1]):
        own = labels[left]
        ranks = np.arange(len(own)) - np.searchsorted(own, own)
        salts = mix(keys + keys_at(0, np.array([split + 1])))[own]
        is_taken = _one_in_each_run(ranks, salts, share / sum(shares[split:]))
        splits[left[is_taken]], left = split, left[~is_taken]
    return splits


def _one_in_each_run(ranks: Indices, salts: Array, share: float) -> Array:
    """Cuts the ranks into runs of 1 / share, and a hash picks from each, so the share is exact."""
    if share > 0.5:
        return ~_one_in_each_run(ranks, salts, 1 - share)
    length = round(1 / share, 6)
    runs = (ranks / length).astype(np.int64)
    start, end = (np.ceil(at * length).astype(np.int64) for at in (runs, runs + 1))
    picks = mix(keys_at(0, runs) + salts) % np.maximum(end - start, 1).astype(np.uint64)
    is_picked: Array = ranks == start + picks.astype(np.int64)
    return is_picked
