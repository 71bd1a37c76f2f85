"""A dataset's own `transform` and `target_transform`."""

from __future__ import annotations

from typing import Any

from loader._view import rendered
from loader.dataset._base import BuiltinDataset
from loader.transform._base import VisionTransform, as_callable, with_order, with_values
from loader.transform._compose import Pipeline
from loader.transform._scene import ROLES, find_fields


def spatial_order(dataset: Any) -> tuple[str, ...] | None:
    """The dataset's `order`, where a transform that lacks one must follow it."""
    order = getattr(dataset, "order", None)
    if not isinstance(order, tuple | list) or not all(isinstance(role, str) for role in order):
        return None
    roles = tuple(role if role in ROLES else "info" for role in order)
    is_default = roles[:1] == ("image",) and set(roles[1:]) <= {"info"}
    return None if is_default or set(roles) <= {"info"} else roles


class TransformedDataset(BuiltinDataset):
    """As in torchvision, `transform` gets the image and `target_transform` the second field.

    One of our transforms gets the whole sample instead where it or the dataset has an `order`
    that names annotations, so that they move with the image.
    """

    def __init__(self, transform: Any, target_transform: Any) -> None:
        self.transform = transform
        self.target_transform = target_transform
        for stage in (transform, target_transform):
            if stage is not None:
                as_callable(stage)

    def _inner_stages(self) -> list[Any]:
        return [self.transform, self.target_transform]

    def _transformed(self, sample: Any) -> Any:
        """Subclasses pass each sample through this."""
        if self.transform is not None:
            sample = self._with_image_transformed(sample)
        if self.target_transform is not None:
            place = 1 if isinstance(sample, tuple) else _label_key(sample)
            target = as_callable(self.target_transform)(rendered(sample[place]))
            sample = with_values(sample, [place], [target])
        return sample

    def _with_image_transformed(self, sample: Any) -> Any:
        order = spatial_order(self)
        transform = with_order(self.transform, order)
        pipeline = Pipeline([transform])
        if isinstance(transform, VisionTransform) and (
            transform._own_order or (isinstance(sample, dict) and sample.keys() & set(ROLES[1:]))
        ):
            return pipeline(sample)
        places = [place for place, role in find_fields(sample, order) if role == "image"]
        return with_values(sample, places, [pipeline(sample[place]) for place in places])


def _label_key(sample: dict[str, Any]) -> str:
    if "class/label" in sample:
        return "class/label"
    raise ValueError("target_transform needs fields=(image, target), or a `class/label` field")
