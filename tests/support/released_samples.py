"""The contents of tests/released/v1 and v2. Those files never change.

    python tests/support/released_samples.py VERSION FOLDER

writes such a set, as a model for when a later release has a new format version to freeze.
"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
from cli_runner import succeed
from samples import IMAGE_FIELDS, digests, pack_images, training_transform

import recordio
from loader import (
    ConcatDataset,
    DataLoader,
    MixedDataset,
    RecordDataset,
    RecordStream,
    ReplacementSampler,
    Subset,
)

CLASSES = ["cat", "犬"]
VALUES = [
    {
        "text": f"né {n}",
        "bytes": bytes([n, 0, 255]),
        "flag": n == 1,
        "int": 2**53 + n,
        "huge": 2**70 + n,
        "float": n / 3,
        "ints": [n, -1],
        "words": ["a", "b" * n],
        "scalar": np.float16(n),
        "array": np.arange(6 * n, dtype=np.int16).reshape(n, 2, 3),
        "compressed": np.full(500, n, np.float32),
        "image": recordio.Image(b"P5\n2 1\n255\n" + bytes([n, 9])),
    }
    for n in range(3)
]


def version_2_values():
    import ml_dtypes

    point = np.dtype([("x", "<f4"), ("name", "<U2"), ("pair", "<i2", (2,))])
    return [
        {
            "nothing": None,
            "score": n / 2 if n else None,
            "messages": [{"role": "user", "parts": ["hi", VALUES[n]["image"], np.arange(n)]}] * n,
            "compressed": {"text": "a" * 200, "": {}},
            "points": np.array([(n, "né", (1, -2))] * n, point),
            "bfloat16": np.array([n, 0.5], ml_dtypes.bfloat16),
            "float8": ml_dtypes.float8_e4m3fn(n),
            "name": f"né {n}",
            "class/label": n % 2,
        }
        for n in range(3)
    ]


# It is just large enough to have block checksums, and its files are kept in an archive.
LARGE = {"volume": (np.arange(1 << 20) % 251).astype(np.uint8).reshape(64, 128, 128), "label": 3}


class Backwards:
    def __iter__(self):
        return iter(range(8, -1, -1))


def loaders(folder):
    """One for each kind of saved state."""
    photos = RecordDataset(folder / "photos", IMAGE_FIELDS)
    stream = RecordStream(folder / "photos", IMAGE_FIELDS, shuffle=True, window=4)
    joined = ConcatDataset([Subset(photos, [4, 1, 2]), photos])
    options = {"batch_size": 2, "transform": training_transform(16), "seed": 7}
    return {
        "sequential": DataLoader(photos, **options),
        "shuffled": DataLoader(photos, shuffle=True, **options),
        "stream": DataLoader(stream, **options),
        "weighted": DataLoader(photos, ReplacementSampler(photos, weights=range(9)), **options),
        "joined": DataLoader(joined, shuffle=True, **options),
        "mixed": DataLoader(MixedDataset([photos, joined], [1, 2], length=9), **options),
        "second_rank": DataLoader(stream, world_size=2, rank=1, **options),
        "own_sampler": DataLoader(photos, Backwards(), **options),
    }


def summary(batches):
    return [{"labels": b[1].tolist(), "pixels": digests([b])[0][0][2][:16]} for b in batches]


def freeze_derived(folder):
    recordio.derive(folder / "values", folder / "chosen", keep=[2, 0], columns={"n": [7, 8]})
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "fixes.csv").write_text("n,name,more\n8,fixed,0.5\n")
        table = "--table", Path(scratch, "fixes.csv"), "--on=n"
        succeed("annotate", folder / "chosen", folder / "annotated", *table)


def documents():
    """Enough of them for several windows of best fit, in rows of four."""
    tokens = (np.arange(n, n + 1 + n * n % 13, dtype=np.uint16) for n in range(700))
    return [{"tokens": ids, "loss_mask": ids % 3 > 0} for ids in tokens]


def freeze_tokens(folder):
    recordio.pack(documents(), folder / "tokens", shards=2)
    recordio.derive(folder / "tokens", folder / "chosen_tokens", keep=range(600, 0, -41))


def freeze_version_2(folder):
    freeze_tokens(folder)
    values = version_2_values()
    recordio.pack(values, folder / "values", shards=2, compression="lz4", classes=CLASSES)
    freeze_derived(folder)
    with tempfile.TemporaryDirectory() as large:
        recordio.pack([LARGE], large)
        shutil.make_archive(folder / "large", "zip", large)


def freeze_version_1(folder):
    recordio.pack(VALUES, folder / "values", shards=2, compression="lz4", classes=CLASSES)
    pack_images(folder / "photos", 9)
    saved = {}
    for name, loader in loaders(folder).items():
        loader.set_epoch(1)
        batches = iter(loader)
        next(batches)
        saved[name] = {"state": loader.state_dict(), "then": summary([*batches, *loader])}
    lines = [f" {json.dumps(name)}: {json.dumps(entry)}" for name, entry in saved.items()]
    (folder / "states.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    {"1": freeze_version_1, "2": freeze_version_2}[sys.argv[1]](Path(sys.argv[2]))
