"""Decoding and batching for the peers that leave these to their user."""

from __future__ import annotations

import functools
import math
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from contenders.job import (
    BIAS,
    EVAL_SIDE,
    GAIN,
    RATIO,
    SCALE,
    SIZE,
    WORKERS,
    Epoch,
    Job,
    Pair,
)


def crop_box(width: int, height: int) -> tuple[int, int, int, int]:
    """Draw (x, y, w, h) for RandomResizedCrop, for peers that have no such operator."""
    for _ in range(10):
        area = width * height * random.uniform(*SCALE)
        ratio = RATIO[0] * (RATIO[1] / RATIO[0]) ** random.random()
        w, h = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < w <= width and 0 < h <= height:
            return random.randint(0, width - w), random.randint(0, height - h), w, h
    w, h = min(width, round(height * RATIO[1])), min(height, round(width / RATIO[0]))
    return (width - w) // 2, (height - h) // 2, w, h


@functools.cache
def v2_augment(interpolation: str) -> Callable[[Any], Any]:
    from torchvision.transforms import InterpolationMode, v2

    crop = v2.RandomResizedCrop(SIZE, SCALE, RATIO, InterpolationMode(interpolation))
    return v2.Compose([crop, v2.RandomHorizontalFlip()])


def decode_v2(data: bytes, interpolation: str = "bilinear") -> Any:
    """JPEG -> augmented uint8 CHW tensor with torchvision (antialiased)."""
    import torch
    from torchvision.io import ImageReadMode, decode_jpeg

    encoded = torch.frombuffer(bytearray(data), dtype=torch.uint8)
    return v2_augment(interpolation)(decode_jpeg(encoded, ImageReadMode.RGB))


def decode_cv2(data: bytes | memoryview, evaluates: bool = False) -> np.ndarray:
    """JPEG -> augmented uint8 CHW view with OpenCV (not antialiased)."""
    import cv2

    cv2.setNumThreads(0)
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    image: Any = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if evaluates:
        factor = EVAL_SIDE / min(image.shape[:2])
        image = cv2.resize(image, (round(image.shape[1] * factor), round(image.shape[0] * factor)))
        y, x = ((side - SIZE) // 2 for side in image.shape[:2])
        return image[y : y + SIZE, x : x + SIZE].transpose(2, 0, 1)
    x, y, w, h = crop_box(image.shape[1], image.shape[0])
    image = cv2.resize(image[y : y + h, x : x + w], (SIZE, SIZE), interpolation=cv2.INTER_LINEAR)
    if random.random() < 0.5:
        image = cv2.flip(image, 1)
    return image.transpose(2, 0, 1)


def normalise(images: Any) -> np.ndarray:
    """uint8 CHW images of any strides -> one contiguous float32 NCHW batch."""
    batch: np.ndarray = np.empty((len(images), 3, SIZE, SIZE), np.float32)
    for image, out in zip(images, batch, strict=True):  # One at a time, to stay in cache.
        out[...] = np.asarray(image)
        out *= GAIN
        out += BIAS
    return batch


def stack(samples: list[Pair]) -> Pair:
    """Collate in a worker. Tensors, unlike arrays, cross processes in shared memory."""
    import torch

    data, labels = zip(*samples, strict=True)
    shape = (len(data), *data[0].shape)
    storage = torch.UntypedStorage._new_shared(math.prod(shape))  # As default_collate does.
    out = torch.empty(0, dtype=torch.uint8).set_(storage, 0, shape)
    np.stack([np.asarray(item) for item in data], out=out.numpy())
    return out, torch.tensor(labels)


def torch_epochs(job: Job, dataset: Any, loader_type: Any = None, **options: Any) -> Epoch:
    """Load uint8 samples in persistent workers; for train, normalise in this process."""
    from torch.utils.data import DataLoader

    loader = (loader_type or DataLoader)(
        dataset, batch_size=job.batch, num_workers=WORKERS, persistent_workers=True, **options
    )
    if job.small:
        return lambda: loader
    return lambda: ((normalise(images), labels) for images, labels in loader)


def decode_and_stack(samples: list[Pair]) -> Pair:
    return stack([(decode_v2(data), label) for data, label in samples])
