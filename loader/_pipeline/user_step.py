"""Runs other people's transforms, and keeps arrays from torchvision's, which would ignore them."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from loader._common import Sample, Stage
from loader._pipeline.base import as_callable
from loader._pixels import rendered
from recordio import Image

_TAKE_ARRAYS = {"Lambda", "ToImage", "ToPILImage", "ToTensor", "Transform"}


class UserStep:
    """Anyone else's transform, which sees plain arrays."""

    def __init__(self, transform: Stage) -> None:
        self._call = as_callable(transform)
        self._torch_stage = _needs_torch_image(transform) if "torchvision" in sys.modules else None

    def __call__(self, sample: Sample) -> Sample:
        sample = rendered(sample)
        if self._torch_stage:
            _require_torch_image(self._torch_stage, sample)
        return self._call(sample)


def _needs_torch_image(transform: object) -> str | None:
    """The name of the transform's first stage, if that acts only on tensors and Pillow images."""
    first = next((name for name in _stages(transform) if name != "Identity"), None)
    return None if first in _TAKE_ARRAYS else first


def _stages(transform: Any) -> Iterator[str | None]:
    """The torchvision class of each stage within torch's containers, or None for another's."""
    name = _torchvision_class(transform)
    if type(transform) is getattr(sys.modules.get("torch.nn"), "Sequential", None):
        inner = transform
    elif name and hasattr(transform, "transforms"):
        inner = transform.transforms
    else:
        yield name
        return
    for stage in inner:
        yield from _stages(stage)


def _torchvision_class(transform: object) -> str | None:
    for base in type(transform).__mro__:
        if base.__module__.startswith("torchvision.transforms"):
            return base.__name__
        if "forward" in vars(base) or "__call__" in vars(base):
            break  # A subclass that decides for itself what it takes.
    return None


def _require_torch_image(name: str, sample: object) -> None:
    # Labels and boxes may be tensors already, so the value with the most axes decides.
    if not max(_ranks(sample), default=(0, False))[1]:
        raise TypeError(
            f"torchvision's {name} acts on tensors and Pillow images, not on NumPy arrays; "
            f"convert it with from_torchvision, or wrap it as TorchTransformCompose([{name}(...)])"
        )


def _ranks(value: object) -> Iterator[tuple[int, bool]]:
    """Each array's number of axes, up to three, and whether torchvision would act on it."""
    if isinstance(value, Mapping | tuple | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _ranks(item)
    elif hasattr(value, "ndim") or hasattr(value, "getbands") or isinstance(value, Image):
        is_ignored = isinstance(value, np.ndarray | np.generic | Image)
        yield min(getattr(value, "ndim", 3), 3), not is_ignored
