"""What it costs to plan packed rows and buckets, and how full they are.

    python benchmarks/plans.py --work WORK [--documents 10000000]

It packs that many documents into WORK once, at a byte a token: 7 GB by default. Each figure is from
a new process on one rank of eight, from opening the dataset to its first batch. It needs Linux.
"""

import argparse
import functools
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
from sequences import lengths_of

import recordio
from loader import BucketSampler, Collator, DataLoader, PackedSequences, RecordDataset

ROW, BUDGET, RANKS = 4096, 32_768, 8
KINDS = "split=True", "split=False", "buckets"


class Documents:
    def __init__(self, count: int, median: int) -> None:
        self.lengths = lengths_of(count, median).clip(max=ROW)

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> dict[str, np.ndarray]:
        return {"tokens": np.ones(self.lengths[index], np.uint8)}


def loader_of(kind: str, path: Path, ranks: int) -> DataLoader:
    dataset = RecordDataset(path)
    make = functools.partial(DataLoader, world_size=ranks, rank=0)
    if kind == "buckets":
        return make(
            dataset, BucketSampler(dataset, "tokens", max_tokens=BUDGET), None, Collator("pad")
        )
    rows = PackedSequences(dataset, "tokens", ROW, split=kind == "split=True")
    return make(rows, batch_size=BUDGET // ROW, shuffle=True)


def resident(field: str) -> int:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024


def first_batch(kind: str, path: Path, state: dict | None) -> tuple[float, int, int]:
    """The seconds, and the bytes at the peak and after it."""
    before, held, start = resident("VmRSS"), resident("RssAnon"), time.perf_counter()
    loader = loader_of(kind, path, RANKS)
    if state:
        loader.load_state_dict(state)
    next(batches := iter(loader))
    figures = time.perf_counter() - start, resident("VmHWM") - before, resident("RssAnon") - held
    batches.close()
    return figures


def late_state(kind: str, path: Path) -> tuple[dict, int]:
    """One that 3 ranks saved at 95% of an epoch, and the batches in an epoch."""
    loader = loader_of(kind, path, 1)
    taken = int(0.95 * len(loader) / 3) * (1 if kind == "buckets" else BUDGET // ROW)
    return loader.state_dict() | {"taken": [[3, taken]]}, len(loader)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--documents", type=int, default=10**7)
    parser.add_argument("--median", type=int, default=400, help="of the documents' lengths")
    options = parser.parse_args()
    count, documents = options.documents, Documents(options.documents, options.median)
    path = options.work / f"documents-{count}-{options.median}"
    if not (path / "index.json").exists():
        recordio.pack(documents, path, shuffle=False, num_workers=2)
    print("| Plan | Fill | Fresh, s | Resumed, s | Peak bytes a document | Kept |")
    print("|---|--:|--:|--:|--:|--:|")
    for kind in KINDS:
        (state, batches), figures = late_state(kind, path), []
        for saved in (None, state):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                figures.append(pool.submit(first_batch, kind, path, saved).result())
        (fresh, resumed), peaks, kept = zip(*figures, strict=True)
        fill = documents.lengths.sum() / (batches * BUDGET)
        sizes = " | ".join(f"{max(each) / count:.1f}" for each in (peaks, kept))
        print(f"| {kind} | {fill:.1%} | {fresh:.2f} | {resumed:.2f} | {sizes} |")


if __name__ == "__main__":
    main()
