"""Turns a batch's arrays into torch tensors, pinned or on a device where that is asked for."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import warnings
from collections.abc import Callable, Mapping, MutableMapping
from types import ModuleType
from typing import Any

import numpy as np

from loader._common import Batch, rebuilt
from loader._compat import Settings
from recordio._common import Array, require
from recordio._format import NARROW_FLOATS


class TorchOutput:
    """Tensors share the arrays' memory, unless they are to be pinned or moved."""

    def __init__(self, settings: Settings) -> None:
        pin_memory, device = settings.pin_memory, settings.device
        self._torch = torch = require("torch", "torch")
        self._device = None if device is None else torch.device(device)
        kind = _accelerator(torch) if self._device is None else self._device.type
        # Such as torch.cuda. Only a device with streams has pinned memory.
        module = getattr(torch, kind, None)
        has_streams = kind != "cpu" and hasattr(module, "Stream")
        self._accelerator: Any = module if has_streams and (pin_memory or self._device) else None
        self._stream: Any = None
        if self._device is not None:
            try:
                torch.empty(0, device=self._device)
            except (AssertionError, ImportError, RuntimeError) as error:
                raise ValueError(f"cannot use device={device!r}: {error}") from None
        elif pin_memory and self._accelerator is None:
            warnings.warn("pin_memory does nothing without a CUDA or similar device", stacklevel=6)

    @property
    def copies(self) -> bool:
        return self._device is not None or self._accelerator is not None

    def follow_current_device(self) -> None:
        """Work on the caller's device. On device 0, each rank would open a context there."""
        if self._accelerator is not None:
            self._stream = self._accelerator.Stream(self._device)

    def __call__(self, batch: Batch) -> Batch:
        """Blocks until the copies are made, on a stream of their own beside the model's."""
        if self._stream is None:
            return _mapped(batch, self._converted)
        with self._accelerator.device(self._stream.device), self._accelerator.stream(self._stream):
            batch = _mapped(batch, self._converted)
        self._stream.synchronize()
        return batch

    def hand_over(self, batch: Batch) -> None:
        """Keep the batch's device memory from being reused while the caller's stream needs it."""
        if self._stream is not None and self._device is not None:
            _mapped(batch, self._marked_as_used)

    def _marked_as_used(self, value: Batch) -> Batch:
        callers = self._accelerator.current_stream(self._stream.device)
        if hasattr(value, "record_stream"):
            value.record_stream(callers)
        elif hasattr(value, "to") or dataclasses.is_dataclass(value):
            self._stream.wait_stream(callers)  # Its tensors are hidden, so later copies wait.
        return value

    def _as_tensor(self, array: Array) -> Batch:
        """The array itself where torch has no such dtype."""
        dtype = array.dtype
        is_narrow = dtype.isbuiltin == 2 and dtype.name in NARROW_FLOATS
        if not (hasattr(self._torch, dtype.name) if is_narrow else dtype.kind in "biufc"):
            return array
        if not array.flags.writeable or min(array.strides, default=0) < 0:
            array = array.copy()
        if not is_narrow:
            return self._torch.from_numpy(array)
        bits = self._torch.from_numpy(array.view(f"i{dtype.itemsize}"))
        return bits.view(getattr(self._torch, dtype.name))

    def _converted(self, value: Batch) -> Batch:
        if isinstance(value, np.ndarray):
            value = self._as_tensor(value)
        if self._accelerator is not None and hasattr(value, "pin_memory"):
            value = value.pin_memory()
        if self._device is not None and hasattr(value, "to"):
            value = value.to(self._device)
        elif self._device is not None and dataclasses.is_dataclass(value):
            value = copy.copy(value)
            for field in dataclasses.fields(value):
                moved = _mapped(getattr(value, field.name), self._converted)
                object.__setattr__(value, field.name, moved)  # It may be frozen.
        return value


def _accelerator(torch: ModuleType) -> str:
    """The type of this machine's accelerator, or "cpu"."""
    if not hasattr(torch, "accelerator"):  # New in torch 2.6.
        return "cuda" if torch.cuda.is_available() else "cpu"
    return (
        torch.accelerator.current_accelerator().type if torch.accelerator.is_available() else "cpu"
    )


def _mapped(value: Batch, change: Callable[[Batch], Batch]) -> Batch:
    """`value` with each leaf changed. Containers keep their types where they can."""
    if hasattr(value, "pin_memory"):  # A tensor, or a batch that knows its own parts.
        return change(value)
    if isinstance(value, Mapping):
        items = {key: _mapped(item, change) for key, item in value.items()}
        with contextlib.suppress(TypeError):
            if isinstance(value, MutableMapping):
                changed = copy.copy(value)
                for key, item in items.items():
                    changed[key] = item
            else:
                changed = type(value)(items)  # type: ignore[call-arg,assignment]
            if all(changed.get(key) is item for key, item in items.items()):
                return changed
        return items
    if isinstance(value, tuple | list):
        parts = [_mapped(item, change) for item in value]
        return parts if isinstance(value, list) else rebuilt(value, parts)
    return change(value)
