"""Datasets: packed records, arrays, combinations of datasets, and the published vision sets."""

from loader._sources import (
    ConcatDataset,
    Dataset,
    StreamDataset,
    Subset,
    WrappedDataset,
    random_split,
)
from loader.dataset._arrays import ArrayDataset
from loader.dataset._cifar import CIFAR10, CIFAR100
from loader.dataset._coco import COCO
from loader.dataset._image_folder import ImageFolder
from loader.dataset._imagenet import ImageNet
from loader.dataset._mixed import MixedDataset
from loader.dataset._mixed_stream import MixedStream
from loader.dataset._mnist import MNIST
from loader.dataset._packed import PackedSequences
from loader.dataset._record_stream import RecordStream
from loader.dataset._records import RecordDataset
from loader.dataset._voc import PascalVOC

MapDataset = Dataset
IterableDataset = StreamDataset

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "COCO",
    "MNIST",
    "ArrayDataset",
    "ConcatDataset",
    "Dataset",
    "ImageFolder",
    "ImageNet",
    "IterableDataset",
    "MapDataset",
    "MixedDataset",
    "MixedStream",
    "PackedSequences",
    "PascalVOC",
    "RecordDataset",
    "RecordStream",
    "StreamDataset",
    "Subset",
    "WrappedDataset",
    "random_split",
]
