"""Checks and conversions of the arguments that several transforms take."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np

from loader._common import one_of, whole_number

Size = int | Sequence[int]

_INTERPOLATIONS = {
    "nearest": cv2.INTER_NEAREST,
    "bilinear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
    "area": cv2.INTER_AREA,
    "lanczos": cv2.INTER_LANCZOS4,
}
_FLAGS = (*_INTERPOLATIONS.values(), cv2.INTER_LINEAR_EXACT, cv2.INTER_NEAREST_EXACT)


def height_and_width(size: Size) -> tuple[int, int]:
    sides = list(size) if isinstance(size, Sequence) else [size]
    if len(sides) not in (1, 2):
        raise ValueError(f"output_size is one number or (height, width), not {size!r}")
    return whole_number("output_size", sides[0], 1), whole_number("output_size", sides[-1], 1)


def positive_range(name: str, bounds: Sequence[float]) -> tuple[float, float]:
    if not (isinstance(bounds, Sequence) and len(bounds) == 2 and 0 <= bounds[0] <= bounds[1] > 0):
        raise ValueError(f"{name} must be a positive (low, high), not {bounds!r}")
    return bounds[0], bounds[1]


def opencv_flag(interpolation: Any, antialias: bool) -> int:
    # The enums of torchvision and Pillow go by name: Pillow numbers its filters differently.
    name = getattr(interpolation, "name", interpolation)
    flag = _INTERPOLATIONS.get(name.lower()) if isinstance(name, str) else interpolation
    if flag not in _FLAGS:
        raise ValueError(
            f"interpolation is a cv2.INTER_ flag or one of {list(_INTERPOLATIONS)}, "
            f"not {interpolation!r}"
        )
    if antialias and flag in (cv2.INTER_LANCZOS4, cv2.INTER_LINEAR_EXACT):
        raise ValueError("antialias=True needs bilinear or bicubic interpolation")
    return int(flag)


def warp_flag(interpolation: Any) -> int:
    flag = opencv_flag(interpolation, antialias=False)
    if flag not in (cv2.INTER_NEAREST, cv2.INTER_LINEAR, cv2.INTER_CUBIC):
        raise ValueError(f"interpolation is nearest, bilinear or bicubic, not {interpolation!r}")
    return flag


def checked_fill(fill: Any) -> list[float]:
    values = np.ravel(0 if fill is None else fill)
    if values.dtype.kind not in "iuf" or not len(values):
        raise ValueError(f"fill is one number, or one for each channel, not {fill!r}")
    return list(values.tolist())


def channel_order(color: str) -> str:
    return one_of("color", color, "RGB", "BGR")


def as_choices(interpolation: Any) -> Sequence[Any]:
    choices = interpolation if isinstance(interpolation, list | tuple) else [interpolation]
    if not choices:
        raise ValueError("interpolation is an empty list; give at least one method")
    return choices
