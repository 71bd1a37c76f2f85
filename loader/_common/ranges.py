"""Many ranges of integers as one array."""

import numpy as np

from recordio._common import Indices


def joined_ranges(firsts: Indices, counts: Indices) -> tuple[Indices, Indices]:
    """These ranges end to end, and for each number which range it is from."""
    owners = np.arange(len(counts)).repeat(counts)
    return np.arange(len(owners)) + (firsts - counts.cumsum() + counts)[owners], owners
