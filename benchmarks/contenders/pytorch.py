"""PyTorch and torchvision."""

from __future__ import annotations

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from contenders.decoding import (
    decode_cv2,
    decode_v2,
    stack,
    torch_epochs,
)
from contenders.job import (
    MEAN,
    RATIO,
    SCALE,
    SIZE,
    STD,
    WORKERS,
    Epoch,
    Job,
)
from contenders.plain import PythonDataset


def torch_train(job: Job) -> Epoch:
    from torch.utils.data import DataLoader
    from torchvision import datasets, transforms

    job.unpacked()
    steps = [
        transforms.RandomResizedCrop(
            SIZE, SCALE, RATIO, transforms.InterpolationMode(job.interpolation)
        ),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD, inplace=True),
    ]
    dataset = datasets.ImageFolder(job.images, transforms.Compose(steps))
    loader = DataLoader(
        dataset, job.batch, shuffle=True, num_workers=WORKERS, persistent_workers=True
    )
    return lambda: loader


def torch_fast_train(job: Job, decode: Callable[[bytes], Any]) -> Epoch:
    from torchvision import datasets

    job.unpacked()
    dataset = datasets.ImageFolder(job.images, decode, loader=lambda p: Path(p).read_bytes())
    return torch_epochs(job, dataset, shuffle=True, collate_fn=stack)


def torch_small(job: Job) -> Epoch:
    import torch
    from torch.utils import data

    job.pack_bytes = job.arrays.nbytes + 8 * len(job)
    dataset = data.TensorDataset(torch.from_numpy(job.arrays), torch.arange(len(job)))
    # One indexing call a batch; workers would only add copies.
    sampler = data.BatchSampler(data.RandomSampler(dataset), job.batch, drop_last=False)
    loader = data.DataLoader(dataset, batch_size=None, sampler=sampler)
    return lambda: loader


def torch_cv2(job: Job) -> Epoch:
    return torch_fast_train(job, functools.partial(decode_cv2, evaluates=job.evaluates))


def torch_v2(job: Job) -> Epoch:
    return torch_fast_train(job, functools.partial(decode_v2, interpolation=job.interpolation))


def torch_python(job: Job) -> Epoch:
    from torch.utils.data import DataLoader

    loader = DataLoader(
        PythonDataset(), job.batch, shuffle=True, num_workers=WORKERS, persistent_workers=True
    )
    return lambda: loader
