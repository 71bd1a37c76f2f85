"""Samplers choose which samples make each batch. All of them yield lists of indices."""

from loader.sampler._base import MapSampler, Sampler
from loader.sampler._buckets import BucketSampler
from loader.sampler._orders import (
    RandomSampler,
    ReplacementSampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
    WeightedSampler,
)
from loader.sampler._wrappers import BatchSampler, Infinite, StreamSampler

__all__ = [
    "BatchSampler",
    "BucketSampler",
    "Infinite",
    "MapSampler",
    "RandomSampler",
    "ReplacementSampler",
    "Sampler",
    "SequentialSampler",
    "StreamSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
    "WeightedSampler",
]
