"""Tells datasets apart, so that a saved state is never applied to the wrong one."""

from __future__ import annotations

import hashlib
import numbers
import sys
from typing import Any

import numpy as np

DETAILS = " | "  # What follows it in a fingerprint says, in words, how the data is arranged.

_PROBES = 1024
_WHOLE_ARRAY_BYTES = 256 << 20


def digest(*parts: object) -> str:
    """Of text, numbers, arrays and sequences of them. Long ones are sampled evenly."""
    hasher = hashlib.sha256()
    for part in parts:
        _update(hasher, part, 2)
    return hasher.hexdigest()[:32]


def _update(hasher: hashlib._Hash, value: Any, depth: int) -> None:
    if hasattr(value, "detach"):  # A tensor.
        value = value.detach().cpu().double() if value.is_floating_point() else value.cpu()
        value = value.numpy()
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        hasher.update(f"{value.dtype}{value.shape}".encode())
        budget = _WHOLE_ARRAY_BYTES if depth == 2 else _WHOLE_ARRAY_BYTES // _PROBES
        rows = np.atleast_1d(value)[:: value.nbytes // budget + 1]
        hasher.update(rows.tobytes())
    elif isinstance(value, str | bytes | numbers.Number | range) or value is None:
        hasher.update(ascii(value.item() if isinstance(value, np.generic) else value).encode())
    elif isinstance(value, list | tuple | dict) and depth:
        items = list(value.values()) if isinstance(value, dict) else value
        hasher.update(b"[%d" % len(items))
        for item in items[:: len(items) // _PROBES + 1]:
            _update(hasher, item, depth - 1)
    else:
        hasher.update(type(value).__qualname__.encode())


def fingerprint_of(dataset: Any) -> str:
    """A dataset's own `fingerprint` if it has one; else what can be seen without running it."""
    own = getattr(dataset, "fingerprint", None)
    if own is not None:
        return str(own() if callable(own) else own)
    try:
        length = len(dataset)
    except TypeError:
        length = None
    return digest(dataset, length, *getattr(dataset, "tensors", ()), *_members(dataset))


def _members(dataset: object) -> list[object]:
    """What tells one of torch's subsets or concatenations from another."""
    data = sys.modules.get("torch.utils.data")
    if data and isinstance(dataset, data.Subset):
        return [fingerprint_of(dataset.dataset), np.asarray(dataset.indices)]
    if data and isinstance(dataset, data.ConcatDataset):
        return list(map(fingerprint_of, dataset.datasets))
    return []
