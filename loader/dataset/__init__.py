"""Datasets: packed records, arrays, combinations of datasets, and the published vision sets."""

from loader.dataset._arrays import ArrayDataset
from loader.dataset._base import Dataset, StreamDataset
from loader.dataset._combine import ConcatDataset, MixedDataset, Subset, random_split
from loader.dataset._mnist import MNIST
from loader.dataset._record_stream import RecordStream
from loader.dataset._records import RecordDataset

MapDataset = Dataset
IterableDataset = StreamDataset

__all__ = [
    "MNIST",
    "ArrayDataset",
    "ConcatDataset",
    "Dataset",
    "IterableDataset",
    "MapDataset",
    "MixedDataset",
    "RecordDataset",
    "RecordStream",
    "StreamDataset",
    "Subset",
    "random_split",
]
