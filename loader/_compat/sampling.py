"""Makes sense of the ways to say how a dataset is sampled."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from loader._compat.settings import Settings
from loader._order import (
    Batching,
    Order,
    OrderSchedule,
    ParallelStreamSchedule,
    SamplerSchedule,
    Schedule,
    StreamSchedule,
    World,
    job_world,
)
from loader._sources import is_stream
from loader.dataset import MixedDataset, RecordStream
from loader.sampler import (
    BatchSampler,
    Infinite,
    MapSampler,
    RandomSampler,
    SequentialSampler,
    StreamSampler,
)


@dataclass
class Arrangement:
    schedule: Schedule
    source: Any  # What the workers index or iterate.
    sampler: Any
    batch_size: int | None
    seed: int | None = None  # The sampler's or the stream's own.
    follows_job: bool = False  # The loader splits the epoch, and no argument named the world.
    length: int | None = None  # The dataset's, where the order was made for that.
    drop_last: bool = False

    @property
    def predates_job(self) -> bool:
        return self.follows_job and self.schedule.world.size == 1 and job_world().size > 1

    def check_unchanged(self) -> None:
        """An order that no longer fits would leave samples out, or give them to every rank."""
        if self.length is not None and len(self.source) != self.length:
            raise RuntimeError(
                f"the dataset had {self.length} samples when the loader was made, and has "
                f"{len(self.source)} now; make a new DataLoader"
            )
        if self.predates_job:
            raise RuntimeError(
                "this loader was made before the job's ranks were known, so each would take every "
                "sample; make it after init_process_group, or pass world_size and rank"
            )


def arrange(settings: Settings) -> Arrangement:
    kind = _of_stream if is_stream(settings.dataset) else _of_indexed
    arranged = kind(settings.dataset, settings)
    return replace(
        arranged, drop_last=settings.drop_last or getattr(settings.sampler, "drop_last", False)
    )


def _agreed_world(ours: World | None, theirs: World | None) -> World:
    if ours and theirs and ours != theirs:
        raise ValueError(
            f"the loader has {ours}, but its sampler or stream has {theirs}; give only one"
        )
    return ours or theirs or job_world()


def _of_stream(stream: Any, how: Settings) -> Arrangement:
    if how.sampler is not None and not isinstance(how.sampler, StreamSampler):
        raise TypeError(
            f"a stream has no indices for {type(how.sampler).__name__} to choose; "
            "give batch_size or a StreamSampler"
        )
    sampler = how.sampler or StreamSampler(how.batch_size or 1)
    batching = Batching(how.batch_size or sampler.batch_size, how.drop_last)
    if isinstance(stream, RecordStream) and type(stream).__iter__ is RecordStream.__iter__:
        world = _agreed_world(how.world, stream._given_world)
        order = stream._order(stream.shuffle or bool(how.shuffle))
        schedule: Schedule = OrderSchedule(stream, world, order, batching)
        follows_job = not (how.world or stream._given_world)
        return Arrangement(
            schedule, stream._records, sampler, batching.size, stream.seed, follows_job
        )
    if how.shuffle:
        raise ValueError("a stream of your own cannot be shuffled; shuffle it in its __iter__")
    world = how.world or job_world()
    splits = _loader_splits(stream, how)
    if how.parallel_stream:
        schedule = ParallelStreamSchedule(stream, world, batching, how.num_workers)
    else:
        schedule = StreamSchedule(stream, world, splits, batching)
    return Arrangement(schedule, stream, sampler, batching.size)


def _of_indexed(dataset: Any, how: Settings) -> Arrangement:
    sampler = how.sampler
    if sampler is None:
        kind = RandomSampler if how.shuffle else SequentialSampler
        world = how.world or job_world()
        sampler = kind(dataset, how.batch_size or 1, how.drop_last, None, *world)
    elif how.shuffle:
        raise ValueError("give shuffle=True or a sampler, not both")
    elif isinstance(sampler, StreamSampler):
        raise TypeError("a StreamSampler is for streams; this dataset takes one that gives indices")
    elif not hasattr(sampler, "__iter__"):
        raise TypeError(f"a sampler needs __iter__, which {type(sampler).__name__} lacks")
    elif how.batch_size is not None:
        sampler = BatchSampler(sampler, how.batch_size, how.drop_last)
    elif how.drop_last and not getattr(sampler, "drop_last", False):
        if getattr(sampler, "batch_size", None) is None:
            raise ValueError("drop_last needs a batch_size")
        sampler = BatchSampler(sampler, sampler.batch_size, True)
    shown = sampler if how.sampler is None else how.sampler
    endless = type(sampler) is Infinite
    inner, batching = _unwrapped(sampler.sampler if endless else sampler)
    if batching is not None:
        world = _agreed_world(how.world, inner._given_world)
        schedule = OrderSchedule(inner, world, _order_of(inner, dataset), batching, endless)
        follows_job = not how.world and (how.sampler is None or not inner._given_world)
        length = len(dataset) if inner.dataset is dataset else None
        return Arrangement(schedule, dataset, shown, batching.size, inner.seed, follows_job, length)
    *_, innermost = _layers(sampler)
    splits = _loader_splits(sampler, how)
    is_random = isinstance(innermost, MapSampler) and type(innermost) is not SequentialSampler
    if how.seed is not None and is_random and innermost.seed is None:
        warnings.warn(
            f"the loader's seed does not reach this {type(innermost).__name__}, which is wrapped "
            "or subclassed, so it changes only the augmentation. Give the sampler a seed too.",
            stacklevel=6,
        )
    world = how.world or getattr(innermost, "_given_world", None) or job_world()
    replayed = SamplerSchedule(sampler, type(innermost).__name__, world, splits, how.drop_last)
    size, seed = getattr(sampler, "batch_size", None), getattr(innermost, "seed", None)
    seed = seed if isinstance(seed, int) else None
    # Such a sampler splits itself, by the world that it found when it was made.
    is_unsplit = not how.world and all(_own_world(layer)[0] <= 1 for layer in _layers(sampler))
    if is_unsplit and isinstance(innermost, MapSampler) and not innermost._given_world:
        if world.size > 1:
            raise RuntimeError(
                f"this {type(innermost).__name__} was made before the job's ranks were known, so "
                "each would take every sample; make it after init_process_group"
            )
        return Arrangement(replayed, dataset, shown, size, seed, follows_job=True)
    return Arrangement(replayed, dataset, shown, size, seed)


def _order_of(sampler: MapSampler, dataset: Any) -> Order:
    order = sampler._order()
    is_shuffle = (
        type(sampler) is RandomSampler and sampler.indices is None and not sampler.replacement
    )
    if is_shuffle and isinstance(dataset, MixedDataset) and order.size == len(dataset):
        return replace(order, lookup=partial(dataset._shuffled, order.lookup))
    return order


def _unwrapped(sampler: Any) -> tuple[Any, Batching | None]:
    """One of our samplers and its batching, where `sampler` comes down to that."""
    if isinstance(sampler, MapSampler) and sampler._is_addressable:
        return sampler, Batching(sampler.batch_size, sampler.drop_last)
    if type(sampler) is BatchSampler:
        inner, batching = _unwrapped(sampler.sampler)
        if batching is not None and (not batching.drop_last or batching.size == 1):
            return inner, Batching(sampler.batch_size, sampler.drop_last)
    return sampler, None


def _layers(source: Any) -> Iterator[Any]:
    """A sampler or stream, then each sampler within it."""
    yield source
    if (inner := getattr(source, "sampler", None)) is not None:
        yield from _layers(inner)


def _own_world(layer: Any) -> tuple[Any, Any]:
    """The size and rank that a sampler or stream says it splits itself by."""
    if isinstance(layer, RecordStream):
        return layer._world()
    size = getattr(layer, "num_replicas", None) or getattr(layer, "world_size", 1)
    return size if isinstance(size, int) else 1, getattr(layer, "rank", None)


def _loader_splits(source: Any, how: Settings) -> bool:
    """Code written for PyTorch splits itself, so only an explicit world splits a user's."""
    for layer in _layers(source):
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
