"""The time of `select`, `split` and `annotate`, each as a whole command.

    python benchmarks/deriving.py [--records 1000000 10000000]

Each record has a tiny image, a label and a file name. The parts are emptied once they are packed,
so a command that read an image would fail.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

import recordio

COMMANDS = {
    "select --where": ["select", "data", "out", "--where", 'width >= 2 and "class/label" <> 3'],
    "select --drop, 1% by name": ["select", "data", "out", "--drop=few.csv", "--on=filename"],
    "split --stratify": ["split", "data", "out=0.9", "val=0.1", "--stratify=class/label"],
    "split --group, by name": ["split", "data", "out=0.9", "val=0.1", "--group=filename"],
    "annotate 1%, CSV": ["annotate", "data", "out", "--table=few.csv", "--on=filename"],
    "annotate all, Parquet": ["annotate", "data", "out", "--table=all.parquet", "--on=filename"],
    "annotate all, CSV": ["annotate", "data", "out", "--table=all.csv", "--on=filename"],
}


class Samples:
    classes = tuple(f"class{number}" for number in range(1000))
    images = tuple(recordio.Image(b"P5\n%d 1\n255\n" % n + bytes(n)) for n in (1, 2, 3))

    def __init__(self, count: int) -> None:
        self.count = count

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> dict[str, object]:
        return {
            "encoded": self.images[index % 3],
            "class/label": index % 1000,
            "filename": f"class{index % 1000}/image_{index}.jpg",
        }


def prepare(work: Path, count: int) -> None:
    recordio.pack(Samples(count), work / "data", num_workers=2, shard_size="16MB")
    for part in (work / "data").glob("part-?????"):
        part.write_bytes(b"")
    order = np.random.default_rng(0).permutation(count)
    names = recordio.Reader(work / "data").column("filename")[order]
    table = pa.table({"filename": names, "class/label": order % 997})
    pyarrow.parquet.write_table(table, work / "all.parquet")
    pyarrow.csv.write_csv(table, work / "all.csv")
    pyarrow.csv.write_csv(table.slice(0, count // 100), work / "few.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--records", type=int, nargs="+", default=[1_000_000, 10_000_000])
    program = Path(sys.executable).with_name("recordio")
    print("| Command | Records | Seconds |\n|---|--:|--:|")
    for count in parser.parse_args().records:
        with tempfile.TemporaryDirectory() as work:
            prepare(Path(work), count)
            for name, arguments in COMMANDS.items():
                start, command = time.perf_counter(), [program, *arguments, "--overwrite"]
                subprocess.run(command, cwd=work, check=True, stdout=subprocess.DEVNULL)
                print(f"| {name} | {count:,} | {time.perf_counter() - start:.1f} |", flush=True)


if __name__ == "__main__":
    main()
