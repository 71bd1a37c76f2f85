"""recordio, through its public API: checksums on, a true shuffle, and owned batches."""

from __future__ import annotations

import json
import os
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


def derived(job: Job) -> Path:
    """It selects every record, in another order, and has labels of its own."""

    def write(folder: Path) -> None:
        import recordio

        keep = np.random.default_rng(0).permutation(len(job))
        recordio.derive(packed(job), folder, keep=keep, columns={FIELDS[1]: keep % 2})

    return job.pack("recordio-derived", write)


def transform_for(job: Job, antialias: bool) -> Any:
    from loader import transform as T

    if job.small:
        return None
    if job.evaluates:
        steps = [T.Resize(EVAL_SIDE, antialias=antialias), T.CenterCrop(SIZE)]
    else:
        crop = T.RandomResizedCrop(SIZE, interpolation=job.interpolation, antialias=antialias)
        steps = [crop, T.RandomHorizontalFlip()]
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
    job: Job,
    stream: bool = False,
    antialias: bool = False,
    wrapped: bool = False,
    is_derived: bool = False,
    is_mixed: bool = False,
    **options: Any,
) -> Epoch:
    from loader import DataLoader, RecordDataset, RecordStream

    kind = RecordStream if stream else RecordDataset
    dataset = kind(
        derived(job) if is_derived else packed(job),
        FIELDS,
        reduced_decode=job.workload == "large_reduced",
    )
    dataset = relabelled(dataset) if wrapped else dataset
    if is_mixed:
        from loader import MixedDataset

        dataset = MixedDataset([dataset, kind(packed(job), FIELDS)], [7, 3], length=len(dataset))
    options = {"num_workers": WORKERS, "transform": transform_for(job, antialias), **options}
    loader = DataLoader(dataset, batch_size=job.batch, shuffle=True, **options)
    job.cleanup.callback(loader.close)
    return lambda: loader


def in_small_shards(job: Job) -> Path:
    return job.pack("recordio-16MB", lambda out: pack_images(job.images, out, "--shard-size=16MB"))


def streamed(job: Job, path: str | Path, **settings: Any) -> Iterator[Pair]:
    """One epoch, from opening the stream to its last batch."""
    from loader import DataLoader, RecordStream

    stream = RecordStream(path, FIELDS, shuffle=True, **settings)
    options = {"num_workers": WORKERS, "transform": transform_for(job, antialias=False)}
    with DataLoader(stream, batch_size=job.batch, **options) as loader:
        yield from loader


def local_epochs(job: Job) -> Epoch:
    folder = in_small_shards(job)
    return lambda: streamed(job, folder)


def first_epochs(job: Job) -> Epoch:
    """Each starts with an empty cache. remote.py runs the server, and names it in BENCH_S3."""
    import s3fs

    bucket, options, scratch = json.loads(os.environ["BENCH_S3"])
    folder, cache = in_small_shards(job), Path(scratch, "cache")
    url, store = f"s3://{bucket}/{job.work.name}", s3fs.S3FileSystem(**options)
    if not store.exists(url):
        for path in folder.iterdir():  # One at a time, since the server holds each in memory.
            store.put_file(str(path), f"{url}/{path.name}")
        os.sync()

    def epoch() -> Iterator[Pair]:
        job.clear(cache)  # Only now, or a virtual machine would give the pages back to its host.
        return streamed(job, url, storage_options=options, cache_dir=cache)

    return epoch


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


def whole_photos(job: Job) -> Epoch:
    """Each is read, checked and decoded on this thread."""
    from loader import RecordDataset

    dataset = RecordDataset(packed(job), FIELDS, decode=False)
    samples = range(len(dataset))
    return lambda: ((dataset[index][0].decode(), (index,)) for index in samples)


def packing(job: Job) -> Epoch:
    """The whole command: start-up, listing, checks, seek tables, writing and fsync."""
    out = job.work / "packing"
    job.cleanup.callback(job.clear, out)

    def epoch() -> Iterator[Pair]:
        job.clear(out)
        pack_images(job.images, out, f"--workers={WORKERS}")
        yield None, range(len(job))

    return epoch


def python_epochs(job: Job) -> Epoch:
    from loader import DataLoader

    loader = DataLoader(PythonDataset(), batch_size=job.batch, shuffle=True, num_workers=WORKERS)
    job.cleanup.callback(loader.close)
    return lambda: loader
