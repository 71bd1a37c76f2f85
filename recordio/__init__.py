"""Datasets as checksummed OFRecord shards: write them once, then read in order or by number."""

from recordio._errors import CorruptRecordError, ImageError, RecordError, StorageError
from recordio._image import Image
from recordio._limits import limits
from recordio._pack import PackResult, pack
from recordio._read_ray import read_ray
from recordio._reader import Reader
from recordio._version import __version__
from recordio._writer import Writer

__all__ = [
    "CorruptRecordError",
    "Image",
    "ImageError",
    "PackResult",
    "Reader",
    "RecordError",
    "StorageError",
    "Writer",
    "__version__",
    "limits",
    "pack",
    "read_ray",
]
