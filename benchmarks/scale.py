"""What happens as datasets and core counts grow, and when the page cache is cold.

    python benchmarks/scale.py --images DIR --work DIR [open] [growth] [cold] [gil]

It needs Linux and psutil, and py-spy for "gil". Packed data is kept in the work folder.
"""

import argparse
import multiprocessing
import os
import re
import resource
import statistics
import subprocess
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import psutil
from pack_command import pack_images
from photos import repeated
from report import summary

import recordio
from loader import DataLoader, RandomSampler, RecordDataset, RecordStream
from loader import transform as T

FIELDS = ("encoded", "class/label")
TRAIN = T.Compose(
    [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), T.Normalize(116, 58), T.ToMode("CHW")]
)


class Numbers:
    def __init__(self, count: int, width: int) -> None:
        self.count, self.width = count, width

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> dict:
        return {"x": np.full(self.width, index % 251, np.uint8), "id": index}


def packed(folder: Path, dataset: object, **options: object) -> Path:
    if not (folder / "index.json").exists():
        recordio.pack(dataset, folder, num_workers=2, source_id=folder.name, **options)
    return folder


def packed_photos(images: Path, work: Path, times: int) -> Path:
    folder = work / f"packed-{images.name}-x{times}"
    if not (folder / "index.json").exists():
        pack_images(repeated(images, work, times), folder, "--shard-size=64MB")
    return folder


def rate(batches: Iterable) -> float:
    start = time.perf_counter()
    return sum(len(batch[1]) for batch in batches) / (time.perf_counter() - start)


def interleaved(runs: dict[str, Callable[[], float]], rounds: int = 3) -> dict[str, float]:
    rows = [[run() for run in runs.values()] for _ in range(rounds)]
    return dict(zip(runs, map(statistics.median, zip(*rows, strict=True)), strict=True))


def private_megabytes() -> float:
    memory = psutil.Process().memory_info()
    return (memory.rss - memory.shared) / 1e6


def open_and_read(folder: Path) -> str:
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    before, start = private_megabytes(), time.perf_counter()
    dataset = RecordDataset(folder, ("x", "id"))
    seconds, opened = time.perf_counter() - start, private_megabytes() - before
    for index in np.random.default_rng(0).integers(0, len(dataset), 100_000):
        if dataset[index][1] != index:
            raise SystemExit(f"record {index} is wrong")
    return (
        f"{len(dataset):,} records open in {seconds:.3f} s and {opened:.0f} MB of private memory; "
        f"after 100,000 random reads {private_megabytes() - before:.0f} MB and "
        f"{psutil.Process().num_fds()} descriptors"
    )


def opening(images: Path, work: Path) -> None:
    folder = packed(work / "many-shards", Numbers(10_000_000, 8), shards=10_000)
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
        print(fresh.submit(open_and_read, folder).result())


def growth(images: Path, work: Path) -> None:
    """The same number of samples, drawn from a dataset and from one ten times its size."""

    def run(folder: Path, samples: int, batch_size: int, **options: object) -> Callable[[], float]:
        dataset = RecordDataset(folder, FIELDS if options else ("x", "id"))
        read_plainly(folder)
        sampler = RandomSampler(dataset, batch_size, num_samples=samples)
        loader = DataLoader(dataset, sampler, num_workers=2, **options)
        rate(loader)
        return lambda: rate(loader)

    runs = {}
    for count in (200_000, 2_000_000):
        folder = packed(work / f"small-{count}", Numbers(count, 3072))
        runs[f"small, {count:,} records"] = run(folder, 2_000_000, 256)
    for times in (10, 100):
        folder = packed_photos(images, work, times)
        runs[f"train, the photos {times} times"] = run(folder, 10_000, 64, transform=TRAIN)
    for name, per_second in interleaved(runs, 5).items():
        print(f"{name}: {per_second:,.0f} a second")


def read_plainly(folder: Path) -> None:
    buffer = bytearray(1 << 20)
    for part in sorted(folder.glob("part-*")):
        with part.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def evict(folder: Path) -> None:
    for path in folder.iterdir():
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def cold(images: Path, work: Path) -> None:
    photos = packed_photos(images, work, 100)
    small = packed(work / "small-200000", Numbers(200_000, 3072))

    def epoch(kind: type, folder: Path, fields: tuple, size: int, decode: bool) -> float:
        dataset = kind(folder, fields, decode=decode)
        transform = TRAIN if decode else None
        return rate(DataLoader(dataset, None, transform, None, 2, batch_size=size, shuffle=True))

    def plain(folder: Path) -> float:
        start = time.perf_counter()
        read_plainly(folder)
        return len(recordio.Reader(folder)) / (time.perf_counter() - start)

    def from_disk(folder: Path, run: Callable[[], float]) -> Callable[[], float]:
        return lambda: evict(folder) or run()

    for name, folder, settings in (
        ("train", photos, (FIELDS, 64, True)),
        ("photos, undecoded", photos, (FIELDS, 64, False)),
        ("small", small, (("x", "id"), 256, False)),
    ):
        runs = {"plain read, cold": from_disk(folder, partial(plain, folder))}
        for kind in (RecordDataset, RecordStream):
            run = partial(epoch, kind, folder, *settings)
            runs |= {
                f"{kind.__name__}, cold": from_disk(folder, run),
                f"{kind.__name__}, warm": run,
            }
        for how, per_second in interleaved(runs).items():
            print(f"{name}, {how}: {per_second:,.0f} a second")


def load_for_ever(folder: Path) -> None:
    loader = DataLoader(
        RecordDataset(folder, FIELDS), transform=TRAIN, batch_size=64, shuffle=True, num_workers=1
    )
    while True:
        rate(loader)


def gil_share(pid: int, profile: Path) -> float:
    """The time for which the process holds the GIL, over the processor time that it uses."""
    looks_a_second, seconds = 500, 6
    # Pausing the process for each look would leave it waiting with the GIL in hand.
    options = f"--gil --nonblocking --pid={pid} -d {seconds} -r {looks_a_second} -f raw".split()
    process = psutil.Process(pid)
    process.cpu_percent()
    spy = subprocess.run(
        ["py-spy", "record", *options, "-o", profile], check=True, capture_output=True, text=True
    )
    busy_cores = process.cpu_percent() / 100
    # A look fails when the stack changes under it, so the GIL was held then too.
    held = sum(map(int, re.search(r"Samples: (\d+) Errors: (\d+)", spy.stdout).groups()))
    return held / (looks_a_second * seconds) / busy_cores


def gil(images: Path, work: Path) -> None:
    loading = multiprocessing.Process(target=load_for_ever, args=(packed_photos(images, work, 10),))
    loading.start()
    try:
        time.sleep(2)
        shares = [100 * gil_share(loading.pid, work / "gil.txt") for _ in range(5)]
    finally:
        loading.kill()
    print(f"train holds the GIL for {summary(shares, '.1f')} percent of its processor time")


SECTIONS = {"open": opening, "growth": growth, "cold": cold, "gil": gil}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", default=SECTIONS, help="by default, all")
    parser.add_argument("--images", type=Path, required=True, help="a folder of class folders")
    parser.add_argument("--work", type=Path, required=True)
    options = parser.parse_args()
    for section in options.sections:
        SECTIONS[section](options.images, options.work)
