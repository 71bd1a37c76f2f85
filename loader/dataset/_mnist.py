"""MNIST, from its idx files."""

from __future__ import annotations

import gzip
import math
import struct
import zlib
from pathlib import Path
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from loader._common import Stage, flag
from loader.dataset._download import DEFAULT_TIMEOUT, MissingFilesError, Published, Root, prepare
from loader.dataset._in_memory import InMemoryImages
from recordio import RecordError, limits

_FOLDERS = ("", "MNIST/raw", "mnist")  # MegEngine's, torchvision's, and the usual one by hand.


class MNIST(Published, InMemoryImages):
    """Handwritten digits, as (image, label). An image is 28 x 28 x 1 unless `color` is given.

    `root` holds the two idx files of the split, compressed or not. With `download`, those that
    are missing are fetched from `mirrors` and compared with `checksums`.
    """

    mirrors: ClassVar[list[str]] = ["https://ossci-datasets.s3.amazonaws.com/mnist"]
    checksums: ClassVar[dict[str, str]] = {
        "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
        "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
        "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
    }

    def __init__(
        self,
        root: Root | None = None,
        train: bool = True,
        download: bool = True,
        timeout: float = DEFAULT_TIMEOUT,
        *,
        color: str = "GRAY",
        transform: Stage | None = None,
        target_transform: Stage | None = None,
    ) -> None:
        super().__init__(color, transform, target_transform)
        self.root = self._locate(root, download, timeout)
        self.train = flag("train", train)
        split = "train" if train else "t10k"
        images = self._file(f"{split}-images-idx3-ubyte.gz")
        labels = self._file(f"{split}-labels-idx1-ubyte.gz")
        self.data = _read_idx(images, 3)
        self.targets = _read_idx(labels, 1).astype(np.int64)
        self.classes = list(map(str, range(max(10, self.targets.max(initial=0) + 1))))
        if len(self.data) != len(self.targets):
            raise RecordError(
                f"{images} has {len(self.data):,} images, but {labels} has {len(self.targets):,} "
                "labels. Use the two files of one split."
            )

    def _file(self, name: str) -> Path:
        plain = name.removesuffix(".gz")
        spellings = name, plain, plain.replace("-idx", ".idx")  # Some unpackers give the last.
        paths = [self.root / folder / spelling for folder in _FOLDERS for spelling in spellings]
        if found := next(filter(Path.is_file, paths), None):
            return found
        if not self._may_download:
            raise MissingFilesError(
                f"{self.root} has no {name}. Put it there, or pass download=True."
            )
        path = self.root / name
        prepare(self.root, name, path.is_file, lambda _: self._obtain(self.root, name))
        return path


def _read_idx(path: Path, axes: int) -> NDArray[np.uint8]:
    with open(path, "rb") as file:
        is_compressed = file.read(2) == b"\x1f\x8b"  # Browsers unpack a file and keep its name.
        file.seek(0)
        stream = gzip.GzipFile(fileobj=file) if is_compressed else file
        try:
            magic, *shape = struct.unpack(f">{axes + 1}I", stream.read(4 * axes + 4))
            if magic != 0x800 + axes:
                raise ValueError(f"it starts with {magic:#010x}, not {0x800 + axes:#010x}")
            size = math.prod(shape)
            if size > limits.record_bytes:
                raise ValueError(f"it claims {size:,} bytes, over recordio.limits.record_bytes")
            data = stream.read(size + 1)  # Reaching the end also checks gzip's CRC.
            if len(data) != size:
                raise ValueError(f"its length does not fit the shape in its header, {tuple(shape)}")
        except (ValueError, struct.error, EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise RecordError(
                f"{path} is not a whole idx file: {error}. Delete it, and download it again."
            ) from None
    return np.frombuffer(data, np.uint8).reshape(shape).copy()
