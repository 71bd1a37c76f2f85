"""Decides which shards one pass over a stream downloads whole, and in what order."""

import logging
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from recordio._common import Indices
from recordio._format import Shard
from recordio._reading.cached import CachedShards

_log = logging.getLogger("recordio")
_MANY_REQUESTS = 2000  # Several seconds' worth, for which every other rank waits too.


@dataclass
class Need:
    """A shard, and the stretch of the pass that takes `records` from it."""

    shard: Shard
    first: int
    end: int = 0
    records: int = 0
    is_settled: threading.Event = field(default_factory=threading.Event)
    error: Exception | None = None


def _needs(shards: CachedShards, blocks: Iterable[Indices]) -> Iterator[Need]:
    """In order of first use. A shard that a whole block passes by is taken to be finished."""
    unfinished: dict[int, Need] = {}
    place = 0
    for records in blocks:
        numbers = shards.numbers_of(records)
        used, firsts, counts = np.unique(numbers, return_index=True, return_counts=True)
        ends = len(numbers) - np.unique(numbers[::-1], return_index=True)[1]
        table = np.stack([firsts + place, ends + place, used, counts], 1).tolist()
        for first, end, number, count in sorted(table):
            need = unfinished.setdefault(number, Need(shards.index.shards[number], first))
            need.end, need.records = end, need.records + count
        for number, need in list(unfinished.items()):
            if need.end > place and need.records < need.shard.records:
                break
            yield unfinished.pop(number)
        place += len(records)
    yield from unfinished.values()


def worth_fetching(shards: CachedShards, blocks: Iterable[Indices], slack: float) -> Iterator[Need]:
    """The shards to download whole. The records of the others are left to ranged reads.

    `blocks` are the records of the pass, in order and at least a window at a time. `slack` is how
    many records that the pass does not use may be downloaded with those it does.
    """
    has_warned = False
    for need in _needs(shards, blocks):
        shard = need.shard
        spared_requests = need.records * shards.overhead_by_range * shard.records / shard.bytes
        waste = max(shard.records - need.records - spared_requests, 0)
        if waste <= slack:
            slack -= waste
            yield need
        elif need.records > _MANY_REQUESTS and not has_warned:
            has_warned = True
            _log.warning(
                "this rank shares %s with others and reads its %s records by range, which is slow. "
                "Pack smaller shards, so that each rank gets twenty or more.",
                shards.folder.locate(shard.name),
                f"{need.records:,}",
            )
