"""Plain Python, NumPy and OpenCV, as baselines and limits."""

from __future__ import annotations

import collections
import itertools
import os
import random
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from contenders.decoding import (
    decode_cv2,
)
from contenders.job import (
    BIAS,
    GAIN,
    SIZE,
    SMALL_SHAPE,
    WORKERS,
    Epoch,
    Job,
    Pair,
    Read,
)


def open_descriptor(job: Job, path: Path) -> int:
    return job.cleanup.enter_context(path.open("rb", buffering=0)).fileno()


def tfrecord_random(job: Job) -> Read:
    """The package has no dataset[i], so this is pread + its index file + its protobuf."""
    from tfrecord import TFRecordWriter, example_pb2
    from tfrecord.tools.tfrecord2idx import create_index

    def write(folder: Path) -> None:
        writer = TFRecordWriter(str(folder / "data.tfrecord"))
        for data, label in job.samples():
            writer.write({"data": (data, "byte"), "label": (label, "int")})
        writer.close()
        create_index(str(folder / "data.tfrecord"), str(folder / "data.index"))

    folder = job.pack("tfrecord", write)
    spans = np.loadtxt(folder / "data.index", np.int64, ndmin=2).tolist()
    descriptor = open_descriptor(job, folder / "data.tfrecord")

    def read(index: int) -> Pair:
        offset, size = spans[index]  # Framed by a 12-byte header and a 4-byte checksum.
        example = example_pb2.Example.FromString(os.pread(descriptor, size - 16, offset + 12))
        feature = example.features.feature
        return feature["data"].bytes_list.value[0], feature["label"].int64_list.value[0]

    return read


def pread_random(job: Job) -> Read:
    def write(folder: Path) -> None:
        with (folder / "data.bin").open("wb") as file:
            rows = [(file.tell(), file.write(data), label) for data, label in job.samples()]
        np.save(folder / "index.npy", rows)

    folder = job.pack("pread", write)
    rows = np.load(folder / "index.npy").tolist()
    descriptor = open_descriptor(job, folder / "data.bin")

    def read(index: int) -> Pair:
        offset, size, label = rows[index]
        return os.pread(descriptor, size, offset), label

    return read


def numpy_small(job: Job) -> Epoch:
    def write(folder: Path) -> None:
        np.save(folder / "data.npy", job.arrays)
        np.save(folder / "labels.npy", np.arange(len(job)))

    folder = job.pack("numpy", write)
    data, labels = (np.load(folder / name, mmap_mode="r") for name in ("data.npy", "labels.npy"))
    rng = np.random.default_rng(0)

    def epoch() -> Iterator[Pair]:
        order = rng.permutation(len(job))
        for start in range(0, len(job), job.batch):
            rows = order[start : start + job.batch]
            yield data[rows], labels[rows]

    return epoch


def opencv_loop(job: Job) -> Epoch:
    """Threads that each decode in full, crop, resize, flip, and normalise by lookup table."""
    import cv2

    tables = np.arange(256, dtype=np.float32) * GAIN[:, 0] + BIAS[:, 0]
    pool = job.cleanup.enter_context(ThreadPoolExecutor(WORKERS))
    samples = list(job.samples())
    # The limit for this approach: no file is read, and no batch is allocated.
    buffers = [np.empty((job.batch, 3, SIZE, SIZE), np.float32) for _ in range(2 * WORKERS + 2)]

    def load(chosen: list[Pair], batch: np.ndarray) -> Pair:
        for (data, _), out in zip(chosen, batch, strict=False):
            planes = cv2.split(decode_cv2(data, job.evaluates).transpose(1, 2, 0))
            for plane, table, target in zip(planes, tables, out, strict=True):
                cv2.LUT(plane, table, dst=target)
        return batch[: len(chosen)], np.array([label for _, label in chosen])

    def epoch() -> Iterator[Pair]:
        order, pending = random.sample(samples, len(samples)), collections.deque()
        for start, buffer in zip(range(0, len(order), job.batch), itertools.cycle(buffers)):
            pending.append(pool.submit(load, order[start : start + job.batch], buffer))
            if len(pending) > 2 * WORKERS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()

    return epoch


def imdecode(job: Job) -> Epoch:
    """Whole photos, from bytes that are already in memory."""
    import cv2

    cv2.setNumThreads(0)
    samples = [(np.frombuffer(jpeg, np.uint8), label) for jpeg, label in job.samples()]
    return lambda: ((cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB), (label,)) for jpeg, label in samples)


def plain_read(job: Job) -> Epoch:
    """Reads the packed files from start to end, into one buffer."""
    from contenders.ours import packed

    parts, buffer = sorted(packed(job).glob("part-?????")), bytearray(1 << 20)

    def epoch() -> Iterator[Pair]:
        for part in parts:
            with part.open("rb", buffering=0) as file:
                while file.readinto(buffer):
                    pass
        yield None, range(len(job))

    return epoch


class PythonDataset:
    """A user's dataset and transform, mostly interpreted Python, with a 12 KB result."""

    def __len__(self) -> int:
        return 20_000

    def __getitem__(self, index: int) -> Pair:
        noise = sum(random.random() for _ in range(300))
        return np.full(SMALL_SHAPE, noise, np.float32), index
