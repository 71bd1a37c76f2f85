"""recordio, through its public API: checksums on, a true shuffle, and owned batches."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from pack_command import pack_images

from contenders.job import (
    EVAL_SIDE,
    MEAN_255,
    SHARDS,
    SIZE,
    STD_255,
    WORKERS,
    Epoch,
    Job,
    Pair,
    Read,
)
from contenders.plain import PythonDataset

FIELDS = ("encoded", "class/label")


def packed(job: Job) -> Path:
    def write(folder: Path) -> None:
        import recordio

        if job.small:
            recordio.pack(job, folder, fields=FIELDS, shards=SHARDS, num_workers=WORKERS)
            return
        options = ["--raw", "--max-side", str(EVAL_SIDE)] if job.raw else []
        pack_images(job.images, folder, f"--shards={SHARDS}", *options)

    return job.pack("recordio-raw" if job.raw else "recordio", write)


def transform_for(job: Job, antialias: bool) -> Any:
    from loader import transform as T

    if job.small:
        return None
    if job.evaluates:
        steps = [T.Resize(EVAL_SIDE, antialias=antialias), T.CenterCrop(SIZE)]
    else:
        steps = [T.RandomResizedCrop(SIZE, antialias=antialias), T.RandomHorizontalFlip()]
    finish = [] if job.keeps_bytes else [T.Normalize(MEAN_255, STD_255), T.ToMode("CHW")]
    return T.Compose(steps + finish)


def relabelled(dataset: Any) -> Any:
    """A user's wrapper, which looks each label up in a table."""
    from loader import WrappedDataset

    table = list(range(len(dataset.classes)))

    class Relabelled(WrappedDataset):
        def wrap_sample(self, sample: Pair, index: int) -> Pair:
            return sample[0], table[sample[1]]

    return Relabelled(dataset)


def epochs(
    job: Job, stream: bool = False, antialias: bool = False, wrapped: bool = False, **options: Any
) -> Epoch:
    from loader import DataLoader, RecordDataset, RecordStream

    dataset = (RecordStream if stream else RecordDataset)(packed(job), FIELDS)
    dataset = relabelled(dataset) if wrapped else dataset
    options = {"num_workers": WORKERS, "transform": transform_for(job, antialias), **options}
    loader = DataLoader(dataset, batch_size=job.batch, shuffle=True, **options)
    job.cleanup.callback(loader.close)
    return lambda: loader


def oneflow_epochs(job: Job) -> Epoch:
    from loader import oneflow as nn

    read = nn.OFRecordReader(
        packed(job),
        batch_size=job.batch,
        data_part_num=SHARDS,
        part_name_suffix_length=5,
        random_shuffle=True,
        shuffle_after_epoch=True,
        num_workers=WORKERS,
    )
    job.cleanup.callback(read.close)
    label = nn.OFRecordRawDecoder("class/label", shape=(), dtype=np.int32)
    decode = nn.OFRecordImageDecoderRandomCrop("encoded", color_space="RGB")
    resize = nn.Resize(target_size=(SIZE, SIZE), interpolation_type="bilinear")
    flip = nn.CoinFlip(batch_size=job.batch)
    normalise = nn.CropMirrorNormalize("RGB", "NCHW", mean=MEAN_255, std=STD_255)

    def stream() -> Iterator[Pair]:
        while True:
            records = read()
            yield normalise(resize(decode(records))[0], flip()), label(records)

    return job.epochs_of(stream())


def random_reads(job: Job, verify: bool = True, copies: bool = False) -> Read:
    import recordio
    from loader import RecordDataset

    def write(folder: Path) -> None:  # In the source's order, so that each read can be checked.
        samples = ((recordio.Image(data), label) for data, label in job.samples())
        recordio.pack(samples, folder, fields=FIELDS, shard_size="64MB")

    folder = job.pack("recordio-ordered", write)
    dataset = RecordDataset(folder, FIELDS, decode=False, verify=verify)

    def read(index: int) -> Pair:
        image, label = dataset[index]
        return bytes(image) if copies else image.data, label

    return read


def sequential(job: Job) -> Epoch:
    from loader import RecordStream

    stream = RecordStream(packed(job), FIELDS, decode=False)
    return lambda: ((image, (label,)) for image, label in stream)


def python_epochs(job: Job) -> Epoch:
    from loader import DataLoader

    loader = DataLoader(PythonDataset(), batch_size=job.batch, shuffle=True, num_workers=WORKERS)
    job.cleanup.callback(loader.close)
    return lambda: loader
