"""Which of a sample's fields is the image, and which are drawn on it."""

from __future__ import annotations

import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from loader._common import Sample, rebuilt
from loader._pipeline.clips import is_clip
from loader._pixels import ImagePlan
from recordio import Image
from recordio._image import formats

Roles = Sequence[str] | Mapping[str, str]
Place = int | str | None  # In a tuple, in a dict, or the sample itself.

ROLES = ("image", "coords", "boxes", "mask", "keypoints", "polygons")
IMAGE_NAMES = ("image", "encoded")

# WebDataset's fields are named as their files were, or end in ".image" where formats are mixed.
_FILE_SUFFIXES = formats.SUFFIXES | {".image", ".npy"}


class NamedRoles(tuple[str, ...]):
    """Roles guessed from a tuple's field names. A value that does not fit loses its role."""


def roles_in(order: Roles) -> Iterable[str]:
    return order.values() if isinstance(order, Mapping) else order


def passes_through(role: str) -> bool:
    return role.endswith(("category", "info"))


@functools.lru_cache(1 << 16)
def annotation_role(name: object) -> str | None:
    """The role of a field named, say, "boxes" or "mask.png"."""
    stem, suffix = os.path.splitext(str(name))
    return stem if stem in ROLES[1:] and (not suffix or suffix in _FILE_SUFFIXES) else None


def order_by_names(names: Sequence[str], images: Sequence[int]) -> NamedRoles | None:
    """The roles of a tuple's fields. `images` has the places of those known to hold pictures."""
    roles = [annotation_role(name) or "info" for name in names]
    named = [at for at, name in enumerate(names) if name in IMAGE_NAMES]
    for at in (*({0} & set(images)), *named, *images, *range(len(names))):
        if roles[at] == "info":
            return NamedRoles([*roles[:at], "image", *roles[at + 1 :]])
    return None


def find_fields(sample: Sample, order: Roles | None) -> list[tuple[Place, str]]:
    """Where the fields that transforms act on are, and the role of each."""
    if isinstance(order, NamedRoles) and order.index("image") not in _image_places(sample, 4):
        order = None  # A subclass or an earlier stage gave the sample another form.
    if order is None and isinstance(sample, tuple) and hasattr(sample, "_fields"):
        order = order_by_names(sample._fields, _image_places(sample, 3))
    if isinstance(sample, Mapping):
        fields = _fields_of_dict(sample, order)
    elif isinstance(order, Mapping):
        raise TypeError(f"order maps names to roles, but the sample is a {type(sample).__name__}")
    elif isinstance(order, NamedRoles):
        pairs = enumerate(zip(sample, order, strict=False))
        fields = [(at, role) for at, (value, role) in pairs if _may_have_role(value, role)]
    elif isinstance(sample, tuple):
        fields = list(enumerate((order or ("image",))[: len(sample)]))
    else:
        fields = [(None, order[0] if order else "image")]
    return [(place, role) for place, role in fields if not passes_through(role)]


def value_at(sample: Sample, place: Place) -> Sample:
    return sample if place is None else sample[place]


def with_values(sample: Sample, places: Sequence[Place], values: Sequence[Sample]) -> Sample:
    if isinstance(sample, Mapping):
        return {**sample, **dict(zip(places, values, strict=True))}
    if not isinstance(sample, tuple):
        return values[0] if values else sample
    changed = dict(zip(places, values, strict=True))
    return rebuilt(sample, (changed.get(place, value) for place, value in enumerate(sample)))


def _image_places(sample: object, most_axes: int) -> list[int]:
    values = sample if isinstance(sample, tuple) else ()
    return [at for at, value in enumerate(values) if _is_picture(value, 2, most_axes)]


def _may_have_role(value: object, role: str) -> bool:
    """A count of boxes, a file's name, or the mask of a row of tokens is not on the image."""
    if role == "mask" and isinstance(value, np.ndarray | list):
        return np.ndim(value) > 1
    return role == "image" or not isinstance(value, int | float | str | np.generic | Mapping)


def _fields_of_dict(sample: Mapping[str, object], order: Roles | None) -> list[tuple[Place, str]]:
    if isinstance(order, Mapping):
        wanted = dict(order)
    else:
        named = {name: role for name in sample if (role := annotation_role(name))}
        wanted = {}
        for role in order or [role for role in ROLES if role == "image" or role in named.values()]:
            usual = _image_key(sample) if role == "image" else role
            names = [name for name in named if named[name] == role] or [usual]
            wanted |= dict.fromkeys(names, role)
        if order is None and _has_object_masks(sample):
            wanted["masks"] = "masks"
    for name, role in wanted.items():
        if name not in sample and not passes_through(role):
            raise KeyError(
                f"the sample has no field {name!r}, only {list(sample)}; name the fields' roles "
                'with order={"my_photo": "image", ...}'
            )
    return list(wanted.items())


def _has_object_masks(sample: Mapping[str, Any]) -> bool:
    """Whether "masks" is an array of shape (objects, height, width), of the image's size."""
    masks = sample.get("masks")
    if not isinstance(masks, np.ndarray) or masks.ndim != 3:
        return False
    image: Any = sample.get(_image_key(sample))
    shape: Any = (image.height, image.width) if hasattr(image, "height") else np.shape(image)
    is_planar = len(shape) == 3 and shape[0] <= 4 < shape[-1]
    return bool(masks.shape[1:] == (shape[1:] if is_planar else shape[:2]))


def _is_picture(value: object, least_axes: int, most_axes: int) -> bool:
    is_array = least_axes <= getattr(value, "ndim", 0) <= most_axes
    return is_array or isinstance(value, ImagePlan | Image) or hasattr(value, "getbands")


def _image_key(sample: Mapping[str, object]) -> str:
    for name in IMAGE_NAMES:
        if name in sample:
            return name
    names = [name for name in sample if not annotation_role(name) and name != "masks"]
    stills = [name for name in names if _is_picture(sample[name], 3, 3)]
    images = stills or [name for name in names if is_clip(sample[name])]
    return images[0] if len(images) == 1 else "image"


def mark_masks(sample: object, order: Roles) -> None:
    """Have the fields that `order` calls masks decoded as such, before any stage reads them."""
    values: list[object] = []
    if isinstance(order, Mapping) and isinstance(sample, Mapping):
        values = [sample.get(name) for name, role in order.items() if role == "mask"]
    elif isinstance(sample, tuple) and not isinstance(order, Mapping):
        values = [value for value, role in zip(sample, order, strict=False) if role == "mask"]
    for value in values:
        if type(value) is ImagePlan:
            value.become_mask()
