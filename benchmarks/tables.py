"""`recordio pack table` on photos and on numbers: its rate, and its largest process.

    python benchmarks/tables.py --images PHOTOS [--repeat 10] [--rows 2000000]

Each figure is for the whole command with 2 workers. The input is in the page cache.
"""

import argparse
import json
import multiprocessing
import tempfile
from pathlib import Path

from packing import run_pack
from photos import photos_for
from report import table

# Each is a file, its kind of input and its flags.
CASES = {
    "photos": {
        "recordio": ("photos.parquet", "table"),
        "folder": ("photos", "images", "--no-shuffle"),
    },
    "numbers": {
        "recordio": ("numbers.parquet", "table"),
        "recordio_stacked": ("numbers.parquet", "table", "--stack=x=*"),
        "recordio_csv": ("numbers.csv", "table"),
    },
}


def write_inputs(work: Path, options: argparse.Namespace) -> None:
    """In a process of its own, since a child's peak memory starts from its parent's."""
    import numpy as np
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet as pq

    folder = photos_for("pack", options.images, work / "links", options.repeat)
    (work / "photos").symlink_to(folder.resolve())
    paths = sorted(folder.glob("*/*"))
    features = json.dumps({"info": {"features": {"image": {"_type": "Image"}}}})
    image = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    schema = pa.schema({"image": image, "label": pa.int64()}, {"huggingface": features})
    with pq.ParquetWriter(work / "photos.parquet", schema) as writer:
        for start in range(0, len(paths), 100):  # Hugging Face's row groups of images.
            images = [{"bytes": it.read_bytes(), "path": it.name} for it in paths[start:][:100]]
            writer.write_table(pa.table([images, range(len(images))], schema=schema))

    rng, step = np.random.default_rng(0), min(options.rows, 1_000_000)  # As pandas' row groups.
    group = pa.table({f"x{n}": rng.random(step) for n in range(40)})
    with pq.ParquetWriter(work / "numbers.parquet", group.schema) as writer:
        for _ in range(options.rows // step):
            writer.write_table(group)
    pyarrow.csv.write_csv(group.slice(0, step // 10), work / "numbers.csv")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--images", type=Path, required=True, help="a folder of class folders")
    parser.add_argument("--repeat", type=int, default=10, help="times to repeat the images")
    parser.add_argument("--rows", type=int, default=2_000_000, help="of 40 numbers")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    results = {case: {name: [] for name in runs} for case, runs in CASES.items()}
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            pool.apply(write_inputs, (work, options))
        for case, runs in list(CASES.items()) * options.rounds:
            for name, (source, kind, *flags) in runs.items():
                run = run_pack(work / source, work, 2, *flags, kind=kind)
                rate = run.records / run.seconds
                results[case][name].append(
                    {"per_second": rate, "peak_megabytes": run.peak_megabytes}
                )
    print(table(results))


if __name__ == "__main__":
    main()
