"""Parts of large values, columns, mixed batches and `pack arrays`, each beside its yardstick.

    python benchmarks/records.py [CASE ...] [--rounds 5] [--released ENV/bin/python]

It needs h5py and soundfile. Everything runs on one thread from the page cache, but for the packs.
"""

import argparse
import functools
import io
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import h5py
import numpy as np
import soundfile
from report import table

import recordio
from loader import Collator, DataLoader, RecordDataset

Runs = dict[str, Callable[[], int]]  # Each does some work, and says how many samples that was.

rng = np.random.default_rng(0)


def patch(work: Path, options: argparse.Namespace) -> Runs:
    """32 x 32 x 32 of a 200 MB volume. HDF5 has chunks of that shape, with Fletcher checksums."""
    side = max(32, round(368 * options.scale ** (1 / 3)))
    volume = rng.random((side,) * 3, np.float32)
    recordio.pack([{"volume": volume, "label": 1}], work / "packed")
    with h5py.File(work / "volume.h5", "w") as file:
        file.create_dataset("volume", data=volume, chunks=(32,) * 3, fletcher32=True)
    reader, file = recordio.Reader(work / "packed"), h5py.File(work / "volume.h5")

    def run(open_volume: Callable[[], np.ndarray]) -> int:
        for corner in rng.integers(0, side - 31, (50, 3)):
            box = tuple(slice(start, start + 32) for start in corner)
            found = open_volume()[box]
        assert np.array_equal(found, volume[box])
        return 50

    return {
        "recordio": functools.partial(run, lambda: reader.array(0, "volume")),
        "hdf5": functools.partial(run, lambda: file["volume"]),
    }


def segment(sample: tuple[str | io.BufferedIOBase]) -> np.ndarray:
    with soundfile.SoundFile(sample[0]) as sound:
        sound.seek(rng.integers(sound.frames - 32_000))
        return sound.read(32_000, dtype="float32")


def segment_of_opened(sample: tuple[str]) -> np.ndarray:
    """Any file object costs soundfile a call into Python for each of its small reads."""
    with open(sample[0], "rb") as file:
        return segment((file,))


def segments(suffix: str, work: Path, options: argparse.Namespace) -> Runs:
    """Two seconds of one of four recordings, each of 30 minutes at 16 kHz."""
    length = max(3, round(1800 * options.scale)) * 16_000
    paths = [work / f"{number}.{suffix}" for number in range(4)]
    for path in paths:
        soundfile.write(path, 0.3 * np.sin(np.arange(length) / 9) + rng.random(length) / 99, 16_000)
    recordio.pack(({"audio": path.read_bytes()} for path in paths), work / "packed")
    packed = RecordDataset(work / "packed", ["audio"], lazy=["audio"])
    loose = [(str(path),) for path in paths]
    order = [[0, 1, 2, 3] * 4] * 8
    ways = {
        "recordio": (packed, segment),
        "loose_files": (loose, segment),
        "loose_python_files": (loose, segment_of_opened),
    }
    return {
        name: functools.partial(epoch, DataLoader(data, batch_sampler=order, transform=read))
        for name, (data, read) in ways.items()
    }


def epoch(batches: DataLoader) -> int:
    return sum(len(batch if isinstance(batch, np.ndarray) else batch[0]) for batch in batches)


def columns(work: Path, options: argparse.Namespace) -> Runs:
    """The labels, or the shapes, of 10 million records. Each run opens the dataset."""
    with recordio.Writer(work / "packed", shard_size="16MB") as writer:
        for step in range(100):
            rows = round(100_000 * options.scale)
            tokens = np.zeros((rows, 1 + step % 7), np.uint16)
            writer.write_batch({"tokens": tokens, "label": rng.integers(0, 1000, rows)})
    return {
        "recordio": lambda: len(recordio.Reader(work / "packed").column("label")),
        "recordio_shapes": lambda: len(recordio.Reader(work / "packed").shapes("tokens")),
    }


def batches(work: Path, options: argparse.Namespace) -> Runs:
    """Shuffled batches of 256 records, each with a label and 512 tokens, or 1 to 512 if padded."""
    count = round(100_000 * options.scale)
    tokens = rng.zipf(1.5, (count, 512)).astype(np.int32)
    lengths = rng.integers(1, 513, count)
    fields = {
        "fixed": lambda n: (tokens[n], n),
        "padded": lambda n: (tokens[n, : lengths[n]], n),
        "text": lambda n: (tokens[n], n, f"document-{n}.txt"),
        "lz4": lambda n: (tokens[n], n),
    }
    runs = {}
    for name, sample in fields.items():
        names = ("tokens", "label", "name")[: len(sample(0))]
        compression = "lz4" if name == "lz4" else None
        recordio.pack(map(sample, range(count)), work / name, fields=names, compression=compression)
        collator = Collator("pad") if name == "padded" else None
        loader = DataLoader(RecordDataset(work / name, names), 256, True, collator=collator)
        runs["recordio" if name == "fixed" else f"recordio_{name}"] = functools.partial(
            epoch, loader
        )
    return runs


def pack_arrays(work: Path, options: argparse.Namespace) -> Runs:
    """The whole command, on 2 million rows of 16 floats and a label."""
    count = round(2_000_000 * options.scale)
    np.save(work / "x.npy", rng.random((count, 16), np.float32))
    np.save(work / "y.npy", rng.integers(0, 10, count))

    def run(python: str) -> int:
        shutil.rmtree(work / "out", ignore_errors=True)
        command = [Path(python).with_name("recordio"), "pack", "arrays", "x.npy", "y.npy", "out"]
        subprocess.run([*command, "--no-progress"], cwd=work, check=True, capture_output=True)
        return count

    pythons = {"recordio": sys.executable, "released_recordio": options.released}
    return {name: functools.partial(run, python) for name, python in pythons.items() if python}


CASES = {
    "patch": patch,
    "wav": functools.partial(segments, "wav"),
    "flac": functools.partial(segments, "flac"),
    "columns": columns,
    "batches": batches,
    "pack_arrays": pack_arrays,
}


def rate(run: Callable[[], int], seconds: float) -> dict[str, float]:
    count, start = 0, time.perf_counter()
    while not count or time.perf_counter() - start < seconds:
        count += run()
    return {"per_second": count / (time.perf_counter() - start)}


def parser_for(about: str, cases: dict) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=about.splitlines()[0])
    parser.add_argument("cases", nargs="*", help=f"of {', '.join(cases)}; by default all")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1, help="least time for a measurement")
    parser.add_argument("--scale", type=float, default=1, help="of the data's size")
    return parser


def main() -> None:
    parser = parser_for(__doc__, CASES)
    parser.add_argument("--released", help="the interpreter of an earlier release")
    options = parser.parse_args()
    results = {}
    for case in options.cases or CASES:
        with tempfile.TemporaryDirectory() as folder:
            runs = CASES[case](Path(folder), options)
            results[case] = {name: [] for name in runs}
            for _ in range(options.rounds):
                for name, run in runs.items():
                    results[case][name].append(rate(run, options.seconds))
    print(table(results))


if __name__ == "__main__":
    main()
