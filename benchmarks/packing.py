"""How the time and memory of `recordio pack images` grow with the number of files.

    python benchmarks/packing.py

Each figure is for the whole command in a process of its own: start-up, listing, checks, seek
tables, writing and fsync. The input is in the page cache. Needs links and os.wait4 (not Windows).
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from pack_command import pack_command

import recordio

FILES_A_CLASS = 1000


class Run(NamedTuple):
    records: int
    seconds: float
    peak_megabytes: float  # Of the largest process, whether the parent or a worker.


def run_pack(source: Path, scratch: Path, workers: int, *flags: str, kind: str = "images") -> Run:
    out = scratch / "out"
    command = pack_command(source, out, f"--workers={workers}", *flags, kind=kind)
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    seconds = time.perf_counter() - start
    if process.returncode:
        raise SystemExit(f"the pack failed with status {process.returncode}")
    with recordio.Reader(out) as reader:
        records = len(reader)
    shutil.rmtree(out)
    return Run(records, seconds, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6)


def add_small_files(source: Path, start: int, stop: int) -> None:
    """Hard links to one 16x16 JPEG a class, which spares the disk a block for each."""
    for number in range(start, stop):
        label, position = divmod(number, FILES_A_CLASS)
        folder = source / f"class{label:05d}"
        if position:
            os.link(folder / "image_000.jpg", folder / f"image_{position:03d}.jpg")
        else:
            folder.mkdir(parents=True)
            pixels = np.random.default_rng(label).integers(0, 256, (16, 16, 3), np.uint8)
            cv2.imwrite(str(folder / "image_000.jpg"), pixels)


def measure_growth(sizes: list[int], scratch: Path, workers: int) -> None:
    source, present = scratch / "small", 0
    print(f"{'small files':>12} {'seconds':>9} {'us a file':>10} {'peak MB':>8}")
    for size in sorted(sizes):
        add_small_files(source, present, size)
        present = size
        records, seconds, peak = run_pack(source, scratch, workers)
        print(f"{records:>12,} {seconds:>9.1f} {1e6 * seconds / records:>10.0f} {peak:>8.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "--sizes", type=int, nargs="+", default=[100_000, 1_000_000], help="counts of small files"
    )
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--scratch", type=Path, help="where temporary files go")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=options.scratch) as folder:
        measure_growth(options.sizes, Path(folder), options.workers)


if __name__ == "__main__":
    main()
