"""Decides where one shard ends and the next begins."""

import itertools
import re
from dataclasses import dataclass

import numpy as np

from recordio._common import Indices

DEFAULT_SHARD_SIZE = "256MB"

_SIZE = re.compile(r"\s*([0-9]+(?:\.[0-9]+)?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def parse_size(size: int | str) -> int:
    """Bytes, from a number or from text such as "256MB" (10^6) or "1GiB" (2^30)."""
    result = 0
    if match := _SIZE.fullmatch(str(size)):
        number, prefix, binary = match.groups()
        power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
        result = int(float(number) * (1024 if binary else 1000) ** power)
    if result < 1:
        raise ValueError(f"{size!r} is not a size; give a positive one, such as 256MB or 1GiB")
    return result


@dataclass
class Cutter:
    """Cuts by size, or into `shards` equal runs of a source's `length` positions.

    A cut depends only on what came since the last one, so a pack can resume at any of them.
    """

    shard_size: int | None
    shards: int | None = None
    length: int = 0
    _filled: int = 0
    _run: int = 0

    def starts_shard(self, position: int, frame_size: int) -> bool:
        """Whether this frame, the next one written, is the first of a shard."""
        if self.shard_size is not None:
            is_first = not self._filled or self._filled + frame_size > self.shard_size
        else:
            run = position * (self.shards or 1) // self.length
            is_first, self._run = not self._filled or run != self._run, run
        self._filled = frame_size + (0 if is_first else self._filled)
        return is_first

    def take_fitting(self, position: int, frame_sizes: Indices) -> int:
        """How many of these frames, the next ones written, go into the shard in hand."""
        if self.shard_size is not None:
            room = self.shard_size - self._filled
            count = int(np.searchsorted(frame_sizes.cumsum(), room, "right"))
        else:
            next_run = -(-(self._run + 1) * self.length // (self.shards or 1))
            count = min(next_run - position, len(frame_sizes))
        self._filled += int(frame_sizes[:count].sum())
        return count

    def runs(self) -> list[tuple[int, int]]:
        """Each of the `shards`' first position and end, where no sample is skipped."""
        count = min(self.shards or 1, self.length)
        return list(itertools.pairwise(-(-run * self.length // count) for run in range(count + 1)))
