"""An endless mix of streams and datasets."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from loader._common import (
    DETAILS,
    Indexed,
    Sample,
    Source,
    checked_weights,
    digest,
    fingerprint_of,
    optional_seed,
    whole_number,
)
from loader._order import Cursor, Lookup, Member, MixSchedule, Order, Traversal, World, given_world
from loader._sources import ConcatDataset, has_traversal, is_stream
from loader.dataset._mixed import MixedDataset
from loader.dataset._ranked_stream import RankedStream
from recordio._common import derive_key, permute

_READ_AT_ONCE = 32


class MixedStream(RankedStream):
    """An endless stream in which each of `datasets` has its weight's share of the samples.

    A member is a dataset, which is shuffled, or a RecordStream, which keeps its own order. No
    sample recurs before its member is used up. `weights` may be a schedule: a dict from a number
    of samples, counted over all ranks, to the weights that hold from there on.

    A DataLoader goes on where its last pass stopped. Its state is a count for each member, and
    loads with other weights, or at another batch size or world size.
    """

    _was_iterated = False

    def __init__(
        self,
        datasets: Iterable[Source],
        weights: Sequence[float] | Mapping[int, Sequence[float]],
        *,
        seed: int | None = None,
        world_size: int | None = None,
        rank: int | None = None,
    ) -> None:
        self.datasets = list(datasets)
        sources = [_traversal(it, False).source for it in self.datasets]
        self._pool = ConcatDataset(sources)
        self.classes, self.order = self._pool.classes, self._pool.order
        schedule = weights if isinstance(weights, Mapping) else {0: weights}
        starts = [whole_number("a schedule's number of samples", start) for start in schedule]
        self._weights = {start: checked_weights(schedule[start], len(sources)) for start in starts}
        if 0 not in self._weights:
            raise ValueError("a schedule of weights must start at 0 samples")
        for number, source in enumerate(sources):
            if not len(source) and any(own[number] for own in self._weights.values()):
                raise ValueError(f"dataset {number} is empty, so its weight must be 0")
        self.seed = optional_seed(seed)
        self._given_world = given_world(world_size, rank)

    @property
    def fingerprint(self) -> str:
        parts = [fingerprint_of(dataset).partition(DETAILS) for dataset in self.datasets]
        names, _, details = zip(*parts, strict=True)
        return DETAILS.join([digest("stream", *names), *dict.fromkeys(filter(None, details))])

    def _inner_stages(self) -> list[Indexed]:
        return [self._pool]

    def _schedule(self, world: World, batch_size: int, shuffle: bool) -> MixSchedule:
        traversals = (_traversal(dataset, shuffle) for dataset in self.datasets)
        members = [Member(it.order, it.seed) for it in traversals]
        if [member.order.size for member in members] != np.diff(self._pool._starts).tolist():
            raise RuntimeError("a dataset's length has changed since it was mixed; mix it again")
        return MixSchedule(self, world, batch_size, False, members, self._weights)

    def __iter__(self) -> Iterator[Sample]:
        """This rank's samples, from the start. In a worker of torch's, that worker's part."""
        reader = self._reader()
        world = reader.world()
        if worker := reader.worker:
            world = World(world.size * worker.num_workers, worker.id * world.size + world.rank)
        if self._was_iterated or (worker and world.rank == 0):
            warnings.warn(
                "outside loader.DataLoader, every pass over a MixedStream starts from its "
                "beginning, and so repeats the samples of the one before",
                stacklevel=2,
            )
        self._was_iterated, seed = True, self.seed or 0
        tasks = self._schedule(world, _READ_AT_ONCE, False).tasks(Cursor(), seed, seed)
        return (self._pool[index] for task in tasks for index in task.indices.tolist())


def _traversal(dataset: Any, shuffle: bool) -> Traversal:
    name = type(dataset).__name__
    if isinstance(dataset, MixedDataset | MixedStream):
        raise TypeError(f"a {name} cannot be mixed again; give its members, with their weights")
    if has_traversal(dataset):
        traversal = dataset._traversal(shuffle)
        if traversal.world and traversal.world.size > 1:
            raise ValueError("give world_size and rank to the mix or the loader, not to a member")
        return traversal
    if is_stream(dataset):
        raise TypeError(
            f"a {name} can be read only from its start, so a mix of it could not resume. Store "
            "its samples with recordio.pack, and mix a RecordStream of those."
        )
    size = len(dataset)

    def lookup(seed: int, epoch: int) -> Lookup:
        return partial(permute, size=size, key=derive_key("shuffle", seed, epoch))

    return Traversal(dataset, Order(size, lookup, lambda: f"{size} shuffled"), None, None)
