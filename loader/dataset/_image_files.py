"""What the datasets of images share."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Sequence
from pathlib import Path

from loader._common import Stage
from loader._pixels import ImagePlan
from loader._sources import TransformedDataset
from recordio import Image, RecordError
from recordio._image import formats
from recordio._writing import read_whole

_PACKED_NAMES = {"image": "encoded", "info": "filename"}


def read_image(path: str | Path) -> Image:
    data = read_whole(os.fspath(path))
    try:
        return Image(formats.storable(data))
    except RecordError as error:
        raise type(error)(f"{path}: {error}") from None


class ImageDataset(TransformedDataset):
    def __init__(self, color: str, transform: Stage | None, target_transform: Stage | None) -> None:
        super().__init__(transform, target_transform)
        formats.check_color(color)
        self.color = color


class AnnotatedImages(ImageDataset):
    """A sample is a tuple of the fields that `order` names."""

    supported_order: tuple[str, ...]

    def __init__(
        self,
        order: Sequence[str] | None,
        color: str,
        transform: Stage | None,
        target_transform: Stage | None,
    ) -> None:
        super().__init__(color, transform, target_transform)
        if order is not None and (isinstance(order, str) or not isinstance(order, Sequence)):
            raise ValueError(f'order is a sequence of fields, such as ("image",), not {order!r}')
        self.order = tuple(order or ("image",))
        for role in self.order:
            if role not in self.supported_order:
                raise NotImplementedError(
                    f"{type(self).__name__} has no field {role!r}, only {self.supported_order}"
                )
        if target_transform is not None and len(self.order) < 2:
            raise ValueError("target_transform needs a second field; name one in order")

    @abstractmethod
    def _image(self, index: int) -> tuple[Image, Path, str]:
        """The image, its file and its name in `info`."""

    @abstractmethod
    def _annotations(self, index: int, image: Image, packing: bool) -> dict[str, object]:
        """At least those in `order`, as a sample or as a record holds them."""

    def _sample(self, index: int) -> tuple[object, ...]:
        image, path, name = self._image(index)
        fields = self._annotations(index, image, False)
        fields["info"] = [image.height, image.width, name]
        if "image" in self.order:
            fields["image"] = ImagePlan(image, self.color, (str, path))
        return tuple(fields[role] for role in self.order)

    def _record(self, index: int) -> dict[str, object]:
        image, _, name = self._image(index)
        fields = {"encoded": image, "filename": name, **self._annotations(index, image, True)}
        # The sample's own fields lead, since `recordio.pack(fields=...)` renames by position.
        names = (_PACKED_NAMES.get(role, role) for role in self.order)
        return dict.fromkeys(names) | fields
