"""Small datasets that the loader's tests share."""

import hashlib

import cv2
import numpy as np

import recordio
from loader import transform as T

IMAGE_FIELDS = ("encoded", "class/label")


def picture(height, width, seed=0):
    """Smooth shapes under noise, so that a shifted or mirrored copy never passes for it."""
    rng = np.random.default_rng(seed)
    coarse = rng.integers(0, 200, (5, 6, 3), np.uint8)
    return cv2.resize(coarse, (width, height)) + rng.integers(0, 56, (height, width, 3), np.uint8)


def jpeg(height, width, seed=0):
    return cv2.imencode(".jpg", picture(height, width, seed))[1].tobytes()


def pack_images(folder, count=23, **options):
    records = [
        {"encoded": recordio.Image(jpeg(90 + 3 * n, 170 - 2 * n, n)), "class/label": n}
        for n in range(count)
    ]
    recordio.pack(records, folder, **{"shards": 3, **options})
    return folder


def pack_numbers(folder, count, shards=1, first=0):
    records = [{"id": n, "x": np.full(3, n, np.float32)} for n in range(first, first + count)]
    recordio.pack(records, folder, shards=shards)
    return folder


def damage_record(folder, number):
    """Flip a byte in the middle of a record of a one-shard dataset."""
    part = folder / "part-00000"
    data, offset = bytearray(part.read_bytes()), 0
    for _ in range(number):
        offset += 8 + int.from_bytes(data[offset : offset + 8], "little")
    data[offset + 8 + int.from_bytes(data[offset : offset + 8], "little") // 2] ^= 1
    part.write_bytes(data)


def training_transform(size=32):
    normalize = T.Normalize([120, 115, 100], [58, 57, 59])
    return T.Compose([T.RandomResizedCrop(size), T.RandomHorizontalFlip(), normalize, T.ToMode()])


def digests(batches):
    """Something to compare for each batch, which changes with any byte, shape or dtype."""
    return [
        [(c.shape, c.dtype.str, hashlib.sha256(c.tobytes()).hexdigest()) for c in batch]
        for batch in batches
    ]


def ids(batches):
    """The first field of every sample."""
    return [number for batch in batches for number in np.ravel(batch[0]).tolist()]
