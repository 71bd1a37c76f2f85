"""Makes sense of the ways to say how a dataset is sampled."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from loader._arguments import flag, is_ours, whole_number
from loader._ranks import World, job_world
from loader._schedule import (
    Batching,
    OrderSchedule,
    ParallelStreamSchedule,
    SamplerSchedule,
    Schedule,
    StreamSchedule,
)
from loader.dataset._base import is_stream
from loader.dataset._record_stream import RecordStream
from loader.sampler import (
    BatchSampler,
    Infinite,
    MapSampler,
    RandomSampler,
    SequentialSampler,
    StreamSampler,
)


@dataclass
class Sampling:
    """The DataLoader's arguments that bear on the order."""

    sampler: Any
    batch_size: int | None
    shuffle: bool | None
    drop_last: bool
    world: World | None
    stream_workers: int  # How many workers each read the stream; 0 where this process does.


@dataclass
class Plan:
    schedule: Schedule
    source: Any  # What the workers index or iterate.
    sampler: Any
    batch_size: int | None
    seed: int | None = None  # The sampler's or the stream's own.


def make_plan(dataset: Any, how: Sampling) -> Plan:
    flag("drop_last", how.drop_last)
    if how.batch_size is not None:
        how.batch_size = whole_number("batch_size", how.batch_size, 1)
    if isinstance(how.sampler, type):
        is_for_streams = issubclass(how.sampler, StreamSampler)
        how.sampler = how.sampler() if is_for_streams else how.sampler(dataset)
    return _stream_plan(dataset, how) if is_stream(dataset) else _indexed_plan(dataset, how)


def _agreed_world(ours: World | None, theirs: World | None) -> World:
    if ours and theirs and ours != theirs:
        raise ValueError(
            f"the loader has {ours}, but its sampler or stream has {theirs}; give only one"
        )
    return ours or theirs or job_world()


def _stream_plan(stream: Any, how: Sampling) -> Plan:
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
        return Plan(schedule, stream._records, sampler, batching.size, stream.seed)
    if how.shuffle:
        raise ValueError("a stream of your own cannot be shuffled; shuffle it in its __iter__")
    world = how.world or job_world()
    if how.stream_workers:
        schedule = ParallelStreamSchedule(stream, world, batching, how.stream_workers)
    else:
        # Streams written for PyTorch split themselves, so only an explicit world splits them.
        schedule = StreamSchedule(stream, world, how.world is not None, batching)
    return Plan(schedule, stream, sampler, batching.size)


def _indexed_plan(dataset: Any, how: Sampling) -> Plan:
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
        schedule = OrderSchedule(inner, world, inner._order(), batching, endless)
        return Plan(schedule, dataset, shown, batching.size, inner.seed)
    # Samplers written for PyTorch split themselves, so only an explicit world splits them.
    innermost = _innermost(sampler)
    splits = how.world is not None and getattr(innermost, "world_size", 1) == 1
    splits = splits and getattr(innermost, "num_replicas", 1) == 1
    world = how.world or getattr(innermost, "_given_world", None) or job_world()
    replayed = SamplerSchedule(sampler, type(innermost).__name__, world, splits, how.drop_last)
    size, seed = getattr(sampler, "batch_size", None), getattr(innermost, "seed", None)
    return Plan(replayed, dataset, shown, size, seed if isinstance(seed, int) else None)


def _unwrapped(sampler: Any) -> tuple[Any, Batching | None]:
    """One of our samplers and its batching, where `sampler` comes down to that."""
    if isinstance(sampler, MapSampler) and is_ours(sampler):
        return sampler, Batching(sampler.batch_size, sampler.drop_last)
    if type(sampler) is BatchSampler:
        inner, batching = _unwrapped(sampler.sampler)
        if batching is not None and (not batching.drop_last or batching.size == 1):
            return inner, Batching(sampler.batch_size, sampler.drop_last)
    return sampler, None


def _innermost(sampler: Any) -> Any:
    inner = getattr(sampler, "sampler", None)
    return sampler if inner is None else _innermost(inner)
