"""Finds the images, or the arrays shaped like them, in records."""

from __future__ import annotations

from typing import TypeGuard

import numpy as np

from recordio import Image, ImageError, RecordError
from recordio._common import Array
from recordio._reading import Store

from .values import as_image

Records = list[tuple[int, dict[str, object]]]  # Each with its number.

_CHANNELS = (1, 3, 4)


def image_field(store: Store, records: Records) -> str:
    for looks_right in (as_image, _is_picture):
        for name in records[0][1] if records else ():
            values = (record[name] for _, record in records if record.get(name) is not None)
            if looks_right(next(values, None)):
                return name
    raise RecordError(
        f"{store.folder.locate()} has no field of images or of 2-D arrays. "
        "Use `recordio show` to see its records."
    )


def _is_picture(value: object) -> TypeGuard[Array]:
    if not isinstance(value, np.ndarray) or value.dtype.kind not in "biuf" or not value.size:
        return False
    has_channels = value.ndim == 3 and (value.shape[2] in _CHANNELS or value.shape[0] in _CHANNELS)
    return value.ndim == 2 or has_channels


def pixels_of(value: object, field: str, record: int) -> Array:
    """With the channels last. An image is decoded to RGB."""
    try:
        if isinstance(value, Image | bytes):
            return (value if isinstance(value, Image) else Image(value)).decode()
        if not _is_picture(value):
            raise ImageError("it is neither an image nor a 2-D array")
    except ImageError as error:
        raise ImageError(f"field {field!r} of record {record}: {error}") from None
    is_planar = value.ndim == 3 and value.shape[2] not in _CHANNELS
    return value.transpose(1, 2, 0) if is_planar else np.atleast_3d(value)
