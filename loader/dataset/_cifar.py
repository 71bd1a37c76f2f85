"""CIFAR-10 and CIFAR-100, from their "python version" archives."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from loader._common import Stage, flag
from loader.dataset._download import DEFAULT_TIMEOUT, MissingFilesError, Published, Root
from loader.dataset._in_memory import InMemoryImages
from loader.dataset._plain_pickle import as_text, load_plain
from recordio import RecordError

_SIDE = 32


class _Cifar(Published, InMemoryImages):
    mirrors: ClassVar[list[str]] = ["https://www.cs.toronto.edu/~kriz"]

    _folder: ClassVar[str]
    _meta_name: ClassVar[str]
    _batch_names: ClassVar[dict[bool, list[str]]]  # By `train`.
    _label_keys: ClassVar[list[str]]

    def __init__(
        self,
        root: Root | None = None,
        train: bool = True,
        download: bool = True,
        timeout: float = DEFAULT_TIMEOUT,
        *,
        color: str = "RGB",
        transform: Stage | None = None,
        target_transform: Stage | None = None,
    ) -> None:
        super().__init__(color, transform, target_transform)
        self.root = self._locate(root, download, timeout)
        self.train = flag("train", train)
        meta, *batches = self._files([self._meta_name, *self._batch_names[train]])
        self.meta = _read_dict(meta, [f"{key[:-1]}_names" for key in self._label_keys])
        classes = [self._class_names(meta, key) for key in self._label_keys]
        images, *labels = zip(*(self._read_batch(path, classes) for path in batches), strict=True)
        self.data = np.ascontiguousarray(np.concatenate(images))
        self._keep(classes, list(map(np.concatenate, labels)))

    def _keep(self, classes: list[list[str]], labels: list[NDArray[np.int64]]) -> None:
        self.classes, self.targets = classes[0], labels[0]

    def _files(self, names: list[str]) -> list[Path]:
        paths = [self.root / name for name in names]
        if all(map(Path.is_file, paths)):  # `root` is the unpacked folder itself.
            return paths
        paths, (archive,) = [self.root / self._folder / name for name in names], self.checksums
        self._unpack(self.root, archive, lambda: all(map(Path.is_file, paths)))
        for path in paths:
            if not path.is_file():
                raise MissingFilesError(
                    f"{path} is missing. Put {archive} in {self.root}, or pass download=True."
                )
        return paths

    def _class_names(self, path: Path, label_key: str) -> list[str]:
        key = f"{label_key[:-1]}_names"
        names = self.meta[key]
        if not isinstance(names, list) or not all(isinstance(name, str | bytes) for name in names):
            raise _unlike_cifar(path, f"its {key} are not a list of names")
        self.meta[key] = texts = list(map(as_text, names))
        return list(texts)

    def _read_batch(self, path: Path, classes: list[list[str]]) -> list[NDArray[Any]]:
        batch = _read_dict(path, ["data", *self._label_keys])
        rows = batch["data"]
        is_bytes = isinstance(rows, np.ndarray) and rows.dtype == "u1"
        if not is_bytes or rows.shape[1:] != (3 * _SIDE**2,):
            raise _unlike_cifar(path, "its data are not rows of 3,072 bytes")
        columns = [rows.reshape(-1, 3, _SIDE, _SIDE).transpose(0, 2, 3, 1)]
        for key, names in zip(self._label_keys, classes, strict=True):
            labels = batch[key].tolist() if isinstance(batch[key], np.ndarray) else batch[key]
            if not isinstance(labels, list) or len(labels) != len(rows):
                raise _unlike_cifar(path, f"it does not have {key} for {len(rows):,} images")
            if not all(type(label) is int and 0 <= label < len(names) for label in labels):
                raise _unlike_cifar(path, f"its {key} are not all among the {len(names)} classes")
            columns.append(np.array(labels, np.int64))
        return columns


class CIFAR10(_Cifar):
    """Images of 32 x 32 pixels in ten classes, as (image, label).

    `root` holds cifar-10-python.tar.gz or what it unpacks to. With `download`, a missing archive is
    fetched from `mirrors` and compared with `checksums`. No code in the pickles is ever run.
    """

    checksums: ClassVar = {"cifar-10-python.tar.gz": "c58f30108f718f92721af3b95e74349a"}

    _folder = "cifar-10-batches-py"
    _meta_name = "batches.meta"
    _batch_names: ClassVar = {True: [f"data_batch_{n}" for n in range(1, 6)], False: ["test_batch"]}
    _label_keys: ClassVar = ["labels"]


class CIFAR100(_Cifar):
    """As CIFAR10, from cifar-100-python.tar.gz, but a sample is (image, label, coarse label)."""

    checksums: ClassVar = {"cifar-100-python.tar.gz": "eb9058c3a382ffc7106e4002c42a8d85"}

    _folder = "cifar-100-python"
    _meta_name = "meta"
    _batch_names: ClassVar = {True: ["train"], False: ["test"]}
    _label_keys: ClassVar = ["fine_labels", "coarse_labels"]

    def _keep(self, classes: list[list[str]], labels: list[NDArray[np.int64]]) -> None:
        self.classes, self.coarse_classes = classes
        self.targets, self.coarse_targets = labels

    def _labels(self) -> dict[str, Any]:
        return {**super()._labels(), "coarse_label": self.coarse_targets}


def _read_dict(path: Path, required: Iterable[str]) -> dict[str, Any]:
    content = load_plain(path)
    entries = {as_text(key): content[key] for key in content} if isinstance(content, dict) else {}
    for key in required:
        if key not in entries:
            raise _unlike_cifar(path, f"it has no {key}")
    return entries


def _unlike_cifar(path: Path, cause: str) -> RecordError:
    return RecordError(f"{path} is not a CIFAR file: {cause}. Delete it, and download it again.")
