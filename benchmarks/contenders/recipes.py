"""Whole recipes: DeiT's, torchvision's with TrivialAugmentWide, and DINO's ten views."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Any

import numpy as np

from contenders import ours
from contenders.job import MEAN, MEAN_255, SIZE, STD, STD_255, WORKERS, Epoch, Job, Pair

CLASSES = 1000
DEIT = "rand-m9-mstd0.5-inc1"


def _recipe(workload: str, T: Any, finish: list[Any], **resizing: Any) -> Any:
    """With our transforms or torchvision's, which share their names."""

    def view(size: int, scale: tuple[float, float], blur: float, *more: Any) -> Any:
        steps = [
            T.RandomResizedCrop(size, scale, interpolation="bicubic", **resizing),
            T.RandomHorizontalFlip(),
            T.RandomApply([T.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
            T.RandomGrayscale(0.2),
            T.RandomApply([T.GaussianBlur(9)], blur),
        ]
        return T.Compose([*steps, *more, *finish])

    if workload == "dino":
        large = [view(SIZE, (0.32, 1), 1), view(SIZE, (0.32, 1), 0.1, T.RandomSolarize(128, 0.2))]
        return [*large, *[view(96, (0.05, 0.32), 0.5)] * 8]
    crop = [T.RandomResizedCrop(SIZE, **resizing), T.RandomHorizontalFlip()]
    policy = T.TrivialAugmentWide(interpolation="bilinear")
    return T.Compose([*crop, policy, *finish, T.RandomErasing(0.1)])


def _mixing(T: Any, mixup: float, **options: Any) -> Any:
    return T.RandomChoice([T.MixUp(alpha=mixup, **options), T.CutMix(alpha=1.0, **options)])


def our_epochs(job: Job) -> Epoch:
    from loader import transform as T

    finish = [T.ToTensor(), T.Normalize(MEAN, STD)]
    if job.workload == "dino":
        return ours.epochs(job, transform=T.MultiCrop(_recipe("dino", T, finish, antialias=True)))
    if job.workload == "trivial":
        mix = _mixing(T, 0.2, num_classes=CLASSES)
        return ours.epochs(
            job, transform=_recipe("trivial", T, finish, antialias=True), batch_transform=mix
        )
    crop = T.RandomResizedCrop(SIZE, interpolation="bicubic", antialias=True)
    policy = T.RandAugment.from_timm(DEIT, interpolation="bicubic")
    erase = T.RandomErasing(0.25, (0.02, 1 / 3), (0.3, 1 / 0.3), "random")
    mix = _mixing(T, 0.8, num_classes=CLASSES, label_smoothing=0.1, partner="reverse")
    steps = T.Compose([crop, T.RandomHorizontalFlip(), policy, *finish, erase])
    return ours.epochs(job, transform=steps, batch_transform=mix)


def timm_epochs(job: Job) -> Epoch:
    """As DeiT calls it. Without a GPU there is no prefetcher, so the workers mix the batches."""
    from timm.data import ImageDataset, Mixup, create_loader
    from torch.utils.data import default_collate

    job.unpacked()
    mix = Mixup(0.8, 1.0, num_classes=CLASSES)
    settings = {
        "auto_augment": DEIT,
        "interpolation": "bicubic",
        "re_prob": 0.25,
        "re_mode": "pixel",
    }
    loader = create_loader(
        ImageDataset(str(job.images)),
        (3, SIZE, SIZE),
        job.batch,
        is_training=True,
        use_prefetcher=False,
        num_workers=WORKERS,
        collate_fn=lambda samples: mix(*default_collate(samples)),
        **settings,
    )
    return job.epochs_of(batch for _ in iter(int, 1) for batch in loader)


def _folder_epochs(job: Job, transform: Any, read: Any, collate_fn: Any = None) -> Epoch:
    from torch.utils.data import DataLoader
    from torchvision.datasets import ImageFolder

    job.unpacked()
    options = {"num_workers": WORKERS, "persistent_workers": True, "collate_fn": collate_fn}
    loader = DataLoader(ImageFolder(job.images, transform, loader=read), job.batch, True, **options)
    return lambda: loader


def torchvision_epochs(job: Job, on_tensors: bool = True) -> Epoch:
    import torch
    from torch.utils.data import default_collate
    from torchvision.datasets.folder import pil_loader
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    finish = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD, inplace=True)]
    recipe = _recipe(job.workload, v2, finish if on_tensors else [v2.PILToTensor(), *finish])
    read = (lambda path: decode_image(path, "RGB")) if on_tensors else pil_loader
    if job.workload == "dino":
        return _folder_epochs(job, lambda image: [view(image) for view in recipe], read)
    mix = _mixing(v2, 0.2, num_classes=CLASSES)
    return _folder_epochs(job, recipe, read, lambda samples: mix(*default_collate(samples)))


def albumentations_dino(job: Job) -> Epoch:
    """OpenCV's bicubic resize does not antialias, and so does less work."""
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as A
    import cv2

    cv2.setNumThreads(0)

    def view(size: int, scale: tuple[float, float], blur: float, *more: Any) -> Any:
        steps = [
            A.RandomResizedCrop((size, size), scale, interpolation=cv2.INTER_CUBIC),
            A.HorizontalFlip(),
            A.ColorJitter(0.4, 0.4, 0.2, 0.1, p=0.8),
            A.ToGray(p=0.2),
            A.GaussianBlur((9, 9), (0.1, 2), p=blur),
        ]
        return A.Compose([*steps, *more, A.Normalize(MEAN, STD), A.ToTensorV2()])

    views = [view(SIZE, (0.32, 1), 1), view(SIZE, (0.32, 1), 0.1, A.Solarize(p=0.2))]
    views += [view(96, (0.05, 0.32), 0.5)] * 8
    return _folder_epochs(
        job,
        lambda image: [view(image=image)["image"] for view in views],
        lambda path: cv2.imread(path, cv2.IMREAD_COLOR_RGB),
    )


def dali_epochs(job: Job) -> Epoch:
    """Its own RandAugment or TrivialAugment. It neither erases nor mixes here, which favours it."""
    from nvidia.dali import fn, pipeline_def, types
    from nvidia.dali.auto_aug import rand_augment, trivial_augment

    job.unpacked()
    is_deit = job.workload == "deit"

    @pipeline_def(enable_conditionals=True)
    def graph() -> Pair:
        jpegs, labels = fn.readers.file(file_root=str(job.images), shuffle_after_epoch=True)
        images = fn.decoders.image_random_crop(jpegs, device="cpu", output_type=types.RGB)
        kernel = types.INTERP_CUBIC if is_deit else types.INTERP_LINEAR
        images = fn.resize(images, size=(SIZE, SIZE), interp_type=kernel, antialias=True)
        if is_deit:  # timm applies one operation on average.
            images = rand_augment.rand_augment(images, n=1, m=27, shape=[SIZE, SIZE])
        else:
            images = trivial_augment.trivial_augment_wide(images)
        flip, scale = fn.random.coin_flip(), {"mean": MEAN_255, "std": STD_255}
        return fn.crop_mirror_normalize(images, output_layout="CHW", mirror=flip, **scale), labels

    pipeline = graph(batch_size=job.batch, num_threads=WORKERS, device_id=None)
    pipeline.build()

    def stream() -> Iterator[Pair]:
        while True:
            yield tuple(np.asarray(part.as_tensor()) for part in pipeline.run())

    return job.epochs_of(stream())
