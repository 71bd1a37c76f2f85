"""Streamed `train` from an S3 server that takes 30 ms to answer, against the same on local disk.

    python benchmarks/remote.py --images PHOTOS

PHOTOS has a folder for each class. SeaweedFS's `weed` must be on PATH. It needs Linux. The server
and the proxy that delays it stand for other machines, so they get a quarter of the cores, at least
one, and the loader the rest for local and remote epochs alike. Each first epoch opens the stream
anew with an empty cache; local epochs read from the page cache.
"""

from __future__ import annotations

import argparse
import contextlib
import multiprocessing
import os
import shutil
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests" / "support"))

from pack_command import pack_images
from remote_proxy import Proxy
from remote_s3 import BUCKET, S3Server

from loader import DataLoader, RecordStream
from loader.transform import Compose, Normalize, RandomHorizontalFlip, RandomResizedCrop, ToMode

URL = f"s3://{BUCKET}/photos"
MEAN, STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
TARGET = 0.8


def serve_proxy(port: int, delay: float, pipe: Any) -> None:
    with Proxy(port, delay) as proxy:
        pipe.send(proxy.url)
        while pipe.recv():
            pipe.send(len(proxy.part_reads))
            proxy.requests.clear()


@contextlib.contextmanager
def slow_endpoint(port: int, delay: float) -> Iterator[tuple[str, Callable[[], int]]]:
    """A proxy with its own interpreter lock, and a count of shard requests since the last one."""
    pipe, far_end = multiprocessing.Pipe()
    context = multiprocessing.get_context("spawn")
    process = context.Process(target=serve_proxy, args=(port, delay, far_end))
    process.start()
    far_end.close()

    def shard_requests() -> int:
        pipe.send(True)
        return int(pipe.recv())

    try:
        yield pipe.recv(), shard_requests
    finally:
        process.kill()
        process.join()


def pack_photos(photos: Path, copies: int, shard_size: str, scratch: Path) -> Path:
    source, out = scratch / "photos", scratch / "packed"
    source.mkdir()
    for copy in range(copies):
        (source / f"copy{copy}").symlink_to(photos.resolve())
    pack_images(source, out, f"--shard-size={shard_size}")
    return out


def epoch_rate(path: str | Path, workers: int, epoch: int, **settings: Any) -> float:
    """Images a second, from opening the stream to its last batch."""
    start = time.perf_counter()
    stream = RecordStream(path, ("encoded", "class/label"), shuffle=True, **settings)
    steps = [RandomResizedCrop(224), RandomHorizontalFlip(), Normalize(MEAN, STD), ToMode("CHW")]
    with DataLoader(stream, batch_size=64, transform=Compose(steps), num_workers=workers) as loader:
        loader.set_epoch(epoch)
        images = sum(len(batch) for batch, _ in loader)
    return images / (time.perf_counter() - start)


def folder_size(folder: Path) -> int:
    """Of one moment: a listing that changes while it is being measured is taken again."""
    while True:
        with contextlib.suppress(FileNotFoundError):
            names = os.listdir(folder)
            size = sum((folder / name).stat().st_size for name in names)
            if names == os.listdir(folder):
                return size


@contextlib.contextmanager
def watching(folder: Path) -> Iterator[list[int]]:
    folder.mkdir()
    sizes, done = [0], threading.Event()

    def watch() -> None:
        while not done.wait(0.002):
            sizes.append(folder_size(folder))

    thread = threading.Thread(target=watch)
    thread.start()
    try:
        yield sizes
    finally:
        done.set()
        thread.join()


def verdict(is_met: bool) -> str:
    return "met" if is_met else "MISSED"


def measure(
    packed: Path,
    options: dict[str, str],
    shard_requests: Callable[[], int],
    runs: int,
    workers: int,
) -> None:
    parts = sorted(packed.glob("part-?????"))
    sizes = [part.stat().st_size + part.with_suffix(".idx").stat().st_size for part in parts]
    cores = len(os.sched_getaffinity(0))
    print(f"shards: {len(parts)}, MB: {sum(sizes) / 1e6:,.0f}, workers: {workers}, cores: {cores}")
    cache = packed.parent / "cache"
    remote = {"storage_options": options, "cache_dir": cache, "cache_size": 2 * sum(sizes)}

    epoch_rate(packed, workers, 0)
    RecordStream(URL, storage_options=options)  # Imports and the client are made once a process.
    ratios = []
    for run in range(runs):
        local = epoch_rate(packed, workers, run)
        # Only now, or a virtual machine would hand the freed pages back to its host meanwhile.
        shutil.rmtree(cache, ignore_errors=True)
        first = epoch_rate(URL, workers, run, **remote)
        ratios.append(first / local)
        print(
            f"  local {local:,.0f} images/s, first epoch {first:,.0f}, {shard_requests()} requests"
        )
    ratio = statistics.median(ratios)
    print(f"first epoch: {ratio:.2f}x the local rate; target {TARGET}x {verdict(ratio >= TARGET)}")

    second, fetched = epoch_rate(URL, workers, runs, **remote), shard_requests()
    print(f"second epoch: {second:,.0f} images/s, {fetched} shards fetched; {verdict(not fetched)}")

    shutil.rmtree(cache)
    # A window of two shards' worth touches three, and a batch may reach into the next window.
    limit, in_use = sum(sizes) // 4, 5 * max(sizes)
    with watching(cache) as seen:
        for epoch in range(2):
            epoch_rate(URL, workers, epoch, **{**remote, "cache_size": limit})
    print(
        f"cache of {limit / 1e6:,.1f} MB: peak {max(seen) / 1e6:,.1f} MB over two epochs, with up "
        f"to {in_use / 1e6:,.1f} MB in use; {verdict(max(seen) <= limit + in_use)}"
    )


def split_cores(are_shared: bool) -> tuple[list[int], list[int]]:
    """The server's cores and the loader's."""
    cores = sorted(os.sched_getaffinity(0))
    if are_shared or len(cores) == 1:
        return cores, cores
    count = max(len(cores) // 4, 1)
    return cores[:count], cores[count:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--images", type=Path, required=True)
    parser.add_argument("--copies", type=int, default=20, help="of the images, in the dataset")
    parser.add_argument("--shard-size", default="16MB")
    parser.add_argument("--delay", type=float, default=0.03, help="seconds added to a request")
    parser.add_argument("--workers", type=int, help="by default one for each of the loader's cores")
    parser.add_argument(
        "--shared-cores", action="store_true", help="run server, proxy and loader on every core"
    )
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    if shutil.which("weed") is None:
        parser.error("`weed` is not on PATH; conda-forge's seaweedfs package has it")
    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory() as server_folder:
        packed = pack_photos(
            arguments.images, arguments.copies, arguments.shard_size, Path(scratch)
        )
        server_cores, loader_cores = split_cores(arguments.shared_cores)
        os.sched_setaffinity(0, server_cores)  # Children inherit it.
        with (
            S3Server(server_folder) as server,
            slow_endpoint(server.port, arguments.delay) as (endpoint, shard_requests),
        ):
            for path in packed.iterdir():
                server.files.put_file(str(path), f"{URL}/{path.name}")
            options = {**server.options, "endpoint_url": endpoint}
            os.sched_setaffinity(0, loader_cores)
            workers = len(loader_cores) if arguments.workers is None else arguments.workers
            measure(packed, options, shard_requests, arguments.runs, workers)


if __name__ == "__main__":
    main()
