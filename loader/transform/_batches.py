"""Transforms of a collated batch: mixing its samples, and its images' dtype and layout."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

import cv2
import numpy as np

from loader._common import Batch, Draws, current_draws, one_of, probability, whole_number
from loader._pipeline import IMAGE_NAMES, Trait, Transform, with_values
from recordio._common import Array
from recordio._format import LABEL, dtype_of

_LABEL_NAMES = LABEL, "label", "labels"


def _place(batch: Batch, names: tuple[str, ...], position: int, what: str) -> Any:
    if isinstance(batch, Mapping) and (found := [name for name in names if name in batch]):
        return found[0]
    if isinstance(batch, list | tuple) and position < len(batch):
        return position
    raise ValueError(
        f"the batch has no {what}: give (images, labels), or a dict with one of {names}"
    )


def _replaced(batch: Batch, place: Any, value: object) -> Batch:
    if isinstance(batch, list):
        return [*batch[:place], value, *batch[place + 1 :]]
    return with_values(batch, [place], [value])


def _has_channels_last(images: Array) -> bool:
    return bool(images.ndim > 3 and images.shape[-1] <= 4 < images.shape[-3])


class _Mixing(Transform):
    _traits = Trait.TAKES_BATCHES

    def __init__(
        self,
        *,
        alpha: float = 1.0,
        num_classes: int | None = None,
        label_smoothing: float = 0.0,
        partner: str = "roll",
    ) -> None:
        if not alpha > 0:
            raise ValueError(f"alpha must be above 0, not {alpha!r}")
        self.alpha, self.label_smoothing = alpha, probability("label_smoothing", label_smoothing)
        self.num_classes = (
            None if num_classes is None else whole_number("num_classes", num_classes, 1)
        )
        self.partner = one_of("partner", partner, "roll", "reverse")

    @abstractmethod
    def _mix(self, images: Array, partners: Array, share: float, draws: Draws) -> float:
        """Change the images, and give the share of each that stayed its own."""

    def apply(self, input: Batch) -> Batch:
        place = _place(input, IMAGE_NAMES, 0, "images")
        return self._apply_to_own(_replaced(input, place, np.array(input[place])))

    def _apply_to_own(self, batch: Batch) -> Batch:
        images = batch[_place(batch, IMAGE_NAMES, 0, "images")]
        place = _place(batch, _LABEL_NAMES, 1, "labels")
        labels, draws = self._as_shares(np.asarray(batch[place])), current_draws()
        if getattr(images, "ndim", 0) < 3 or len(images) != len(labels):
            raise ValueError(
                f"{type(self).__name__} needs one array of images, with a label for each"
            )
        rows = np.arange(len(labels))
        partners = np.roll(rows, 1) if self.partner == "roll" else rows[::-1]
        share = self._mix(images, partners, draws.generator.beta(self.alpha, self.alpha), draws)
        return _replaced(batch, place, share * labels + (1 - share) * labels[partners])

    def _as_shares(self, labels: Array) -> Array:
        count = self.num_classes
        if labels.ndim == 1 and count and labels.dtype.kind in "iu":
            if odd := [label for label in labels.tolist() if not 0 <= label < count]:
                raise ValueError(f"the label {odd[0]} is not one of num_classes={count} classes")
            labels = labels[:, None] == np.arange(count)
        if labels.ndim != 2 or count not in (None, labels.shape[1]):
            raise ValueError(
                f"{type(self).__name__} needs whole labels and num_classes, or a share for each "
                f"class, but has num_classes={count} and {labels.dtype} of shape {labels.shape}"
            )
        smoothing = self.label_smoothing
        shares: Array = labels.astype(np.float32) * (1 - smoothing) + smoothing / labels.shape[1]
        return shares


class MixUp(_Mixing):
    """A `batch_transform` that blends each image and label with another's.

    The share is drawn once a batch, from Beta(alpha, alpha), and labels become float32 shares of
    each class. `partner` is "roll", the sample before, as in torchvision, or "reverse", as in timm.
    """

    def _mix(self, images: Array, partners: Array, share: float, draws: Draws) -> float:
        if images.dtype not in (np.uint8, np.float32) or not images.flags.c_contiguous:
            images[...] = share * images.astype("f8") + (1 - share) * images[partners].astype("f8")
            return share
        # Going round each cycle of partners needs a copy of only one image.
        rows, is_done = images.reshape(len(images), 1, -1), np.zeros(len(images), bool)
        for first in range(len(rows)):
            row, saved = first, rows[first] if is_done[first] else rows[first].copy()
            while not is_done[row]:
                other = saved if partners[row] == first else rows[partners[row]]
                cv2.addWeighted(rows[row], share, other, 1 - share, 0, rows[row])
                is_done[row], row = True, partners[row]
        return share


class CutMix(_Mixing):
    """A `batch_transform` that pastes a rectangle of another image into each. See `MixUp`."""

    def _mix(self, images: Array, partners: Array, share: float, draws: Draws) -> float:
        planes = np.moveaxis(images, -1, 1) if _has_channels_last(images) else images
        (height, width), reach = planes.shape[-2:], math.sqrt(1 - share) / 2
        spans = ((draws.below(side), int(reach * side)) for side in (height, width))
        rows, columns = (slice(max(centre - half, 0), centre + half) for centre, half in spans)
        box = planes[..., rows, columns]
        box[...] = box[partners]
        return float(1 - box.shape[-2] * box.shape[-1] / (height * width))


class _OfImages(Transform):
    _traits = Trait.TAKES_BATCHES

    @abstractmethod
    def _converted(self, images: Array) -> Array: ...

    def apply(self, input: Batch) -> Batch:
        if isinstance(input, np.ndarray):
            return self._converted(input)
        images = input[place := _place(input, IMAGE_NAMES, 0, "images")]
        if isinstance(images, list):  # Several views, or images of several sizes.
            return _replaced(input, place, list(map(self._converted, images)))
        return _replaced(input, place, self._converted(images))


class ToDtype(_OfImages):
    """A `batch_transform` that gives the images as "float16", "bfloat16" or "float32", unscaled.

    It also takes torch's dtypes. bfloat16 needs the `dtypes` extra.
    """

    def __init__(self, dtype: Any) -> None:
        name = getattr(dtype, "__name__", str(dtype)).removeprefix("torch.")
        texts = {"float16": "<f2", "bfloat16": "bfloat16", "float32": "<f4"}
        self.dtype = dtype_of(texts[one_of("dtype", name, *texts)])

    def _converted(self, images: Array) -> Array:
        return images.astype(self.dtype, copy=False)


class ChannelsLast(_OfImages):
    """A `batch_transform` that gives (batch, channels, height, width) with the channels adjacent.

    That is torch's `channels_last`. It costs nothing if the images have not been made CHW.
    """

    def _converted(self, images: Array) -> Array:
        if not _has_channels_last(images):
            images = np.ascontiguousarray(np.moveaxis(images, -3, -1))
        return np.moveaxis(images, -1, -3)
