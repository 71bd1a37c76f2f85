"""Packed rows and mixes, each beside its yardstick.

    python benchmarks/sequences.py [CASE ...] [--rounds 5] [--batch-size 32]

The documents' lengths are log-normal, as those of web pages are, with a median of 400 tokens.
Every loader runs with no workers and with two, from the page cache. A peer that is not installed
is left out: they are litdata, and datasets with transformers.
"""

import argparse
import functools
import itertools
import os
import tempfile
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from records import Runs, parser_for, rate
from report import table

import recordio
from loader import DataLoader, MixedDataset, MixedStream, PackedSequences, RecordDataset

ROW, WORKERS = 2048, (0, 2)

os.environ |= {"LITDATA_DISABLE_VERSION_CHECK": "1", "HF_HUB_OFFLINE": "1"}


def lengths_of(count: int, median: int = 400) -> np.ndarray:
    return np.random.default_rng(0).lognormal(np.log(median), 1, count).astype(int) + 1


def document(length: int) -> np.ndarray:
    return np.arange(length, dtype=np.uint16)


def lengths_for(options: argparse.Namespace) -> list[int]:
    return lengths_of(int(200_000 * options.scale)).tolist()


def packed(path: Path, options: argparse.Namespace, **manner: object) -> PackedSequences:
    if not path.exists():
        recordio.pack(({"tokens": document(length)} for length in lengths_for(options)), path)
    return PackedSequences(RecordDataset(path), "tokens", ROW, **manner)


def runs_of(name: str, make: Callable[[int], Iterable], count: Callable[[object], int]) -> Runs:
    """Each takes 50 batches, and goes on from epoch to epoch."""

    def run(batches: Iterable) -> int:
        return sum(map(count, itertools.islice(batches, 50)))

    def endless(workers: int) -> Iterable:
        return itertools.chain.from_iterable(itertools.repeat(make(workers)))

    return {f"{name}, {n} workers": functools.partial(run, endless(n)) for n in WORKERS}


def ours(name: str, dataset: object, size: int, count: Callable[[object], int]) -> Runs:
    return runs_of(name, lambda n: DataLoader(dataset, size, shuffle=True, num_workers=n), count)


def rows_in(batch: dict) -> int:
    return len(batch["input_ids"])


def ids(work: Path, options: argparse.Namespace) -> Runs:
    """Ours are int64 and checked. LitData's are uint16, and it drops each chunk's last tokens."""
    rows = packed(work / "rows", options, keys=["input_ids"])
    runs = ours("recordio", rows, options.batch_size, rows_in)
    if find_spec("litdata"):
        for name in ("DATA_OPTIMIZER_CACHE_FOLDER", "DATA_OPTIMIZER_DATA_CACHE_FOLDER"):
            os.environ[name] = str(work / name)
        import litdata
        from litdata.streaming import TokensLoader

        folder, how = str(work / "litdata"), {"chunk_bytes": "64MB", "start_method": "fork"}
        litdata.optimize(
            document,
            lengths_for(options),
            folder,
            item_loader=TokensLoader(),
            num_workers=1,
            verbose=False,
            **how,
        )

        def make(workers: int) -> Iterable:
            dataset = litdata.StreamingDataset(folder, item_loader=TokensLoader(ROW), shuffle=True)
            return litdata.StreamingDataLoader(
                dataset, batch_size=options.batch_size, num_workers=workers
            )

        runs |= runs_of("litdata", make, len)
    return runs


def labelled(work: Path, options: argparse.Namespace) -> Runs:
    """With positions and labels. The peer's batches are of documents, with as many tokens."""
    runs = ours("recordio", packed(work / "rows", options), options.batch_size, rows_in)
    if find_spec("datasets") and find_spec("transformers"):
        import datasets
        import torch
        from transformers import DataCollatorWithFlattening

        lengths = lengths_for(options)
        datasets.Dataset.from_dict({"input_ids": list(map(document, lengths))}).save_to_disk(
            work / "hf"
        )
        size, collate = (
            round(options.batch_size * ROW / np.mean(lengths)),
            DataCollatorWithFlattening(),
        )

        def make(workers: int) -> Iterable:
            dataset = datasets.load_from_disk(work / "hf").with_format("numpy")
            return torch.utils.data.DataLoader(
                dataset, size, True, num_workers=workers, collate_fn=collate
            )

        runs |= runs_of("datasets", make, lambda batch: batch["input_ids"].numel() / ROW)
    return runs


def mixes(members: list, size: int, count: Callable[[object], int]) -> Runs:
    return (
        ours("recordio", members[0], size, count)
        | ours("MixedStream", MixedStream(members, [0.7, 0.3]), size, count)
        | ours("MixedDataset", MixedDataset(members, [0.7, 0.3]), size, count)
    )


def mixed_rows(work: Path, options: argparse.Namespace) -> Runs:
    return mixes([packed(work / name, options) for name in "ab"], options.batch_size, rows_in)


def mixed_arrays(work: Path, options: argparse.Namespace) -> Runs:
    """A 3x32x32 uint8 array and its label, in batches of 256."""
    record = {"pixels": np.ones((3, 32, 32), np.uint8), "label": 1}
    for name in "ab":
        recordio.pack([record] * int(100_000 * options.scale), work / name)
    members = [RecordDataset(work / name, ["pixels", "label"]) for name in "ab"]
    return mixes(members, 256, lambda batch: len(batch[1]))


CASES = {case.__name__: case for case in (ids, labelled, mixed_rows, mixed_arrays)}


def main() -> None:
    parser = parser_for(__doc__, CASES)
    parser.add_argument("--batch-size", type=int, default=32, help="in rows of 2,048 tokens")
    options = parser.parse_args()
    results = {}
    for case in options.cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            runs = CASES[case](Path(folder), options)
            rounds = [
                {name: rate(run, options.seconds) for name, run in runs.items()}
                for _ in range(options.rounds + 1)
            ]
            del runs  # Stops the workers.
        for name in rounds[0]:  # That round was the warm-up.
            loader, workers = name.split(", ")
            results.setdefault(f"{case}, {workers}", {})[loader] = [it[name] for it in rounds[1:]]
    print(table(results))


if __name__ == "__main__":
    main()
