"""Turns a batch's arrays into torch tensors."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from loader._view import rebuilt
from recordio._extras import require


class TorchOutput:
    """Tensors share the arrays' memory, unless they are to be pinned."""

    def __init__(self, pin_memory: bool) -> None:
        self._torch = require("torch", "torch")
        self._device: int | None = None
        if pin_memory and self._torch.cuda.is_available():
            self._device = 0
        elif pin_memory:
            warnings.warn("pin_memory does nothing without a CUDA device", stacklevel=3)

    def follow_current_device(self) -> None:
        """Pin for the caller's device. On device 0, each rank would open a context there."""
        if self._device is not None:
            self._device = self._torch.cuda.current_device()

    def __call__(self, batch: Any) -> Any:
        if self._device is None:
            return self._converted(batch)
        with self._torch.cuda.device(self._device):
            return self._converted(batch)

    def _converted(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.dtype.kind in "biufc":
            if not value.flags.writeable or min(value.strides, default=0) < 0:
                value = value.copy()
            value = self._torch.from_numpy(value)
        if hasattr(value, "pin_memory"):
            return value if self._device is None else value.pin_memory()
        if isinstance(value, Mapping):
            return {key: self._converted(item) for key, item in value.items()}
        if isinstance(value, tuple):
            return rebuilt(value, map(self._converted, value))
        return list(map(self._converted, value)) if isinstance(value, list) else value
