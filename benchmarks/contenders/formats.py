"""Peers that are file formats with a loader."""

from __future__ import annotations

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np

from contenders.decoding import (
    decode_and_stack,
    decode_cv2,
    decode_v2,
    normalise,
    stack,
    torch_epochs,
)
from contenders.job import (
    LABEL,
    SHARDS,
    SMALL_SHAPE,
    WORKERS,
    Epoch,
    Job,
    Pair,
    Read,
)


def webdataset_epochs(job: Job) -> Epoch:
    import webdataset as wds

    field = "bin" if job.small else "jpg"

    def write(folder: Path) -> None:
        for shard in range(SHARDS):
            with wds.TarWriter(str(folder / f"{shard}.tar")) as writer:
                for key, (data, label) in enumerate(job.samples(shard, SHARDS)):
                    writer.write({"__key__": f"{shard}-{key}", field: bytes(data), "cls": label})

    def decode(sample: dict[str, Any]) -> Pair:
        data = sample[field]
        image = np.frombuffer(data, np.uint8).reshape(SMALL_SHAPE) if job.small else decode_v2(data)
        return image, int(sample["cls"])

    shards = [str(path) for path in sorted(job.pack("webdataset", write).iterdir())]
    buffer = 10_000 if job.small else 1000
    dataset = wds.WebDataset(shards, shardshuffle=SHARDS).shuffle(buffer, initial=buffer)
    return torch_epochs(job, dataset.map(decode), collate_fn=stack)


def litdata_dataset(job: Job, chunk: str = "64MB", **options: Any) -> Any:
    for name in (
        "LITDATA_CACHE_DIR",
        "DATA_OPTIMIZER_CACHE_FOLDER",
        "DATA_OPTIMIZER_DATA_CACHE_FOLDER",
    ):
        os.environ[name] = str(job.work / "litdata-scratch" / name.lower())
    import litdata

    def write(folder: Path) -> None:
        litdata.optimize(
            job.__getitem__,
            list(range(len(job))),
            str(folder),
            chunk_bytes=chunk,
            num_workers=WORKERS,
            start_method="fork",
            keep_data_ordered=True,
            verbose=False,
        )

    return litdata.StreamingDataset(str(job.pack(f"litdata-{chunk}", write)), **options)


def litdata_epochs(job: Job) -> Epoch:
    # The default window of 256 would make every small batch a run of neighbouring records.
    dataset = litdata_dataset(job, shuffle=True, item_shuffle_window="full", batch_decode=0)
    from litdata import StreamingDataLoader

    collate = stack if job.small else decode_and_stack
    return torch_epochs(job, dataset, StreamingDataLoader, collate_fn=collate)


def litdata_random(job: Job) -> Read:
    # It slows severalfold once random reads span more than a few chunks.
    return litdata_dataset(job, "1GB", batch_decode=0).__getitem__


def mosaic_dataset(job: Job, **options: Any) -> Any:
    from streaming import MDSWriter, StreamingDataset

    def write(folder: Path) -> None:
        columns = {"data": "ndarray:uint8:3,32,32" if job.small else "bytes", "label": "int"}
        with MDSWriter(out=str(folder), columns=columns) as writer:
            for data, label in job.samples():
                writer.write({"data": data, "label": label})

    return StreamingDataset(local=str(job.pack("mosaic", write)), batch_size=job.batch, **options)


def mosaic_epochs(job: Job) -> Epoch:
    def collate(samples: list[dict[str, Any]]) -> Pair:
        pairs = [(sample["data"], sample["label"]) for sample in samples]
        return stack(pairs) if job.small else decode_and_stack(pairs)

    # "naive" is a global permutation. Every shard is local, so don't throttle the look-ahead.
    dataset = mosaic_dataset(job, shuffle=True, shuffle_algo="naive", predownload=len(job))
    return torch_epochs(job, dataset, collate_fn=collate)


def mosaic_random(job: Job) -> Read:
    dataset = mosaic_dataset(job)

    def read(index: int) -> Pair:
        sample = dataset[index]
        return sample["data"], sample["label"]

    return read


def array_record_path(job: Job) -> str:
    from array_record.python.array_record_module import ArrayRecordWriter

    def write(folder: Path) -> None:
        writer = ArrayRecordWriter(str(folder / "data.array_record"), "group_size:1,uncompressed")
        for data, label in job.samples():
            writer.write(LABEL.pack(label) + bytes(data))
        writer.close()

    return str(job.pack("array_record", write) / "data.array_record")


def split_record(record: bytes) -> Pair:
    return memoryview(record)[LABEL.size :], LABEL.unpack_from(record)[0]


def array_record_random(job: Job) -> Read:
    from array_record.python.array_record_data_source import ArrayRecordDataSource

    source = job.cleanup.enter_context(ArrayRecordDataSource(array_record_path(job)))
    return lambda index: split_record(source[index])


def grain_train_batch(evaluates: bool, records: list[bytes]) -> Pair:
    jpegs, labels = zip(*map(split_record, records), strict=True)
    return normalise([decode_cv2(jpeg, evaluates) for jpeg in jpegs]), np.array(labels)


def grain_small_batch(records: list[bytes]) -> Pair:
    layout = np.dtype([("label", "<i4"), ("data", np.uint8, SMALL_SHAPE)])
    rows = np.frombuffer(b"".join(records), layout)
    return rows["data"].copy(), rows["label"].copy()


def grain_epochs(job: Job) -> Epoch:
    import grain

    source = grain.sources.ArrayRecordDataSource(array_record_path(job))
    collate = (
        grain_small_batch if job.small else functools.partial(grain_train_batch, job.evaluates)
    )
    records = grain.MapDataset.source(source).shuffle(seed=0).repeat()
    threads = 0 if job.small else WORKERS  # For small, threads only fight over the GIL.
    options = grain.ReadOptions(num_threads=threads, prefetch_buffer_size=threads)
    stream = iter(records.batch(job.batch, batch_fn=collate).to_iter_dataset(options))
    job.cleanup.callback(stream.close)
    return job.epochs_of(stream)


def granular_reader(job: Job) -> Any:
    import granular

    def write(folder: Path) -> None:
        spec = {"data": "array" if job.small else "bytes", "label": "i64"}
        with granular.DatasetWriter(folder, spec, granular.encoders) as writer:
            for data, label in job.samples():
                writer.append({"data": data, "label": label}, flush=False)

    folder = job.pack("granular", write)
    reader = granular.DatasetReader(folder, granular.decoders, cache_keys=("label",))
    return job.cleanup.enter_context(reader)


def granular_random(job: Job) -> Read:
    reader = granular_reader(job)

    def read(index: int) -> Pair:
        sample = reader[index]
        return sample["data"], sample["label"]

    return read
