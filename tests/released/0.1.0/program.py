"""A seeded program written for release 0.1.0, which made batches.json and image.pickle with it.

Nothing in this folder ever changes: every later release must give these very batches.
"""

import hashlib
import random
from pathlib import Path

import numpy as np

import loader as L
from loader import oneflow
from loader import transform as T

PHOTOS = Path(__file__).parents[1] / "v1" / "photos"
FIELDS = "encoded", "class/label"


def noisy(sample):
    image, label = sample
    return image + L.rng().random() + np.random.random() + random.random(), label


class Stream:
    def __iter__(self):
        return ({"x": np.arange(n % 3 + 1), "name": str(n)} for n in L.rng().permutation(9))


class ByWorker:
    def __iter__(self):
        info = L.get_worker_info()
        return iter(range(info.id, 9, info.num_workers))


class Backwards(L.MapSampler):
    def sample(self):
        return self.rng.permutation(len(self.dataset))[::-1]


def loaders():
    photos = L.RecordDataset(PHOTOS, FIELDS)
    crop, flip = T.RandomResizedCrop(24), T.RandomHorizontalFlip()
    normal = T.Normalize([120, 115, 100], [58, 57, 59])
    pipelines = {
        "train": [crop, flip, normal, T.ToMode()],
        "eval": [T.Resize(40), T.CenterCrop(32), T.ToTensor(), T.Normalize(0.5, 0.25)],
        "antialias": [T.RandomResizedCrop(24, antialias=True), T.RandomVerticalFlip()],
        "padded": [T.RandomCrop(100, 4), T.Pad(2, 7), flip],
        "jitter": [crop, T.ColorJitter(0.4, 0.4, 0.4), flip],
        "own": [crop, noisy],
    }
    options = {"batch_size": 4, "seed": 7}
    for name, steps in pipelines.items():
        yield name, L.DataLoader(photos, transform=T.Compose(steps), shuffle=True, **options)
    train = T.Compose(pipelines["train"])
    options["transform"] = train
    stream = L.RecordStream(PHOTOS, FIELDS, shuffle=True, window=4)
    yield "stream", L.DataLoader(stream, num_workers=2, **options)
    yield "rank", L.DataLoader(stream, world_size=2, rank=1, validity_mask=True, **options)
    yield "processes", L.DataLoader(photos, num_workers=2, worker_type="process", **options)
    yield "weighted", L.DataLoader(photos, L.WeightedRandomSampler(range(9), 6, False), **options)
    yield "replaced", L.DataLoader(photos, L.ReplacementSampler(photos), **options)
    yield "subclass", L.DataLoader(photos, Backwards(photos, seed=2), **options)
    joined = L.ConcatDataset([*L.random_split(photos, [4, 5], seed=1), L.Subset(photos, [3, 1])])
    yield "joined", L.DataLoader(joined, shuffle=True, **options)
    yield "mixed", L.DataLoader(L.MixedDataset([photos, joined], [9, 11]), shuffle=True, **options)
    inner = L.RecordDataset(PHOTOS, color="GRAY", reduced_decode=True, transform=T.Resize((9, 9)))
    yield "dicts", L.DataLoader(inner, batch_size=4)
    yield "gathered", L.DataLoader(L.RecordDataset(PHOTOS, FIELDS[1:]), 4, True)
    yield "own stream", L.DataLoader(Stream(), batch_size=4, collator=L.Collator("pad"))
    yield "parallel", L.DataLoader(ByWorker(), 2, num_workers=2, parallel_stream=True)


def oneflow_batches():
    settings = {"part_name_suffix_length": 5, "random_shuffle": True, "random_seed": 3}
    decode = oneflow.OFRecordImageDecoderRandomCrop("encoded", color_space="RGB", random_seed=5)
    resize = oneflow.Resize(target_size=(16, 16))
    with oneflow.OFRecordReader(PHOTOS, 4, 3, shuffle_buffer_size=4, **settings) as read:
        return [np.asarray(resize(decode(read()))[0]) for _ in range(6)]


def digest(value):
    if isinstance(value, np.ndarray):
        value = value.shape, value.dtype.str, value.tobytes()
    elif isinstance(value, dict | list | tuple):
        parts = value.items() if isinstance(value, dict) else value
        value = type(value).__name__, [digest(part) for part in parts]
    return hashlib.sha256(repr(value).encode()).hexdigest()[:20]


def digests():
    found = {name: [digest(list(batches)) for _ in range(3)] for name, batches in loaders()}
    return {**found, "oneflow": [digest(oneflow_batches())]}
