"""Makes sense of the ways to say how a dataset is sampled."""

from __future__ import annotations

import warnings
from functools import partial
from typing import Any

from loader._common import is_ours
from loader._compat.settings import Settings
from loader._order import (
    Order,
    OrderSchedule,
    ParallelStreamSchedule,
    SamplerSchedule,
    Schedule,
    StreamSchedule,
    World,
    job_world,
    layers,
)
from loader._sources import has_traversal, is_stream
from loader.dataset import MixedDataset, MixedStream, RecordStream
from loader.sampler import (
    BatchSampler,
    BucketSampler,
    Infinite,
    MapSampler,
    RandomSampler,
    SequentialSampler,
    StreamSampler,
)


class Arrangement:
    """The schedule that a loader's settings come to, in the job as it is now."""

    schedule: Schedule
    batch_size: int | None
    seed: int | None = None  # The sampler's or the stream's own.
    _follows_job = False  # The loader splits the epoch, and no argument named the world.
    _length: int | None = None  # The dataset's, where the order was made for that.

    def __init__(self, how: Settings) -> None:
        self.source = how.dataset  # What the workers index or iterate.
        self.sampler = how.sampler
        self.drop_last = how.drop_last or getattr(how.sampler, "drop_last", False)
        if is_stream(how.dataset) or (how.sampler is None and has_traversal(how.dataset)):
            self._take_stream(how)
        else:
            self._take_sampler(how)

    def _take_sampler(self, how: Settings) -> None:
        sampler = _batched(how)
        self.sampler = sampler if how.sampler is None else how.sampler
        is_endless = type(sampler) is Infinite
        inner = _repeated(sampler)
        if type(inner) is BucketSampler:
            self.batch_size = inner.batch_size
            world = _agreed_world(how.world, inner._given_world)
            self.schedule = inner._schedule(world, self.drop_last, is_endless)
        elif ours := _unwrapped(inner):
            inner, size, drop_last = ours
            world = _agreed_world(how.world, inner._given_world)
            order = _order_of(inner, how.dataset)
            self.schedule = OrderSchedule(inner, world, size, drop_last, is_endless, order)
            self.batch_size = size
        else:
            self._take_users_sampler(sampler, how)
            return
        self.seed = inner.seed
        self._follows_job = not how.world and (how.sampler is None or not inner._given_world)
        self._length = len(how.dataset) if inner.dataset is how.dataset else None

    def _take_stream(self, how: Settings) -> None:
        if how.sampler is not None and not isinstance(how.sampler, StreamSampler):
            raise TypeError(
                f"a stream has no indices for {type(how.sampler).__name__} to choose; "
                "give batch_size or a StreamSampler"
            )
        stream, self.sampler = how.dataset, how.sampler or StreamSampler(how.batch_size or 1)
        self.batch_size = size = how.batch_size or self.sampler.batch_size
        if has_traversal(stream):
            self.source, order, self.seed, own_world = stream._traversal(how.shuffle)
            world = _agreed_world(how.world, own_world)
            self.schedule = OrderSchedule(stream, world, size, how.drop_last, False, order)
            self._follows_job = not (how.world or own_world)
            return
        if isinstance(stream, MixedStream) and is_our_stream(stream):
            world = _agreed_world(how.world, stream._given_world)
            self.schedule = stream._schedule(world, size, how.shuffle)
            self.source, self.seed = stream._pool, stream.seed
            self._follows_job = not (how.world or stream._given_world)
            return
        if how.shuffle:
            raise ValueError("a stream of your own cannot be shuffled; shuffle it in its __iter__")
        basics = stream, how.world or job_world(), size, how.drop_last
        splits = _loader_splits(stream, how)
        if how.parallel_stream:
            self.schedule = ParallelStreamSchedule(*basics, how.num_workers)
        else:
            self.schedule = StreamSchedule(*basics, type(stream).__name__, splits)

    def _take_users_sampler(self, sampler: object, how: Settings) -> None:
        *_, innermost = layers(sampler)
        name, seed = type(innermost).__name__, getattr(innermost, "seed", None)
        splits = _loader_splits(sampler, how)
        is_built_in = isinstance(innermost, MapSampler | BucketSampler)
        is_random = is_built_in and type(innermost) is not SequentialSampler
        if how.seed is not None and is_random and seed is None:
            warnings.warn(
                f"the loader's seed does not reach this {name}, which is wrapped or subclassed, "
                "so it changes only the augmentation. Give the sampler a seed too.",
                stacklevel=7,
            )
        given = getattr(innermost, "_given_world", None)
        world = how.world or given or job_world()
        self.schedule = SamplerSchedule(sampler, world, 1, how.drop_last, name, splits)
        self.batch_size = getattr(sampler, "batch_size", None)
        self.seed = seed if isinstance(seed, int) else None
        # Such a sampler splits itself, by the world that it found when it was made.
        is_unsplit = not how.world and all(_own_world(layer)[0] <= 1 for layer in layers(sampler))
        if is_unsplit and is_built_in and not given:
            self._follows_job = True
            if world.size > 1:
                raise RuntimeError(
                    f"this {name} was made before the job's ranks were known, so each would take "
                    "every sample; make it after init_process_group"
                )

    @property
    def predates_job(self) -> bool:
        return self._follows_job and self.schedule.world.size == 1 and job_world().size > 1

    def check_unchanged(self) -> None:
        """An order that no longer fits would leave samples out, or give them to every rank."""
        if self._length is not None and len(self.source) != self._length:
            raise RuntimeError(
                f"the dataset had {self._length} samples when the loader was made, and has "
                f"{len(self.source)} now; make a new DataLoader"
            )
        if self.predates_job:
            raise RuntimeError(
                "this loader was made before the job's ranks were known, so each would take every "
                "sample; make it after init_process_group, or pass world_size and rank"
            )


def _agreed_world(ours: World | None, theirs: World | None) -> World:
    if ours and theirs and ours != theirs:
        raise ValueError(
            f"the loader has {ours}, but its sampler or stream has {theirs}; give only one"
        )
    return ours or theirs or job_world()


def _batched(how: Settings) -> Any:
    """The sampler of a dataset that has indices, with the loader's batch_size and drop_last."""
    sampler = how.sampler
    if sampler is None:
        kind = RandomSampler if how.shuffle else SequentialSampler
        world = how.world or job_world()
        return kind(how.dataset, how.batch_size or 1, how.drop_last, None, *world)
    if how.shuffle:
        raise ValueError("give shuffle=True or a sampler, not both")
    if isinstance(sampler, StreamSampler):
        raise TypeError("a StreamSampler is for streams; this dataset takes one that gives indices")
    if not hasattr(sampler, "__iter__"):
        raise TypeError(f"a sampler needs __iter__, which {type(sampler).__name__} lacks")
    if any(isinstance(layer, BucketSampler) for layer in layers(sampler)):
        if how.batch_size is not None:
            raise ValueError("a BucketSampler makes the batches, so give batch_size to it alone")
        is_plain = type(_repeated(sampler)) is BucketSampler
        if how.drop_last and not (is_plain or getattr(sampler, "drop_last", False)):
            raise ValueError(
                "the loader's drop_last does not reach a wrapped or subclassed BucketSampler; "
                "give it to the sampler instead"
            )
        return sampler
    if how.batch_size is not None:
        return BatchSampler(sampler, how.batch_size, how.drop_last)
    if how.drop_last and not getattr(sampler, "drop_last", False):
        if getattr(sampler, "batch_size", None) is None:
            raise ValueError("drop_last needs a batch_size")
        return BatchSampler(sampler, sampler.batch_size, True)
    return sampler


def _repeated(sampler: object) -> Any:
    return sampler.sampler if type(sampler) is Infinite else sampler


def is_our_stream(dataset: object) -> bool:
    """Whether it gives the samples of one of our streams, which a subclass's `__iter__` may not."""
    return getattr(type(dataset), "__iter__", None) in (RecordStream.__iter__, MixedStream.__iter__)


def _order_of(sampler: MapSampler, dataset: object) -> Order:
    order = sampler._order()
    is_shuffle = (
        type(sampler) is RandomSampler and sampler.indices is None and not sampler.replacement
    )
    if not isinstance(dataset, MixedDataset):
        return order
    if is_shuffle and order.size == len(dataset):
        order = order._replace(lookup=partial(dataset._shuffled, order.lookup))
    return order._replace(pooled=dataset._pooled) if is_ours(dataset) else order


def _unwrapped(sampler: object) -> tuple[MapSampler, int, bool] | None:
    """One of our samplers, a batch size and drop_last, where `sampler` comes down to that."""
    if isinstance(sampler, MapSampler) and sampler._is_addressable:
        return sampler, sampler.batch_size, sampler.drop_last
    if type(sampler) is BatchSampler and (ours := _unwrapped(sampler.sampler)):
        inner, size, drop_last = ours
        if size == 1 or not drop_last:
            return inner, sampler.batch_size, sampler.drop_last
    return None


def _own_world(layer: object) -> tuple[int, object]:
    """The size and rank that a sampler or stream says it splits itself by."""
    if isinstance(layer, RecordStream | MixedStream):
        return layer._world()
    size = getattr(layer, "num_replicas", None) or getattr(layer, "world_size", 1)
    return size if isinstance(size, int) else 1, getattr(layer, "rank", None)


def _loader_splits(source: object, how: Settings) -> bool:
    """Code written for PyTorch splits itself, so only an explicit world splits a user's."""
    for layer in layers(source):
        size, rank = _own_world(layer)
        if size <= 1:
            continue
        split = f"{type(layer).__name__} splits itself among {size} ranks"
        if how.world and (size != how.world.size or rank not in (None, how.world.rank)):
            raise ValueError(
                f"the loader has {how.world}, but {split}, as rank {rank}; "
                "give only one of them a world, or both the same"
            )
        if how.validity_mask:
            raise ValueError(
                f"validity_mask cannot tell which samples are repeats, because {split}. Give it "
                "a world of one and the loader world_size and rank, or use a built-in sampler."
            )
        return False
    return how.world is not None
