"""What MNIST and CIFAR share: small images of one size, held in one array."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from loader._common import digest
from loader._pixels import ImagePlan
from loader._sources import Columns
from loader.dataset._arrays import ArrayDataset
from loader.dataset._image_files import ImageDataset
from recordio._common import Indices
from recordio._image import to_color
from recordio._reading import Target


class InMemoryImages(ImageDataset):
    """Samples come from `data` and `targets`, which a user may replace, as in torchvision."""

    data: NDArray[np.uint8]  # Grey or RGB, whatever `color` is.
    targets: NDArray[np.int64]
    classes: list[str]

    @property
    def class_to_idx(self) -> dict[str, int]:
        return {name: label for label, name in enumerate(self.classes)}

    @property
    def fingerprint(self) -> str:
        return digest(self.data, *map(np.asarray, self._labels().values()))

    def __len__(self) -> int:
        return len(self.data)

    def _labels(self) -> dict[str, Any]:
        """The fields after the image, by the names that they are packed under."""
        return {"class/label": self.targets}

    def _record(self, index: int) -> dict[str, Any]:
        pixels = np.atleast_3d(self.data[index])
        image = to_color(pixels, self.color)
        return {"image": image} | {name: int(row[index]) for name, row in self._labels().items()}

    def _sample(self, index: int) -> tuple[object, ...]:
        image, *labels = self._record(index).values()
        return ImagePlan(image), *labels

    def _columns(self, indices: Indices, epoch: int, target: Target) -> Columns | None:
        is_grey = self.data.ndim == 3
        if self.transform is not None or self.target_transform is not None:
            return None
        if self.color not in ("NATIVE", "GRAY" if is_grey else "RGB"):
            return None
        images = self.data.reshape(*self.data.shape, 1) if is_grey else self.data
        labels = (np.asarray(row, np.int64) for row in self._labels().values())
        return ArrayDataset(images, *labels)._columns(indices, epoch, target)
