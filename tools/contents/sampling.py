"""A fixed random choice of records."""

from __future__ import annotations

import numpy as np

from recordio._common import Indices, derive_key, permute


def sample_of(total: int, count: int, *purpose: str | int) -> Indices:
    """Up to `count` record numbers, in order."""
    if count >= total:
        return np.arange(total)
    return np.sort(permute(np.arange(count), total, derive_key(*purpose)))
