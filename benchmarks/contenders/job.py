"""One measurement: its source records, its cache of packed data, and the shared settings."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import gc
import hashlib
import itertools
import json
import math
import os
import shutil
import struct
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

WORKERS = int(os.environ.get("BENCH_WORKERS", 2))
SHARDS = 8
SIZE = 224
EVAL_SIDE = 256
SCALE = (0.08, 1.0)
RATIO = (3 / 4, 4 / 3)
MEAN = (0.485, 0.456, 0.406)
STD = (0.229, 0.224, 0.225)
MEAN_255 = [255 * value for value in MEAN]
STD_255 = [255 * value for value in STD]
GAIN = (1 / np.array(STD_255, np.float32)).reshape(3, 1, 1)
BIAS = -np.array(MEAN_255, np.float32).reshape(3, 1, 1) * GAIN
SMALL_SHAPE = (3, 32, 32)
LABEL = struct.Struct("<i")

Pair = tuple[Any, Any]  # (data, label), for one sample or one batch
Epoch = Callable[[], Iterable[Pair]]  # train, small: each call gives one epoch of batches
Read = Callable[[int], Pair]  # random: index -> (JPEG bytes, label)


@dataclasses.dataclass
class Job:
    """One run: its source records, its pack cache and what must be closed afterwards."""

    workload: str
    images: Path
    work: Path
    records: int
    cleanup: contextlib.ExitStack
    pack_seconds: float = 0.0
    pack_bytes: int = 0
    untimed_seconds: float = 0.0

    @property
    def small(self) -> bool:
        return self.workload == "small"

    @property
    def evaluates(self) -> bool:
        return self.workload == "eval"

    @property
    def large(self) -> bool:
        return self.workload in ("large", "large_reduced")

    @property
    def interpolation(self) -> str:
        return "bicubic" if self.workload == "bicubic" else "bilinear"

    @property
    def raw(self) -> bool:
        return self.workload in ("raw", "raw_uint8")

    @property
    def keeps_bytes(self) -> bool:
        """Batches stay uint8 NHWC, as for training that normalises on the GPU."""
        return self.workload == "raw_uint8"

    @property
    def batch(self) -> int:
        return 256 if self.small else 8 if self.large else 64

    @functools.cached_property
    def files(self) -> list[tuple[Path, int]]:
        folders = sorted(path for path in self.images.iterdir() if path.is_dir())
        files = [
            (path, label)
            for label, folder in enumerate(folders)
            for path in sorted(folder.iterdir())
            if path.suffix.lower() in {".jpg", ".jpeg"}
        ]
        if not files:
            raise SystemExit(f"no <class>/<name>.JPEG files under {self.images}")
        return files

    @functools.cached_property
    def arrays(self) -> np.ndarray:
        shape = (self.records, *SMALL_SHAPE)
        return np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)

    def __len__(self) -> int:
        return self.records if self.small else len(self.files)

    def __getitem__(self, index: int) -> Pair:
        """A source record: (array, its index) for small, otherwise (JPEG bytes, class)."""
        if self.small:
            return self.arrays[index], int(index)
        path, label = self.files[index]
        return path.read_bytes(), label

    def samples(self, shard: int = 0, shards: int = 1) -> Iterator[Pair]:
        return (self[index] for index in range(shard, len(self), shards))

    def unpacked(self) -> None:
        """Report a peer that reads the image folder as it is."""
        self.pack_bytes = sum(path.stat().st_size for path, _ in self.files)

    def pack(self, name: str, write: Callable[[Path], None]) -> Path:
        """Return the folder that `write` fills, writing it only if it isn't cached."""
        if self.small:
            key = f"small-{self.records}"
        else:
            listing = [(path.name, path.stat().st_size, label) for path, label in self.files]
            key = "jpeg-" + hashlib.sha256(repr(listing).encode()).hexdigest()[:8]
        folder = self.work / f"{name}-{key}"
        stamp = folder.with_suffix(".json")
        if not (stamp.exists() and folder.exists()):
            stamp.unlink(missing_ok=True)
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir(parents=True)
            for _ in self.samples():  # Generate or page in the source outside the clock.
                pass
            start = time.perf_counter()
            write(folder)
            seconds = time.perf_counter() - start
            size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
            os.sync()  # Keep write-back out of the timed epochs.
            stamp.write_text(json.dumps([seconds, size]))
        self.pack_seconds, self.pack_bytes = json.loads(stamp.read_text())
        return folder

    def clear(self, folder: Path) -> None:
        """Remove what the last epoch wrote, with the clock stopped."""
        start = time.perf_counter()
        gc.collect()  # A file that is still mapped would keep its memory and disk.
        shutil.rmtree(folder, ignore_errors=True)
        self.untimed_seconds += time.perf_counter() - start

    def epochs_of(self, stream: Iterator[Pair]) -> Epoch:
        """Cut an endless stream of batches into epochs."""
        return lambda: itertools.islice(stream, math.ceil(len(self) / self.batch))
