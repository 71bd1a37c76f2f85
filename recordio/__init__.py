"""Datasets as checksummed OFRecord shards: write them once, then read in order or by number."""

from recordio._common import CorruptRecordError, ImageError, RecordError, StorageError, limits
from recordio._image import Image
from recordio._mending import merge, repair, verify
from recordio._ray import read_ray
from recordio._reading import Reader
from recordio._version import __version__
from recordio._writing import PackResult, Source, Writer, derive, pack

__all__ = [
    "CorruptRecordError",
    "Image",
    "ImageError",
    "PackResult",
    "Reader",
    "RecordError",
    "Source",
    "StorageError",
    "Writer",
    "__version__",
    "derive",
    "limits",
    "merge",
    "pack",
    "read_ray",
    "repair",
    "verify",
]
