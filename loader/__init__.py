"""Datasets, samplers, a collator and a DataLoader, in the manner of MegEngine and PyTorch."""

from loader._common import WorkerInfo, get_worker_info, rng
from loader._trainer_mixin import TrainerMixin
from loader.collator import Collator
from loader.dataloader import DataLoader
from loader.dataset import (
    ArrayDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    MapDataset,
    MixedDataset,
    RecordDataset,
    RecordStream,
    StreamDataset,
    Subset,
    WrappedDataset,
    random_split,
)
from loader.sampler import (
    BatchSampler,
    Infinite,
    MapSampler,
    RandomSampler,
    ReplacementSampler,
    Sampler,
    SequentialSampler,
    StreamSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
    WeightedSampler,
)

__all__ = [
    "ArrayDataset",
    "BatchSampler",
    "Collator",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "Infinite",
    "IterableDataset",
    "MapDataset",
    "MapSampler",
    "MixedDataset",
    "RandomSampler",
    "RecordDataset",
    "RecordStream",
    "ReplacementSampler",
    "Sampler",
    "SequentialSampler",
    "StreamDataset",
    "StreamSampler",
    "Subset",
    "SubsetRandomSampler",
    "TrainerMixin",
    "WeightedRandomSampler",
    "WeightedSampler",
    "WorkerInfo",
    "WrappedDataset",
    "get_worker_info",
    "random_split",
    "rng",
]
